/* The processes that may be hanging, and the launches that each may be hanging on. */
#include "base/text.h"
#include "core/report/tables.h"

/* Any suspect may be the one, so their table is longer than others. */
#define LEAST_SUSPECTS_SHOWN 32

static void build_place(struct buffer *text, const void *source) {
    const struct code_line *line = source;
    if (line->file)
        code_line_append_place(text, line);
}

static struct column_value as_id_or_unknown(bool is_known, uint32_t id) {
    return is_known ? as_id(id) : as_text(NULL);
}

static void add_site_columns(struct row_writer *rows, const struct call_site *site) {
    const struct code_line *source = &site->source;
    const struct column columns[] = {
        {"range", "range", as_text(site->range), SHRINKS | OPTIONAL},
        {"file", NULL, as_text(source->file)},
        {"line", NULL, as_id_or_unknown(source->file, source->line)},
        {"function", NULL, as_text(source->function)},
    };
    rows_add(rows, columns, ARRAY_SIZE(columns));
}

static void add_launch_columns(struct row_writer *rows, const struct suspect_row *suspect) {
    const struct column columns[] = {
        {"kind", NULL, as_text(suspect->kind)},
        {"name", NULL, as_text(suspect->name)},
        {"short_name", "launch", as_text(suspect->short_name), SHRINKS},
    };
    rows_add(rows, columns, ARRAY_SIZE(columns));
    add_site_columns(rows, &suspect->site);
}

static void put_suspect(struct row_writer *rows, const struct suspect_row *suspect) {
    const struct event_suspect *facts = suspect->facts;
    bool is_guessed = facts->flags & SUSPECT_GUESSED_STACK && suspect->site.source.file;
    bool is_unfinished = facts->flags & SUSPECT_UNFINISHED;
    if (!rows_begin(rows))
        return;

    const struct column columns[] = {
        {NULL, "line", as_built(build_place, &suspect->site.source), SHRINKS | OPTIONAL,
         .prefix = text_if(is_guessed, "probably ")},
        {"line_guessed", NULL, as_bool(is_guessed)},
        {"device", NULL, as_id_or_unknown(facts->stream, facts->device)},
        {"stream", "stream", as_id_or_unknown(facts->stream, facts->stream), OPTIONAL | ALIGN_RIGHT,
         .drop_order = 1},
        {"count", "launches", as_count(facts->count), .drop_order = 2},
        {"age_ns", "age", as_exact_time(facts->age_ns)},
        {"traced", NULL, as_bool(!(facts->flags & SUSPECT_UNTRACED))},
        {"unfinished", NULL, as_bool(is_unfinished)},
        {NULL, "state", as_text(is_unfinished ? "unfinished" : "not known"), .drop_order = 3},
    };
    add_launch_columns(rows, suspect);
    rows_add(rows, columns, ARRAY_SIZE(columns));
    rows_end(rows);
}

static void write_suspects(struct json_writer *json, const char *key, const void *source) {
    const struct hang_row *hang = source;
    struct row_writer rows = rows_for_json(json, key, ONE_LINE_EACH);
    VECTOR_FOR_EACH (suspect, &hang->suspects)
        put_suspect(&rows, suspect);
    rows_finish(&rows);
}

static void write_blocked_call(struct json_writer *json, const char *key, const void *source) {
    const struct hang_row *hang = source;
    if (!hang->blocked_name) {
        json_null(json, key);
        return;
    }

    json_open_inline(json, key, '{');
    json_text(json, "name", hang->facts->blocked.name ? hang->blocked_name : NULL);
    struct row_writer members = rows_for_members(json);
    add_site_columns(&members, &hang->blocked_site);
    json_integer(json, "age_ns", hang->facts->blocked.age_ns);
    json_bool(json, "may_be_loading", hang->facts->blocked.may_be_loading);
    json_close(json, '}');
}

static void put_hang(struct row_writer *rows, const struct hang_row *hang) {
    if (!rows_begin(rows))
        return;

    const struct column head[] = {
        {"process", NULL, as_id(hang->process)},
        {"rank", NULL, as_decimal(hang->rank, 1)},
        {"text", NULL, as_text(hang->text)},
        {"age_ns", NULL, as_exact_time(hang->facts->age_ns)},
        {"certain", NULL, as_bool(hang->is_certain)},
    };
    rows_add(rows, head, ARRAY_SIZE(head));
    add_launch_columns(rows, hang->culprit ? hang->culprit : &(struct suspect_row){0});

    const struct column tail[] = {
        {"blocked_call", NULL, as_json(write_blocked_call, hang)},
        {"suspect_count", NULL, as_count(hang->facts->suspect_count)},
        {"unrecorded_suspects", NULL, as_bool(hang->facts->has_unseen)},
        {"later_count", NULL, as_count(hang->facts->later_count)},
        {"suspects", NULL, as_json(write_suspects, hang)},
    };
    rows_add(rows, tail, ARRAY_SIZE(tail));
    rows_end(rows);
}

void hangs_to_json(const struct summary *summary, struct json_writer *json) {
    struct row_writer rows = rows_for_json(json, "hangs", MANY_LINES_EACH);
    VECTOR_FOR_EACH (hang, &summary->hangs)
        put_hang(&rows, hang);
    rows_finish(&rows);
}

static void suspects_to_page(const struct hang_row *hang, size_t limit, const struct page *page) {
    struct row_writer rows = rows_for_page(page, MAX(limit, LEAST_SUSPECTS_SHOWN));
    VECTOR_FOR_EACH (suspect, &hang->suspects)
        put_suspect(&rows, suspect);
    rows_finish(&rows);

    if (hang->unlisted_count)
        page_line(page, "\u2026 and %s more, for which the recording has no room",
                  phrase_count(hang->unlisted_count).text);
}

void hangs_to_page(const struct summary *summary, size_t limit, const struct page *page) {
    size_t shown = MIN(summary->hangs.count, limit);
    for (size_t i = 0; i < shown; i++) {
        const struct hang_row *hang = &summary->hangs.items[i];
        page_gap(page);
        page_line(page, "possible hang: %s", hang->text);
        if (!hang->culprit)
            suspects_to_page(hang, limit, page);
    }

    if (shown < summary->hangs.count)
        page_line(page, "\u2026 and %s more; gpuprof report --show hangs --top 0 lists all",
                  phrase_count(summary->hangs.count - shown).text);
}
