#include "tool/diff/diff_text.h"

#include "base/text.h"
#include "core/report/columns.h"
#include "core/report/footnotes.h"
#include "tool/diff/diff_code.h"
#include "tool/diff/regression.h"

#define MOST_SENTENCES 20
#define LEAST_SPIKES_PCT 0.5
#define LEAST_THROUGHPUT_CHANGE 0.1 /* in percentage points */

static const char *const verdict_words[VERDICT_COUNT] = {
    [VERDICT_UNCHANGED] = "within noise",  [VERDICT_SLOWER] = "slower",
    [VERDICT_FASTER] = "faster",           [VERDICT_APPEARED] = "appeared",
    [VERDICT_VANISHED] = "vanished",       [VERDICT_TOO_LITTLE_DATA] = "too little data",
    [VERDICT_NO_GPU_TIME] = "no GPU time",
};

enum diff_note {
    DIFF_NOTE_SPIKES = 1 << 0,
    DIFF_NOTE_SINGLE_RUN = 1 << 1,
    DIFF_NOTE_LOWER_BOUND = 1 << 2,
    DIFF_NOTE_THROUGHPUT = 1 << 3,
    DIFF_NOTE_COUNT = 1 << 4,
};

static struct phrase phrase_change(double change_pct) {
    struct phrase phrase = {PHRASE_NO_VALUE};
    /* Adding zero turns a rounded -0 into +0. */
    if (isfinite(change_pct))
        text_format(phrase.text, sizeof phrase.text, "%+.1f%%", round(10 * change_pct) / 10 + 0.0);
    return phrase;
}

static struct column_value as_change(double change_pct) {
    return as_custom(change_pct, 0, phrase_change);
}

static void add_parameter_columns(struct row_writer *rows, const struct comparison *comparison,
                                  const struct compared_point *point) {
    VECTOR_FOR_EACH (key, &comparison->keys) {
        const char *value = compared_point_value(point, *key);
        rows_add_one(rows, (struct column){NULL, *key, as_text(value), SHRINKS});
    }
}

static void add_time_change_columns(struct row_writer *rows, const struct time_change *time_change,
                                    unsigned spikes_drop_order) {
    double spikes_pct = time_change_pct(time_change, time_change->set_aside_ns);
    bool has_spikes = isfinite(spikes_pct) && fabs(spikes_pct) >= LEAST_SPIKES_PCT;
    double noise_pct = time_change_pct(time_change, time_change->noise_ns);
    bool is_rough = time_change->noise_from_instances;

    const struct column columns[] = {
        {NULL, "base", as_duration(time_change->values_ns[SIDE_BASE])},
        {NULL, "new", as_duration(time_change->values_ns[SIDE_NEW])},
        {NULL, "change", as_change(time_change_pct(time_change, time_change->change_ns))},
        {NULL, "spikes", as_change(spikes_pct), OPTIONAL | bits_if(!has_spikes, DASH),
         .drop_order = spikes_drop_order, .notes = DIFF_NOTE_SPIKES},
        {NULL, "noise", as_decimal(noise_pct, 0), bits_if(!isfinite(noise_pct), DASH),
         .prefix = is_rough ? "~\u00b1" : "\u00b1", .suffix = "%",
         .notes = bits_if(is_rough, DIFF_NOTE_SINGLE_RUN)},
    };
    rows_add(rows, columns, ARRAY_SIZE(columns));
}

static struct column verdict_column(struct column_value words, bool fails) {
    return (struct column){NULL, "verdict", words, .suffix = text_if(fails, ": FAILS")};
}

/* Returns the footnotes. */
static unsigned write_job_table(const struct comparison *comparison, const struct page *page) {
    struct row_writer rows = rows_for_page(page, SIZE_MAX);
    VECTOR_FOR_EACH (point, &comparison->points) {
        for (int which = 0; which < JOB_TIME_COUNT; which++) {
            const struct job_time_change *time = &point->job.times[which];
            if (!time->is_known || !rows_begin(&rows))
                continue;

            const struct column columns[] = {
                {NULL, "job", as_text(job_time_names[which].words), SHRINKS},
                {NULL, "rank", as_id((uint64_t)time->rank),
                 OPTIONAL | bits_if(time->rank < 0, DASH)},
            };
            const char *reason = regression_reason(time, comparison->limit_pct);

            add_parameter_columns(&rows, comparison, point);
            rows_add(&rows, columns, ARRAY_SIZE(columns));
            add_time_change_columns(&rows, &time->change, 0);
            rows_add_one(&rows, verdict_column(as_text(reason), time->fails));
            rows_end(&rows);
        }
    }
    rows_finish(&rows);
    return rows.notes;
}

static void build_name(struct buffer *text, const void *source) {
    const struct change *change = source;
    if (*change->domain)
        buffer_printf(text, "%s@", change->domain);
    buffer_append_text(text, change->is_kernel ? change->label : change->name);
}

static void build_counts(struct buffer *text, const void *source) {
    const uint64_t *counts = source;
    buffer_printf(text, "%s \u2192 %s", phrase_count(counts[SIDE_BASE]).text,
                  phrase_count(counts[SIDE_NEW]).text);
}

static void build_times(struct buffer *text, const void *source) {
    const struct time_change *time_change = source;
    buffer_printf(text, "%s \u2192 %s", phrase_duration(time_change->values_ns[SIDE_BASE]).text,
                  phrase_duration(time_change->values_ns[SIDE_NEW]).text);
}

static void append_throughput(struct buffer *text, const struct throughput_change *change,
                              enum side side) {
    if (isnan(change->values[side]))
        buffer_append_text(text, PHRASE_NO_VALUE);
    else
        buffer_printf(text, "%s%.1f", text_if(change->is_lower_bound[side], ">"),
                      change->values[side]);
}

static void build_throughputs(struct buffer *text, const void *source) {
    const struct throughput_change *change = source;
    append_throughput(text, change, SIDE_BASE);
    if (isnan(change->values[SIDE_BASE]) && isnan(change->values[SIDE_NEW]))
        return;

    buffer_append_text(text, " \u2192 ");
    append_throughput(text, change, SIDE_NEW);
}

static struct column throughput_column(const char *heading, const struct throughput_change *change,
                                       unsigned drop_order) {
    double difference = fabs(change->values[SIDE_NEW] - change->values[SIDE_BASE]);
    bool is_beyond_noise = difference > change->noise && difference >= LEAST_THROUGHPUT_CHANGE;
    bool has_bound = change->is_lower_bound[SIDE_BASE] || change->is_lower_bound[SIDE_NEW];

    return (struct column){
        .heading = heading,
        .value = as_built(build_throughputs, change),
        .flags = OPTIONAL | ALIGN_RIGHT,
        .drop_order = drop_order,
        .suffix = text_if(is_beyond_noise, "!"),
        .notes = bits_if(is_beyond_noise, DIFF_NOTE_THROUGHPUT) |
                 bits_if(has_bound, DIFF_NOTE_LOWER_BOUND),
    };
}

static void append_count_ratio(struct buffer *text, double ratio) {
    if (ratio < 1)
        buffer_printf(text, "runs %.2g\u00d7 as often", ratio);
    else
        buffer_printf(text, "runs %.*f\u00d7 as often", ratio < 2 ? 2 : 1, ratio);
}

/* NULL if only the row's count is worth a word. */
static const char *time_verdict(const struct change *change) {
    if (change->verdict != VERDICT_UNCHANGED && change->verdict != VERDICT_NO_GPU_TIME)
        return verdict_words[change->verdict];

    if (!change->has_other_count && change->fails && change->job_pct[CHANGE_GPU] >= 1)
        return "runs more often";
    if (change->times[CHANGE_WALL].verdict == VERDICT_SLOWER)
        return "more wall time";
    return change->has_other_count ? NULL : verdict_words[change->verdict];
}

static void build_row_verdict(struct buffer *text, const void *source) {
    const struct change *change = source;
    const char *words = time_verdict(change);
    if (words)
        buffer_printf(text, "%s%s", words, text_if(change->has_other_count, ", "));
    if (change->has_other_count)
        append_count_ratio(text, change->count_ratio);
}

static struct column row_verdict_column(const struct compared_point *point,
                                        const struct change *change) {
    bool is_scaled = point->job.main_loop.counts[SIDE_BASE] > 0;
    struct column column = verdict_column(as_built(build_row_verdict, change), change->fails);
    column.notes = bits_if(change->has_other_count && is_scaled, DIFF_NOTE_COUNT);
    return column;
}

static void put_change(struct row_writer *rows, const struct comparison *comparison,
                       const struct compared_point *point, const struct change *change) {
    const struct time_change *wall = &change->times[CHANGE_WALL];
    uint64_t counts[SIDE_COUNT]; /* of instances in a run */
    for (int side = 0; side < SIDE_COUNT; side++)
        counts[side] = (uint64_t)round(change->sides[side].all_count /
                                       fmax((double)point->endings[side].count, 1));

    const struct column first_columns[] = {
        {NULL, change->is_kernel ? "kernel" : "range", as_built(build_name, change), SHRINKS},
        {NULL, "grid", as_built(build_whole_triple, change->grid),
         OPTIONAL | bits_if(!change->grid[0], DASH), .drop_order = 4},
        {NULL, "count", as_built(build_counts, counts),
         OPTIONAL | ALIGN_RIGHT | bits_if(counts[SIDE_BASE] == counts[SIDE_NEW], DASH),
         .drop_order = 6},
    };
    const struct column last_columns[] = {
        row_verdict_column(point, change),
        {NULL, "of job", as_change(change->job_pct[CHANGE_GPU]), OPTIONAL, .drop_order = 8},
        {NULL, "wall", as_built(build_times, wall),
         OPTIONAL | ALIGN_RIGHT | bits_if(isnan(wall->change_ns), DASH), .drop_order = 7},
        throughput_column("SM %", change_throughput(change, ROLE_SM), 3),
        throughput_column("mem %", change_throughput(change, ROLE_MEMORY), 2),
        throughput_column("DRAM %", change_throughput(change, ROLE_DRAM), 1),
    };

    rows_begin(rows);
    add_parameter_columns(rows, comparison, point);
    rows_add(rows, first_columns, ARRAY_SIZE(first_columns));
    add_time_change_columns(rows, &change->times[CHANGE_GPU], 5);
    rows_add(rows, last_columns, ARRAY_SIZE(last_columns));
    rows_end(rows);
}

static bool is_news(const struct change *change) {
    bool is_same = change->verdict == VERDICT_UNCHANGED || change->verdict == VERDICT_NO_GPU_TIME ||
                   change->verdict == VERDICT_TOO_LITTLE_DATA;
    return !is_same || change->has_other_count || change->fails;
}

/* Where not all fit, rows that changed take the room first. Returns how many are left out. */
static size_t put_point(struct row_writer *rows, const struct comparison *comparison,
                        const struct compared_point *point, bool of_kernels, size_t limit) {
    size_t news_count = 0;
    VECTOR_FOR_EACH (change, &point->changes)
        if (change->is_kernel == of_kernels && is_news(change))
            news_count++;

    size_t room_for_news = limit;
    size_t room_for_others = subtract_or_zero(limit, news_count);
    size_t left_out = 0;
    VECTOR_FOR_EACH (change, &point->changes) {
        if (change->is_kernel != of_kernels)
            continue;

        size_t *room = is_news(change) ? &room_for_news : &room_for_others;
        if (*room || change->fails)
            put_change(rows, comparison, point, change);
        else
            left_out++;
        *room = subtract_or_zero(*room, 1);
    }
    return left_out;
}

/* Returns the footnotes. */
static unsigned write_changes(const struct comparison *comparison, bool of_kernels, size_t limit,
                              const struct page *page) {
    struct row_writer rows = rows_for_page(page, SIZE_MAX);
    size_t left_out = 0;
    VECTOR_FOR_EACH (point, &comparison->points)
        left_out += put_point(&rows, comparison, point, of_kernels, limit);
    rows_finish(&rows);

    if (left_out)
        page_line(page, "%zu more %s%s; --top 0 shows all", left_out,
                  of_kernels ? "kernel" : "range", plural_s(left_out));
    return rows.notes;
}

static void write_sentences(const struct page *page, const char *kind,
                            const struct string_table *sentences) {
    size_t count = sentences->texts.count;
    for (size_t i = 0; i < MIN(count, MOST_SENTENCES); i++)
        page_line(page, "%s: %s", kind, sentences->texts.items[i]);
    if (count > MOST_SENTENCES)
        page_line(page, "%s: %zu more are in --format json", kind, count - MOST_SENTENCES);
}

static void write_footnotes(const struct page *page, unsigned notes) {
    page_gap(page);
    page_line(page,
              "ranges and kernels: GPU time of the mean instance; 'of job' is what a row adds "
              "to the job's GPU time");

    if (notes & DIFF_NOTE_COUNT)
        page_line(page, "'as often' is for each instance of the main loop");
    if (notes & DIFF_NOTE_SPIKES)
        page_line(page, "spikes: the part of the change that is start-up, or single long instances "
                        "that chance explains; it does not count");
    if (notes & DIFF_NOTE_SINGLE_RUN)
        page_line(page, "~ from the spread of instances, since a side has a single run; repeats "
                        "would also show drift between runs");
    if (notes & DIFF_NOTE_LOWER_BOUND)
        footnotes_to_page(NOTE_LOWER_BOUND, page);
    if (notes & DIFF_NOTE_THROUGHPUT)
        page_line(page, "! the throughput changed by more than its noise across repeats");
}

static void append_side(const struct comparison *comparison, int side, struct buffer *line) {
    size_t run_count = 0;
    VECTOR_FOR_EACH (point, &comparison->points)
        run_count += point->endings[side].count;

    buffer_printf(line, "%s (%zu run%s", comparison->paths[side], run_count, plural_s(run_count));
    if (comparison->periods[side])
        buffer_printf(line, ", from %s", comparison->periods[side]);
    buffer_append_byte(line, ')');
}

void report_diff_text(const struct comparison *comparison, size_t limit, const struct page *page) {
    struct buffer line = {0};
    buffer_append_text(&line, "gpuprof: ");
    append_side(comparison, SIDE_BASE, &line);
    buffer_append_text(&line, " \u2192 ");
    append_side(comparison, SIDE_NEW, &line);
    page_take_line(page, &line);

    unsigned notes = write_job_table(comparison, page);
    notes |= write_changes(comparison, false, limit, page);
    notes |= write_changes(comparison, true, limit, page);
    diff_code_to_page(comparison, limit, page);
    write_footnotes(page, notes);

    write_sentences(page, "warning", &comparison->warnings);
    write_sentences(page, "failure", &comparison->failures);
    if (comparison->failures.texts.count)
        page_line(page, "FAILED the gate of %g%%", comparison->limit_pct);
    else if (!isnan(comparison->limit_pct))
        page_line(page,
                  "PASSED the gate of %g%%: none of the job's times grew by more than that and its "
                  "noise",
                  comparison->limit_pct);
}
