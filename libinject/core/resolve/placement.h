/* Estimates when the work of an untraced launch ran. Work starts once its call has been made and
 * the earlier work on its stream has ended. It ends by the time that a wait for it returns, or that
 * later, traced work starts on its stream. Such a moment is an *anchor*.
 *
 * Tracing widens the gaps between kernels, so those of traced launches are only an *allowance*.
 * Launches that follow each other without a pause form a *chain*. Where a chain meets an anchor,
 * that tells which share of its allowance it really took, and later work gets that share.
 * One thread at a time. */
#pragma once

#include "core/resolve/launch.h"

struct placement {
    struct map cursors; /* struct stream_cursor, by the stream's id in the events */
    struct map devices; /* struct device_turns, by id */
    struct stream_cursor *last_used;
    uint32_t tracing_window; /* of the latest untraced launch to be placed */
    bool *failed;            /* set when memory runs out */
};

/* Where a replica's work goes, and the factors on its two kinds of time. */
struct work_place {
    uint64_t start_ns;
    double busy_scale;
    double idle_scale;
};

/* Rounds a time that is not negative. Damage can make it absurd. */
static inline uint64_t placement_whole_ns(double time_ns) {
    return (uint64_t)(int64_t)(time_ns < 1e18 ? time_ns + 0.5 : 1e18);
}

void placement_init(struct placement *placement, bool *failed);
void placement_free(struct placement *placement);

/* Call as the id comes to stand for another stream. */
void placement_forget_stream(struct placement *placement, uint32_t id);

/* Takes timed work of a launch that was seen, in any order. */
void placement_add_traced(struct placement *placement, const struct launch *launch,
                          const struct defined_stream *stream, struct interval ran);

/* Takes launches with OUTCOME_ESTIMATED as they end. `busy_ns` replaces that of the replica. */
struct work_place placement_place(struct placement *placement, const struct launch *launch,
                                  uint64_t busy_ns);

/* When a timed piece of the replica is taken to have run. */
static inline struct interval place_piece(const struct work_place *place,
                                          const struct replica_work *piece) {
    double busy_before_ns = (double)(int64_t)piece->busy_before_ns;
    double duration_ns = (double)(int64_t)(piece->ran.end_ns - piece->ran.start_ns);
    double gaps_ns = place->idle_scale * (double)(int64_t)piece->idle_before_ns;

    double from_ns = gaps_ns + place->busy_scale * busy_before_ns;
    double to_ns = gaps_ns + place->busy_scale * (busy_before_ns + duration_ns);
    return (struct interval){place->start_ns + placement_whole_ns(from_ns),
                             place->start_ns + placement_whole_ns(to_ns)};
}
