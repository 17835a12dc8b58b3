#include "core/excerpt/open_ranges.h"

#include <string.h>

/* Both are past what attribution follows, so attribution is the one to warn. */
#define MAX_OPEN_RANGES 65536
#define MAX_OPEN_STARTS 2048

void open_ranges_free(struct open_ranges *ranges) {
    VECTOR_FOR_EACH (opening, &ranges->openings)
        free(opening->name);
    vector_free(&ranges->openings);
    ranges->start_count = 0;
    ranges->name_bytes = 0;
}

bool open_ranges_add(struct open_ranges *ranges, const struct event *opening, const char *name) {
    bool is_start = opening->type == EVENT_START;
    if (ranges->openings.count >= MAX_OPEN_RANGES ||
        (is_start && ranges->start_count >= MAX_OPEN_STARTS))
        return true;
    if (!vector_reserve(&ranges->openings, ranges->openings.count + 1))
        return false;

    struct range_opening *kept = &ranges->openings.items[ranges->openings.count];
    kept->name = NULL;
    if (name) {
        kept->name = strdup(name);
        if (!kept->name)
            return false;
        ranges->name_bytes += strlen(name);
    }

    /* A whole event is several times as large. */
    event_begin(&kept->event, opening->type, opening->thread, opening->time_ns);
    kept->event.range = opening->range;
    ranges->openings.count++;

    if (is_start)
        ranges->start_count++;
    return true;
}

static bool closes(const struct open_ranges *ranges, const struct event *closing,
                   const struct event *opening) {
    if (!ranges->has_one_stack || opening->type != EVENT_PUSH)
        return event_closes(closing, opening);
    return closing->type == EVENT_POP && closing->range.domain == opening->range.domain;
}

static void remove_at(struct open_ranges *ranges, size_t place) {
    struct range_opening *opening = &ranges->openings.items[place];
    if (opening->event.type == EVENT_START)
        ranges->start_count--;
    if (opening->name)
        ranges->name_bytes -= strlen(opening->name);
    free(opening->name);

    ranges->openings.count--;
    memmove(opening, opening + 1, (ranges->openings.count - place) * sizeof *opening);
}

bool open_ranges_close(struct open_ranges *ranges, const struct event *closing) {
    size_t count_before = ranges->openings.count;
    for (size_t i = count_before; i--;) {
        if (!closes(ranges, closing, &ranges->openings.items[i].event))
            continue;

        remove_at(ranges, i);
        if (closing->type != EVENT_THREAD_RESET)
            break;
    }
    return ranges->openings.count < count_before;
}

int open_ranges_send_openings(const struct open_ranges *ranges, uint64_t time_ns,
                              struct event_sink sink) {
    VECTOR_FOR_EACH (opening, &ranges->openings) {
        const struct event *kept = &opening->event;
        struct event event = {kept->type, kept->thread, time_ns, .range = kept->range};
        int code = sink.accept(sink.context, &event);
        if (code)
            return code;
    }
    return 0;
}

int open_ranges_send_closings(const struct open_ranges *ranges, uint64_t time_ns,
                              struct event_sink sink) {
    for (size_t i = ranges->openings.count; i--;) {
        const struct event *opening = &ranges->openings.items[i].event;
        struct event event = {
            .type = opening->type == EVENT_PUSH ? EVENT_POP : EVENT_END,
            .thread = opening->thread,
            .time_ns = time_ns,
            .range = {.domain = opening->range.domain, .id = opening->range.id},
        };

        int code = sink.accept(sink.context, &event);
        if (code)
            return code;
    }
    return 0;
}
