#include "report/diff_text.h"

#include <math.h>

#include "base/text.h"

#define MOST_SENTENCES 20

static const char *const verdict_words[VERDICT_COUNT] = {
    "within noise", "slower", "faster", "appeared", "vanished", "too little data", "no GPU time"};

struct footnotes {
    bool from_instances;
    bool throughput_noise;
};

static void add_columns(struct table *table, const struct comparison *comparison, bool kernels) {
    static const struct table_column columns[] = {
        {"grid", .is_text = true, .drop_order = 4, .optional = true},
        {"base"},
        {"new"},
        {"change"},
        {"noise"},
        {"verdict", .is_text = true},
        {"SM %", .drop_order = 3, .optional = true},
        {"mem %", .drop_order = 2, .optional = true},
        {"DRAM %", .drop_order = 1, .optional = true},
    };
    VECTOR_FOR_EACH (key, &comparison->keys)
        table_add_column(table, (struct table_column){*key, .is_text = true, .shrinks = true});
    table_add_column(table, (struct table_column){kernels ? "kernel" : "range", .is_text = true,
                                                  .shrinks = true});
    table_add_columns(table, columns, ARRAY_SIZE(columns));
}

static struct phrase phrase_percent(double value) {
    struct phrase phrase = {TABLE_NO_VALUE};
    if (!isnan(value))
        text_format(phrase.text, sizeof phrase.text, "%.1f", value);
    return phrase;
}

static void add_throughput_cell(struct table *table, const struct throughput_change *change,
                                struct footnotes *notes) {
    double base = change->values[SIDE_BASE];
    double next = change->values[SIDE_NEW];
    bool beyond_noise = fabs(next - base) > change->noise && fabs(next - base) >= 0.1;
    notes->throughput_noise |= beyond_noise;
    if (isnan(base) && isnan(next))
        table_cell(table, TABLE_NO_VALUE);
    else
        table_cell(table, "%s \u2192 %s%s", phrase_percent(base).text, phrase_percent(next).text,
                   beyond_noise ? "!" : "");
}

static void add_row(struct table *table, const struct comparison *comparison,
                    const struct compared_point *point, const struct change *change,
                    struct footnotes *notes) {
    VECTOR_FOR_EACH (key, &comparison->keys) {
        const char *value = compared_point_value(point, *key);
        table_cell(table, "%s", value ? value : TABLE_NO_VALUE);
    }
    table_cell(table, "%s%s%s", change->domain, *change->domain ? "@" : "",
               change->is_kernel ? change->short_name : change->name);
    if (change->grid[0])
        table_cell(table, "%ux%ux%u", change->grid[0], change->grid[1], change->grid[2]);
    else
        table_cell(table, TABLE_NO_VALUE);
    for (int side = 0; side < SIDE_COUNT; side++)
        table_cell(table, "%s", phrase_duration(change->medians_ns[side]).text);
    if (isfinite(change->change_pct))
        table_cell(table, "%+.1f%%", change->change_pct);
    else
        table_cell(table, TABLE_NO_VALUE);
    if (isfinite(change->noise_pct))
        table_cell(table, "%s\u00b1%.1f%%", change->noise_from_instances ? "~" : "",
                   change->noise_pct);
    else
        table_cell(table, TABLE_NO_VALUE);
    notes->from_instances |= isfinite(change->noise_pct) && change->noise_from_instances;
    table_cell(table, "%s%s", verdict_words[change->verdict], change->fails ? ": FAILS" : "");
    for (int role = 0; role < CHANGE_ROLE_COUNT; role++)
        add_throughput_cell(table, &change->roles[role], notes);
}

static bool is_news(const struct change *change) {
    return change->verdict >= VERDICT_SLOWER && change->verdict <= VERDICT_VANISHED;
}

/* Where not all fit, rows that changed take the room first. Returns how many are left out. */
static size_t add_point_rows(struct table *table, const struct comparison *comparison,
                             const struct compared_point *point, bool kernels, size_t rows,
                             struct footnotes *notes) {
    size_t news = 0;
    size_t hidden = 0;
    VECTOR_FOR_EACH (change, &point->changes)
        news += change->is_kernel == kernels && is_news(change);
    size_t room[] = {rows - MIN(news, rows), rows};
    VECTOR_FOR_EACH (change, &point->changes) {
        if (change->is_kernel != kernels)
            continue;
        size_t *left = &room[is_news(change)];
        if (*left || change->fails)
            add_row(table, comparison, point, change, notes);
        else
            hidden++;
        *left -= *left > 0;
    }
    return hidden;
}

static void write_table(const struct comparison *comparison, bool kernels, size_t rows,
                        const struct page *page, struct footnotes *notes) {
    struct table table = {0};
    size_t hidden = 0;
    add_columns(&table, comparison, kernels);
    VECTOR_FOR_EACH (point, &comparison->points)
        hidden += add_point_rows(&table, comparison, point, kernels, rows, notes);
    table_finish(&table, page);
    if (hidden)
        page_line(page, "%zu more %s; --top 0 shows all", hidden, kernels ? "kernels" : "ranges");
}

static void write_sentences(const struct page *page, const char *kind,
                            const struct string_table *sentences) {
    size_t count = sentences->texts.count;
    for (size_t i = 0; i < MIN(count, MOST_SENTENCES); i++)
        page_line(page, "%s: %s", kind, sentences->texts.items[i]);
    if (count > MOST_SENTENCES)
        page_line(page, "%s: %zu more are in --format json", kind, count - MOST_SENTENCES);
}

void report_diff_text(const struct comparison *comparison, size_t rows, const struct page *page) {
    struct footnotes notes = {0};
    size_t runs[SIDE_COUNT] = {0};
    VECTOR_FOR_EACH (point, &comparison->points)
        for (int side = 0; side < SIDE_COUNT; side++)
            runs[side] += point->sides[side] ? point->sides[side]->runs.count : 0;
    page_line(page, "gpuprof: median GPU time per instance, %s (%zu run%s) \u2192 %s (%zu run%s)",
              comparison->paths[SIDE_BASE], runs[SIDE_BASE], runs[SIDE_BASE] == 1 ? "" : "s",
              comparison->paths[SIDE_NEW], runs[SIDE_NEW], runs[SIDE_NEW] == 1 ? "" : "s");
    write_table(comparison, false, rows, page, &notes);
    write_table(comparison, true, rows, page, &notes);
    if (notes.from_instances)
        page_line(page, "~ from the spread of instances, since a side has a single run; repeats "
                        "would also show drift between runs");
    if (notes.throughput_noise)
        page_line(page, "! the throughput changed by more than its noise across repeats");
    write_sentences(page, "warning", &comparison->warnings);
    write_sentences(page, "failure", &comparison->failures);
    if (!isnan(comparison->limit_pct))
        page_line(page, "%s the gate of %g%%",
                  comparison->failures.texts.count ? "FAILED" : "PASSED", comparison->limit_pct);
}
