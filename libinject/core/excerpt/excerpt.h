/* Passes on the events of some periods of a process, as a stream that stands by itself. It reads as
 * if a window of recording had been open for just those periods.
 *
 * What the host does belongs to the period in which it starts, and GPU work to that of its launch.
 * Work arrives late, so each period goes through these states:
 *
 * - *ahead*: only definitions pass. Ranges, threads, streams, models and progress are followed.
 * - *open*: from the first event of the host in it. What has been followed is sent first.
 * - *closed*: from the first event of the host after it. The work of its launches still passes.
 * - *settled*: a watermark has said that no more of that will come.
 *
 * One thread at a time. */
#pragma once

#include "core/excerpt/held_memory.h"
#include "core/excerpt/model_heritage.h"
#include "core/excerpt/open_ranges.h"
#include "core/excerpt/progress_notes.h"

/* The ids of a period's launches, with both ends. */
struct launch_span {
    uint64_t first;
    uint64_t last;
};

/* It must not move. */
struct excerpt {
    struct event_sink sink;
    const struct interval *periods; /* those that are ahead or open; each includes its end */
    size_t period_count;

    bool is_open;
    bool has_left_out;      /* an event of the host */
    bool is_paused;         /* the window of the events themselves is closed */
    uint64_t opened_ns;     /* of the latest period to open */
    uint64_t closed_ns;     /* of the latest to close */
    uint32_t latest_thread; /* of an event that passed */
    struct event watermark; /* the latest */
    uint64_t newest_launch; /* of any call */

    VECTOR(struct launch_span) kept_launches; /* of the periods that are open or closed */

    /* A sample is of use only if all the work that it overlaps is kept. */
    uint64_t newest_left_out_launch;
    uint64_t left_out_end_ns; /* of the work that is left out */

    struct open_ranges ranges;
    struct model_heritage heritage;
    struct progress_notes progress;
    struct held_memory memory;
    bool owes_memory;     /* the latest period has yet to hear what was held as it opened */
    struct map threads;   /* struct event_thread, by id: those that are still to be sent */
    struct map streams;   /* struct event_stream, likewise */
    struct event tracing; /* the latest EVENT_TRACING, or zero */
};

/* The periods are on the process's clock, in order and apart. They must outlive the excerpt. */
void excerpt_init(struct excerpt *excerpt, const struct interval *periods, size_t period_count,
                  struct event_sink sink);
void excerpt_free(struct excerpt *excerpt);

/* An event_sink's function. Fails with -ENOMEM, or as the sink does. */
int excerpt_accept(void *excerpt, const struct event *event);

/* Says that no event of the host before this time is still to come. */
int excerpt_advance(struct excerpt *excerpt, uint64_t time_ns);

/* Tells the latest period what memory was held as it opened. That happens by itself once the
 * records from before it have all come, so this is for a caller that stops earlier. */
int excerpt_send_owed_memory(struct excerpt *excerpt);

/* Says that no more events will come. A period in which the host did nothing never opens, and hears
 * only now of the process's hang and its communicators. */
int excerpt_end(struct excerpt *excerpt);

/* Whether every period is settled. */
bool excerpt_is_whole(const struct excerpt *excerpt);

/* Whether the event moves an excerpt's time on. In a process that hangs, no thread's does. */
static inline bool excerpt_goes_by(const struct event *event) {
    return event_has_host_time(event) || event->type == EVENT_SUSPECT || event->type == EVENT_HANG;
}
