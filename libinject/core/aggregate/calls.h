/* The aggregator's handling of what a thread does inside its ranges: CUDA calls, marks, and the
 * times that gpuprof holds it up. One thread at a time. */
#pragma once

#include "core/aggregate/aggregator.h"

/* The aggregator's form of a launch in the resolver's table. */
struct counted_launch {
    struct launch launch;
    uint32_t step; /* the id of the step that the call was in, or 0 */
    struct launch_code code;
};

static inline uint32_t launch_step(const struct launch *launch) {
    return launch_was_seen(launch) ? ((const struct counted_launch *)launch)->step : 0;
}

static inline bool copy_has_memory_of_kind(const struct event_work *copy, enum memory_kind kind) {
    return copy->source_kind == kind || copy->destination_kind == kind;
}

void calls_accept_call(struct aggregator *aggregator, const struct event *event);
void calls_accept_call_so_far(struct aggregator *aggregator, const struct event *event);
void calls_accept_mark(struct aggregator *aggregator, const struct event *event);
void calls_accept_overhead(struct aggregator *aggregator, const struct event *event);
