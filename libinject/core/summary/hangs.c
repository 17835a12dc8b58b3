#include "base/phrase.h"
#include "base/text.h"
#include "core/names/demangle.h"
#include "core/summary/parts.h"

#define NAME_BYTES_SHOWN 200
#define MOST_NAMES_IN_TEXT 6

static const char *kind_name(uint32_t kind) {
    switch (kind) {
    case CALL_GRAPH:
        return "graph";
    case CALL_COPY:
        return "copy";
    case CALL_MEMSET:
        return "memset";
    default:
        return "kernel";
    }
}

static struct call_site site_of(const struct summary *summary, uint32_t range, uint32_t stack) {
    const struct profile *profile = summary->profile;
    struct call_site site = {.range = range ? profile_text(profile, range) : NULL};

    uint32_t line = summary->code.places.items[stack].line;
    if (line)
        site.source = code_line_of(profile, stack_frame(&profile->stacks, line));
    return site;
}

/* Frees the text. NULL when memory ran out. */
static const char *keep_text(struct summary *summary, struct buffer *text) {
    uint32_t id = STRING_NONE;
    if (!text->failed)
        id = string_table_add_text(&summary->names, buffer_text(text));

    buffer_free(text);
    return id == STRING_NONE ? NULL : string_table_text(&summary->names, id);
}

static bool add_suspect(struct summary *summary, struct hang_row *hang,
                        const struct event_suspect *facts) {
    struct suspect_row row = {
        .facts = facts,
        .kind = kind_name(facts->kind),
        .site = site_of(summary, facts->range, facts->stack),
    };

    struct buffer full = {0};
    demangle_full(&full, profile_text(summary->profile, facts->name));
    row.name = keep_text(summary, &full);
    if (!row.name)
        return false;

    struct buffer brief = {0};
    demangle_short(&brief, row.name);
    row.short_name = keep_text(summary, &brief);

    hang->unlisted_count = subtract_or_zero(hang->unlisted_count, facts->count);
    return row.short_name && vector_push(&hang->suspects, row);
}

static void append_name(struct buffer *text, const char *name) {
    size_t shown = text_size_within(name, NAME_BYTES_SHOWN);
    buffer_printf(text, "%.*s%s", (int)shown, name, text_if(name[shown], "\u2026"));
}

static void append_site(struct buffer *text, const struct call_site *site, bool is_guessed) {
    if (site->range) {
        buffer_append_text(text, " in range ");
        append_name(text, site->range);
    }
    if (site->source.file) {
        buffer_append_text(text, is_guessed ? " probably at " : " at ");
        code_line_append_place(text, &site->source);
    }
}

static void append_suspect(struct buffer *text, const struct suspect_row *suspect) {
    buffer_append_text(text, "the ");
    if (suspect->facts->kind == CALL_GRAPH && !text_starts_with(suspect->name, "cuGraphLaunch"))
        buffer_append_text(text, "graph's kernel ");
    else
        buffer_printf(text, "%s ", suspect->kind);

    append_name(text, suspect->short_name);
    append_site(text, &suspect->site, suspect->facts->flags & SUSPECT_GUESSED_STACK);
}

static void append_process(struct buffer *text, const struct profile *profile,
                           const struct hang_row *hang) {
    const struct profile_process *process = &profile->processes.items[hang->process];
    const char *pid = text_or(profile_fact(profile, process, "pid"), "?");
    if (profile->processes.count == 1 || isnan(hang->rank)) {
        buffer_printf(text, "process %s", pid);
        return;
    }

    const char *host = text_or(profile_fact(profile, process, "host"), "?");
    buffer_printf(text, "rank %.0f (process %s on %s)", hang->rank, pid, host);
}

/* Some of the names would point at those launches, so it is all or none. */
static void append_all_names(struct buffer *text, const struct hang_row *hang) {
    if (hang->unlisted_count || hang->suspects.count > MOST_NAMES_IN_TEXT)
        return;

    VECTOR_FOR_EACH (suspect, &hang->suspects) {
        buffer_append_text(text, suspect == hang->suspects.items ? " (" : ", ");
        append_name(text, suspect->short_name);
    }
    buffer_append_byte(text, ')');
}

static void append_several(struct buffer *text, const struct hang_row *hang) {
    uint64_t count = hang->facts->suspect_count;
    buffer_printf(text, "The cause may be %s%s launch%s not known to have finished",
                  text_if(count > 1, "any of "), phrase_count(count).text,
                  text_if(count > 1, "es"));
    append_all_names(text, hang);
    buffer_append_text(text, text_if(hang->facts->has_unseen, ", or one that is not on record"));

    VECTOR_FOR_EACH (suspect, &hang->suspects) {
        if (!(suspect->facts->flags & SUSPECT_UNFINISHED))
            continue;
        buffer_append_text(text, ". Unfinished for certain, but perhaps only queued, is ");
        append_suspect(text, suspect);
    }
}

static void append_candidates(struct buffer *text, const struct hang_row *hang) {
    if (hang->culprit) {
        buffer_append_text(text, "Only ");
        append_suspect(text, hang->culprit);
        buffer_append_text(text, " is not known to have finished");
    } else if (hang->facts->suspect_count) {
        append_several(text, hang);
    } else if (hang->facts->has_unseen) {
        buffer_append_text(text, "The cause is no launch that is on record");
    } else {
        buffer_append_text(text, "All launches before that call have finished, so it waits for "
                                 "something else, such as a host function or another process");
    }
}

static void append_verdict(struct buffer *text, const struct hang_row *hang) {
    struct phrase age = phrase_duration((double)hang->facts->age_ns);
    if (!hang->is_certain) {
        buffer_printf(text, " has had unfinished work for %s. ", age.text);
        append_candidates(text, hang);
        return;
    }

    buffer_append_text(text, " has not finished ");
    append_suspect(text, hang->culprit);
    buffer_printf(text, ", %s after its launch", age.text);
}

static char *describe(const struct profile *profile, const struct hang_row *hang) {
    const struct event_hang *facts = hang->facts;
    struct buffer text = {0};
    append_process(&text, profile, hang);
    bool is_only_blocked =
        hang->blocked_name && (!facts->suspect_count || facts->blocked.may_be_loading);
    if (is_only_blocked)
        buffer_append_text(&text, " is blocked");
    else
        append_verdict(&text, hang);

    if (hang->blocked_name) {
        buffer_printf(&text, ". A thread has been in %s for %s", hang->blocked_name,
                      phrase_duration((double)facts->blocked.age_ns).text);
        append_site(&text, &hang->blocked_site, false);
    }
    if (facts->blocked.may_be_loading)
        buffer_append_text(&text, ". It is the first of that code, which may still be compiling");
    if (is_only_blocked) {
        buffer_append_text(&text, ". ");
        append_candidates(&text, hang);
    }
    return buffer_take(&text);
}

static bool fill_row(struct summary *summary, struct hang_row *row) {
    const struct profile *profile = summary->profile;
    const struct profile_hang *hang = &profile->processes.items[row->process].hang;
    row->rank = process_rank(profile, row->process);
    row->facts = &hang->facts;
    row->unlisted_count = hang->facts.suspect_count;

    VECTOR_FOR_EACH (suspect, &hang->suspects)
        if (!add_suspect(summary, row, suspect))
            return false;

    if (row->suspects.count == 1 && !row->unlisted_count && !hang->facts.has_unseen) {
        row->culprit = row->suspects.items;
        row->is_certain = row->culprit->facts->flags & SUSPECT_UNFINISHED;
    }

    const struct blocked_call *blocked = &hang->facts.blocked;
    if (blocked->age_ns) {
        row->blocked_name = blocked->name ? profile_text(profile, blocked->name) : "a launch";
        row->blocked_site = site_of(summary, blocked->range, blocked->stack);
    }

    row->text = describe(profile, row);
    return row->text != NULL;
}

/* The others often wait for the process that stopped first. */
static int compare_oldest_first(const void *a, const void *b) {
    const struct hang_row *first = a;
    const struct hang_row *second = b;
    if (first->facts->age_ns != second->facts->age_ns)
        return COMPARE(second->facts->age_ns, first->facts->age_ns);
    return COMPARE(first->process, second->process);
}

bool summary_add_hangs(struct summary *summary) {
    const struct profile *profile = summary->profile;
    for (uint32_t process = 0; process < profile->processes.count; process++) {
        if (!profile_hang_exists(&profile->processes.items[process].hang))
            continue;

        if (!stack_places_update(&summary->code.places, profile) ||
            !vector_push(&summary->hangs, (struct hang_row){.process = process}) ||
            !fill_row(summary, vector_last(&summary->hangs)))
            return false;
    }

    vector_sort(&summary->hangs, compare_oldest_first);
    return true;
}

void hang_rows_free(hang_rows *rows) {
    VECTOR_FOR_EACH (row, rows) {
        vector_free(&row->suspects);
        free(row->text);
    }
    vector_free(rows);
}
