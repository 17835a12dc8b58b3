#include "core/resolve/placement.h"

#include <math.h>

/* The longest that a GPU takes to get from one queued launch to the next. */
#define LAUNCH_ALLOWANCE_NS (3 * MICROSECOND_NS)
/* An anchor is only so exact: a chain with this allowance counts as much as all before it. */
#define TELLING_ALLOWANCE_NS (100 * MICROSECOND_NS)

/* Streams take turns if they did so this many times for each time that they did not. */
#define LEAST_TURNS 50

/* A stream's work in one window of tracing. */
struct traced_run {
    uint32_t tracing_window;
    struct interval launched; /* from the end of its first call to that of its last */
    struct interval ran;
};

/* An untraced launch's work, as a whole. */
struct unplaced_work {
    const struct launch *launch;
    const struct defined_stream *stream;
    uint64_t busy_ns;
    uint64_t idle_ns; /* in its gaps, when it was traced */
};

struct launch_chain {
    uint64_t start_ns; /* 0 if there is no chain */
    uint64_t busy_ns;
    uint64_t allowance_ns;
};

/* No event tells which streams wait for one another. If a device's streams *took turns* while they
 * were traced, running their work in the order of its launches, they are taken to go on so. */
struct device_turns {
    /* The traced work that came last. */
    const struct stream_cursor *traced;
    uint64_t launch;
    struct interval ran;

    /* How often such work came from another stream than that before it, and how often out of turn.
     */
    uint64_t change_count;
    uint64_t out_of_turn_count;

    struct stream_cursor *untraced; /* of the latest untraced launch */
};

struct stream_cursor {
    struct device_turns *device;
    const struct defined_stream *stream;
    VECTOR(struct traced_run) runs; /* those that the cursor has not passed, by window */

    uint64_t launched_ns; /* when the call of the latest launch that it has passed returned */
    uint64_t free_ns;     /* when that launch's work ends */
    struct launch_chain chain;
    double gap_share;

    /* The gaps before traced launches that were queued behind others. */
    uint64_t queued_count;
    uint64_t queued_gaps_ns;
};

void placement_init(struct placement *placement, bool *failed) {
    *placement = (struct placement){
        .cursors = MAP_OF(struct stream_cursor),
        .devices = MAP_OF(struct device_turns),
        .failed = failed,
    };
}

void placement_free(struct placement *placement) {
    MAP_FOR_EACH (struct stream_cursor, cursor, &placement->cursors)
        vector_free(&cursor->runs);
    map_free(&placement->cursors);
    map_free(&placement->devices);
}

void placement_forget_stream(struct placement *placement, uint32_t id) {
    struct stream_cursor *cursor = map_find(&placement->cursors, id);
    if (!cursor)
        return;

    struct device_turns *device = cursor->device;
    if (device->traced == cursor)
        device->traced = NULL;
    if (device->untraced == cursor)
        device->untraced = NULL;
    placement->last_used = NULL;

    vector_free(&cursor->runs);
    map_remove(&placement->cursors, id);
}

static struct stream_cursor *find_cursor(struct placement *placement,
                                         const struct defined_stream *stream) {
    struct stream_cursor *cursor = map_insert(&placement->cursors, stream->facts.id);
    struct device_turns *device = map_insert(&placement->devices, stream->facts.device);
    if (!cursor || !device) {
        *placement->failed = true;
        return NULL;
    }

    cursor->stream = stream;
    cursor->device = device;
    placement->last_used = cursor;
    return cursor;
}

ALWAYS_INLINE struct stream_cursor *cursor_of(struct placement *placement,
                                              const struct defined_stream *stream) {
    if (placement->last_used && placement->last_used->stream == stream)
        return placement->last_used;
    return find_cursor(placement, stream);
}

/* The anchor began to wait for the chain at its start, and saw it finished at its end. */
static void end_chain(struct stream_cursor *cursor, struct interval anchor) {
    struct launch_chain chain = cursor->chain;
    cursor->chain = (struct launch_chain){0};
    cursor->free_ns = MIN(cursor->free_ns, anchor.end_ns);

    uint64_t earliest_end_ns = chain.start_ns + chain.busy_ns;
    if (!chain.allowance_ns || anchor.start_ns > earliest_end_ns + chain.allowance_ns)
        return;

    double allowance_ns = (double)chain.allowance_ns;
    double taken_ns = (double)subtract_or_zero(anchor.end_ns, earliest_end_ns);
    double weight = allowance_ns / (allowance_ns + TELLING_ALLOWANCE_NS);
    cursor->gap_share += weight * (fmin(taken_ns / allowance_ns, 1) - cursor->gap_share);
}

/* Passes the first wait for the cursor's work, if that had returned by this time. */
static void pass_wait(struct stream_cursor *cursor, uint64_t time_ns) {
    if (!cursor->chain.start_ns)
        return;

    struct interval wait = work_times_first_wait(cursor->stream->times, cursor->launched_ns);
    if (wait.end_ns <= time_ns)
        end_chain(cursor, wait);
}

static void pass_runs(struct stream_cursor *cursor, uint32_t tracing_window) {
    size_t passed = 0;
    VECTOR_FOR_EACH (run, &cursor->runs) {
        if (run->tracing_window > tracing_window)
            break;

        pass_wait(cursor, run->launched.start_ns);
        end_chain(cursor, (struct interval){run->launched.start_ns, run->ran.start_ns});
        cursor->launched_ns = run->launched.end_ns;
        cursor->free_ns = run->ran.end_ns;
        passed++;
    }
    vector_drop_front(&cursor->runs, passed);
}

static void widen(struct interval *interval, struct interval added) {
    interval->start_ns = MIN(interval->start_ns, added.start_ns);
    interval->end_ns = MAX(interval->end_ns, added.end_ns);
}

static int compare_runs(const void *a, const void *b) {
    const struct traced_run *first = a;
    const struct traced_run *second = b;
    return COMPARE(first->tracing_window, second->tracing_window);
}

static void add_run(struct placement *placement, struct stream_cursor *cursor,
                    const struct traced_run *run) {
    /* This bounds the runs of a stream that has no untraced launches. */
    if (placement->tracing_window)
        pass_runs(cursor, placement->tracing_window - 1);

    bool is_late = cursor->runs.count && compare_runs(run, vector_last(&cursor->runs)) < 0;
    if (!vector_push(&cursor->runs, *run))
        *placement->failed = true;
    if (is_late)
        vector_sort(&cursor->runs, compare_runs);
}

static void note_turn(const struct stream_cursor *cursor, uint64_t launch, struct interval ran) {
    struct device_turns *device = cursor->device;
    if (device->traced && device->traced != cursor && device->launch != launch) {
        bool is_in_turn = launch > device->launch ? ran.start_ns >= device->ran.end_ns
                                                  : ran.end_ns <= device->ran.start_ns;
        device->change_count++;
        if (!is_in_turn)
            device->out_of_turn_count++;
    }

    device->traced = cursor;
    device->launch = launch;
    device->ran = ran;
}

static void note_queued_gap(struct stream_cursor *cursor, const struct traced_run *run,
                            const struct traced_run *next) {
    bool is_next_launch = next->launched.end_ns > run->launched.end_ns;
    bool was_queued = next->launched.end_ns < run->ran.end_ns;
    if (!is_next_launch || !was_queued)
        return;

    uint64_t gap_ns = subtract_or_zero(next->ran.start_ns, run->ran.end_ns);
    cursor->queued_count++;
    cursor->queued_gaps_ns += MIN(gap_ns, LAUNCH_ALLOWANCE_NS);
}

/* For the gap between two queued launches. */
static uint64_t launch_allowance_ns(const struct stream_cursor *cursor) {
    if (!cursor->queued_count)
        return LAUNCH_ALLOWANCE_NS;
    return cursor->queued_gaps_ns / cursor->queued_count;
}

void placement_add_traced(struct placement *placement, const struct launch *launch,
                          const struct defined_stream *stream, struct interval ran) {
    struct stream_cursor *cursor = cursor_of(placement, stream);
    if (!cursor)
        return;
    note_turn(cursor, map_key_of(launch), ran);

    struct traced_run added = {
        .tracing_window = launch->origin.tracing_window,
        .launched = {launch->times.end_ns, launch->times.end_ns},
        .ran = ran,
    };
    size_t place = cursor->runs.count;
    while (place && cursor->runs.items[place - 1].tracing_window > added.tracing_window)
        place--;

    struct traced_run *run = place ? &cursor->runs.items[place - 1] : NULL;
    if (!run || run->tracing_window != added.tracing_window) {
        add_run(placement, cursor, &added);
        return;
    }

    note_queued_gap(cursor, run, &added);
    widen(&run->launched, added.launched);
    widen(&run->ran, ran);
}

/* When the work ends that was launched on the cursor's stream before this launch. */
static uint64_t catch_up(struct stream_cursor *cursor, const struct launch *launch) {
    pass_runs(cursor, launch->origin.tracing_window);
    pass_wait(cursor, launch->times.start_ns);
    return cursor->free_ns;
}

/* When the other streams let this one have its turn; 0 if it does not wait for that. */
static uint64_t turn_ns(struct stream_cursor *cursor, const struct launch *launch) {
    struct device_turns *device = cursor->device;
    struct stream_cursor *other = device->untraced;
    device->untraced = cursor;

    bool takes_turns = device->change_count / LEAST_TURNS > device->out_of_turn_count;
    if (!takes_turns || !other || other == cursor)
        return 0;
    return catch_up(other, launch);
}

/* Kernels start about as their call returns, but a copy's call may last as long as the copy. */
static uint64_t submitted_ns(const struct launch *launch) {
    if (call_launches_kernels(launch->kind))
        return launch->times.end_ns;
    return launch->times.start_ns;
}

static uint64_t deadline_ns(const struct stream_cursor *cursor, const struct launch *launch) {
    uint64_t waited_ns = work_times_first_wait(cursor->stream->times, launch->times.end_ns).end_ns;
    if (!cursor->runs.count)
        return waited_ns;
    return MIN(waited_ns, cursor->runs.items->ran.start_ns);
}

/* Work that does not fit first loses its gaps, then starts earlier, and only then shrinks. */
static void fit_before(struct work_place *place, const struct unplaced_work *work,
                       uint64_t end_ns) {
    uint64_t room_ns = subtract_or_zero(end_ns, place->start_ns);
    if (room_ns >= work->busy_ns) {
        double spare_ns = (double)(room_ns - work->busy_ns);
        if (place->idle_scale * (double)work->idle_ns > spare_ns)
            place->idle_scale = spare_ns / (double)work->idle_ns;
        return;
    }

    place->idle_scale = 0;
    place->start_ns = MAX(subtract_or_zero(end_ns, work->busy_ns), work->launch->times.start_ns);
    room_ns = subtract_or_zero(end_ns, place->start_ns);
    place->busy_scale = (double)room_ns / (double)work->busy_ns;
}

static void place_on(struct placement *placement, struct stream_cursor *cursor,
                     const struct unplaced_work *work, struct work_place *place) {
    const struct launch *launch = work->launch;
    placement->tracing_window = launch->origin.tracing_window;

    uint64_t free_ns = catch_up(cursor, launch);
    uint64_t other_free_ns = turn_ns(cursor, launch);
    uint64_t ready_ns = MAX(submitted_ns(launch), other_free_ns);
    *place = (struct work_place){.busy_scale = 1, .idle_scale = cursor->gap_share};

    struct launch_chain *chain = &cursor->chain;
    if (chain->start_ns && ready_ns <= free_ns) {
        uint64_t allowance_ns = launch_allowance_ns(cursor);
        place->start_ns = free_ns + placement_whole_ns(cursor->gap_share * (double)allowance_ns);
        chain->allowance_ns += allowance_ns;
    } else {
        place->start_ns = MAX(ready_ns, free_ns);
        *chain = (struct launch_chain){.start_ns = place->start_ns};
    }
    chain->busy_ns += work->busy_ns;
    chain->allowance_ns += work->idle_ns;

    fit_before(place, work, deadline_ns(cursor, launch));
    cursor->launched_ns = launch->times.end_ns;
    cursor->free_ns =
        place->start_ns + placement_whole_ns(place->busy_scale * (double)work->busy_ns +
                                             place->idle_scale * (double)work->idle_ns);
}

struct work_place placement_place(struct placement *placement, const struct launch *launch,
                                  uint64_t busy_ns) {
    const struct replica *replica = launch_replica(launch);
    struct unplaced_work work = {launch, replica_stream(replica), busy_ns, replica->idle_ns};

    struct work_place place = {.start_ns = launch->times.start_ns};
    struct stream_cursor *cursor = cursor_of(placement, work.stream);
    if (!cursor || !replica->busy_ns)
        return place;

    place_on(placement, cursor, &work, &place);
    place.busy_scale *= (double)busy_ns / (double)replica->busy_ns;
    return place;
}
