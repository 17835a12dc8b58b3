/* Checks the times of GPU work against what the host saw, and works out which part of a kernel's
 * time is its own. Two things then hold for every figure:
 *
 * - Work lies between its launch and the first wait that followed it.
 * - The kernels of one stream do not overlap, so their time fits in their span. With programmatic
 *   dependent launch a kernel starts early, and waits inside itself for the one before.
 *
 * One thread at a time. */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "core/recording/event.h"

#define WORK_TIMES_MAX_INTERVALS 65536

/* Sorted by start. */
typedef VECTOR(struct interval) intervals;

/* The calls that waited for one stream, or for one context. */
struct wait_list {
    intervals calls;
    uint32_t stream_count; /* of the streams that point here */
};

struct stream_times {
    uint32_t cuda_id;
    intervals kernels; /* the own times of the kernels that later ones could still meet */
    struct wait_list *stream_waits;
    struct wait_list *context_waits;
};

struct work_times {
    struct map streams;      /* struct stream_times, by the id in the events */
    struct map waits;        /* struct wait_list, by context and stream */
    intervals unknown_waits; /* for a stream or a context that the recording does not name */
    bool *failed;            /* set when memory runs out */
};

void work_times_init(struct work_times *times, bool *failed);
void work_times_free(struct work_times *times);

/* Replaces any stream that has had the id. NULL when memory ran out. */
struct stream_times *work_times_add_stream(struct work_times *times,
                                           const struct event_stream *stream);

/* Takes an EVENT_CALL of the kind CALL_WAIT, and the name of its function. */
void work_times_add_wait(struct work_times *times, const struct event *wait, const char *name);

/* What the check needs to know of a launch. */
struct launch_times {
    uint64_t start_ns; /* of the call */
    uint64_t end_ns;
    uint64_t awaited_ns; /* as in event_call, but UINT64_MAX if not known */
};

static inline struct launch_times launch_times_of(const struct event *call) {
    return (struct launch_times){
        .start_ns = call->time_ns,
        .end_ns = call->time_ns + call->call.duration_ns,
        .awaited_ns = call->call.awaited_ns ? call->call.awaited_ns : UINT64_MAX,
    };
}

/* The first call that began after this time and waited for the stream, which may be NULL. Both ends
 * are UINT64_MAX if none is known. */
struct interval work_times_first_wait(const struct stream_times *stream, uint64_t after_ns);

/* No launch or work that is still to come starts before this time. */
void work_times_advance(struct work_times *times, uint64_t watermark_ns);

/* The slow paths of the functions that follow. */
bool work_times_fit_waits(const struct work_times *times, const struct stream_times *stream,
                          const struct launch_times *launch, struct interval work);
struct interval work_times_claim_any(struct work_times *times, struct stream_times *stream,
                                     struct interval kernel);

/* Whether one of them starts at or after the time. */
static inline bool intervals_have_later(const intervals *list, uint64_t time_ns) {
    return list->count && vector_last(list)->start_ns >= time_ns;
}

/* Whether the work lies between its launch and the first wait that followed. `stream` may be
 * NULL. */
ALWAYS_INLINE bool work_times_are_possible(const struct work_times *times,
                                           const struct stream_times *stream,
                                           const struct launch_times *launch,
                                           struct interval work) {
    if (!stream || launch->awaited_ns != UINT64_MAX || times->unknown_waits.count ||
        intervals_have_later(&stream->stream_waits->calls, launch->end_ns) ||
        intervals_have_later(&stream->context_waits->calls, launch->end_ns))
        return work_times_fit_waits(times, stream, launch, work);
    return work.start_ns + CLOCK_TOLERANCE_NS >= launch->start_ns;
}

/* Takes out of a kernel's time, which is not empty, what belongs to others on its stream. The rest
 * is empty if it ran wholly beside them. `stream` may be NULL. */
ALWAYS_INLINE struct interval
work_times_claim(struct work_times *times, struct stream_times *stream, struct interval kernel) {
    if (UNLIKELY(!stream))
        return kernel;

    /* Nearly always, a kernel comes after all others on its stream, and there is room for it. */
    intervals *kernels = &stream->kernels;
    size_t count = kernels->count;
    if (UNLIKELY(!count || count + 1 >= MIN(kernels->capacity, WORK_TIMES_MAX_INTERVALS) ||
                 kernels->items[count - 1].end_ns > kernel.start_ns))
        return work_times_claim_any(times, stream, kernel);

    kernels->items[count] = kernel;
    kernels->count++;
    return kernel;
}
