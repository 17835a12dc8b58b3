/* Finds where one process's steps begin and end, as PyTorch's profiler plugin did, and files what
 * they cost in the profile. A step lasts until the GPU work that it launched has ended, and the
 * next one starts no sooner. Until a range is a step, the whole run is one.
 *
 * The host's events run ahead of the breakdown's sweep, which has to wait for the GPU's records.
 * So a step goes through these states:
 *
 * - *open*: its range is open on the host, and it is the last of `pending`.
 * - *closed*: its range has ended, but work that it launched can still make it longer.
 * - *swept*: it is the first of `pending`, and the sweep is inside it.
 * - *held*: the sweep has left it, but it may be a tail that the profiler cut short.
 * - *kept* in the profile, or left out as disturbed or trailing.
 *
 * Without named steps, the whole run is cut into windows: where recording pauses, and where the
 * step finder says that a step ends. The sweep also adds those up as found steps, which take the
 * whole run's place in the end if they prove to be most of it. One thread at a time. */
#pragma once

#include "core/aggregate/found_steps.h"
#include "core/aggregate/slow_steps.h"
#include "core/aggregate/stack_counter.h"
#include "core/aggregate/step_finder.h"

/* A step that the sweep has not left yet. Without named steps, a window of the run. */
struct pending_step {
    uint64_t number;
    uint64_t start_ns;
    uint64_t end_ns; /* so far: the later of its range's end and its work's */
    uint64_t first_work_ns;
    uint64_t work_count;
    bool closed;
    bool disturbed;
    bool follows_disturbance;
    bool is_unslowed; /* by tracing */

    /* Of a window. */
    bool continues;        /* it starts where the one before it was cut */
    uint8_t cut;           /* the enum step_cut that ended it */
    uint64_t warmup_count; /* for CUT_START */
};

struct held_step {
    struct step_row row;
    bool is_unslowed;
};

struct held_steps {
    VECTOR(struct held_step) rows; /* a step with GPU work, and those without any since */
    struct period first;
    struct period rest;
    bool looks_cut; /* the first has much less work than the step before it */
};

struct steps {
    struct breakdown breakdown;
    struct stack_counter *stacks; /* is told which steps count */
    struct slow_steps *slow;      /* if set, is told of each step and outer range */
    uint64_t warmup;
    bool are_named;

    VECTOR(struct pending_step) pending; /* those before `front` have been left */
    size_t front;
    uint32_t front_id; /* ids count up from 1 */

    /* On the host's side. */
    const struct instance *open_range; /* of the step that the host is in, or NULL */
    uint64_t seen_count;
    uint64_t disturbances;              /* the attribution's count, as the last step closed */
    int32_t open_ranges[ACTIVITY_NONE]; /* how many of each activity */

    /* On the sweep's side. */
    bool is_inside_front;
    uint64_t front_start_ns;
    bool has_ended_one;
    bool had_kernels; /* as costs were last taken */
    uint64_t previous_work_count;
    struct held_steps held;

    /* Without named steps. */
    bool whole_run_is_void;
    uint64_t accounted_ns; /* where the whole run was last summed up */
    struct step_finder finder;
    struct found_steps found;

    uint64_t forced_ns; /* the sweep went this far for lack of room, ahead of any watermark */
    bool overflowed;    /* work came afterwards that started before `forced_ns` */
};

void steps_init(struct steps *steps, struct profile *profile, const struct attribution *attribution,
                struct stack_counter *stacks);

/* What happens on the host, in the order of the events. */
void steps_range_opened(struct steps *steps, const struct instance *instance);
void steps_range_closed(struct steps *steps, const struct instance *instance);
void steps_add_overhead(struct steps *steps, uint64_t end_ns, uint64_t duration_ns);
void steps_window_changed(struct steps *steps);

/* Ends a window where the finder says. */
void steps_cut(struct steps *steps, enum step_cut cut, uint64_t time_ns, bool is_unslowed);

/* Counters disturb the GPU's timing now. */
void steps_disturb(struct steps *steps);

/* Tells the step with this id of GPU work that has no time. steps_inline.h takes the rest. */
void steps_add_untimed_work(struct steps *steps, uint32_t id);

/* Nothing more will start before this time. */
void steps_advance(struct steps *steps, uint64_t watermark_ns);

/* Puts the found steps into the profile, if they are good. found_steps_swap takes them out again.
 */
bool steps_show_found(struct steps *steps);

/* Follows the closing of every range, and then an advance to the end of time. */
void steps_finish(struct steps *steps);
void steps_free(struct steps *steps);
