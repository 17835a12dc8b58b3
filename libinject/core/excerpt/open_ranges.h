/* The ranges that are open at a point of the events. An excerpt opens them as it begins and closes
 * them as it ends, and the library holds them back while the window of recording is closed.
 * One thread at a time. */
#pragma once

#include "base/vector.h"
#include "core/recording/event.h"

struct range_opening {
    struct event event;
    char *name; /* NULL if the event has its name's id */
};

/* Zero-initialised means none. */
struct open_ranges {
    VECTOR(struct range_opening) openings; /* oldest first */
    size_t start_count;                    /* how many of them are start/end ranges */
    size_t name_bytes;
    bool has_one_stack; /* as under push_pop_scope=process */
};

/* Forgets them all. More may be added afterwards. */
void open_ranges_free(struct open_ranges *ranges);

/* Takes a push or a start, and copies `name` unless it is NULL. Past the limits it is ignored.
 * False when memory ran out. */
bool open_ranges_add(struct open_ranges *ranges, const struct event *opening, const char *name);

/* Takes a pop, an end or a thread's reset. False if that closes none. */
bool open_ranges_close(struct open_ranges *ranges, const struct event *closing);

/* Each sends an event with this time for every range, and returns the sink's result. */
int open_ranges_send_openings(const struct open_ranges *ranges, uint64_t time_ns,
                              struct event_sink sink);
int open_ranges_send_closings(const struct open_ranges *ranges, uint64_t time_ns,
                              struct event_sink sink);
