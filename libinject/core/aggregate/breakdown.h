/* Sweeps over one process's host activity and GPU work in time order, and sums up what each instant
 * was spent on and how full each GPU was. Its owner empties the sums where it likes.
 *
 * The sweep has a clock of its own, which stands still while gpuprof holds the program up and the
 * GPUs are idle. Zero-initialised, with the first two members set, means at the start.
 * One thread at a time. */
#pragma once

#include "core/aggregate/host_spans.h"
#include "core/profile/profile.h"
#include "core/resolve/attribution.h"

#define BREAKDOWN_MAX_EDGES 4000000

/* An instant goes to the first of these that is active. An activity is also a bit's number. */
enum step_activity {
    ACTIVITY_KERNEL,
    ACTIVITY_COPY,
    ACTIVITY_MEMSET,
    ACTIVITY_COMMUNICATION_KERNEL,
    ACTIVITY_OVERHEAD, /* gpuprof holds a thread up */
    ACTIVITY_COMMUNICATION,
    ACTIVITY_CALL,
    ACTIVITY_DATALOADER,
    ACTIVITY_OPERATOR,
    ACTIVITY_NONE
};

/* Where an activity of the host begins (+1) or ends (-1). */
struct host_edge {
    uint64_t time_ns;
    uint32_t activity;
    int32_t change;
};

struct running_work {
    uint64_t end_ns;
    struct kernel_fill fill;
    uint8_t activity;
    uint8_t device; /* an index into the profile's devices */
    bool in_graph;
    bool is_estimated;
};

struct breakdown_device {
    uint32_t work_count;   /* of all that runs now */
    uint32_t kernel_count; /* among that work */

    double rates[USE_RATE_COUNT]; /* how fast each of the sums grows */
    bool has_unsized;             /* USE_UNSIZED grows, in place of USE_FILLED */
    uint64_t settled_ns;          /* up to when the sums are whole, on the sweep's clock */

    uint64_t idle_since_ns;
    uint64_t idle_since_clock_ns;
    bool follows_estimate; /* the work that ended last was not traced */
};

/* The GPUs' use over a stretch of time. */
struct period {
    uint64_t length_ns;
    struct device_use devices[PROFILE_MAX_DEVICES];
};

struct breakdown {
    struct profile *profile;
    const struct attribution *attribution;

    /* Where the sweep is. */
    uint64_t now_ns;
    uint64_t overhead_ns;                /* its clock is `now_ns` less this */
    int32_t counts[ACTIVITY_NONE];       /* how many of each activity are under way */
    unsigned active;                     /* a bit for each activity that is under way */
    VECTOR(struct running_work) running; /* a heap, by end */

    /* What lies ahead of it on the host. */
    VECTOR(struct host_edge) edges;
    size_t next_edge;
    bool unsorted;

    struct breakdown_device devices[PROFILE_MAX_DEVICES];
    struct breakdown_device unused_device; /* how a GPU stands before its first work */
    size_t device_count;
    const struct device_use *other_uses; /* by device: where else its gaps are kept; or NULL */
    struct host_spans spans;
    bool has_kernels;

    /* Since the costs were last taken. */
    unsigned seen;                         /* a bit for each activity that was under way */
    uint64_t state_ns[1 << ACTIVITY_NONE]; /* the time for each value of `active` */

    /* Since the period was last taken. */
    uint64_t period_start_ns; /* on the sweep's clock */
    struct period period;
};

/* Edges come roughly in order. */
void breakdown_add_edge(struct breakdown *breakdown, uint64_t time_ns, enum step_activity activity,
                        int change);

/* Adds both edges. Inline for the usual case, in which they come after all others. */
static inline void breakdown_add_span(struct breakdown *breakdown, uint64_t start_ns,
                                      uint64_t end_ns, enum step_activity activity) {
    size_t count = breakdown->edges.count;
    struct host_edge *edges = breakdown->edges.items;
    if (UNLIKELY(!count || count + 2 > breakdown->edges.capacity ||
                 edges[count - 1].time_ns > start_ns)) {
        breakdown_add_edge(breakdown, start_ns, activity, +1);
        breakdown_add_edge(breakdown, end_ns, activity, -1);
        return;
    }

    edges[count] = (struct host_edge){start_ns, activity, +1};
    edges[count + 1] = (struct host_edge){end_ns, activity, -1};
    breakdown->edges.count += 2;
}

/* Sweeps on to a time before which everything has been added. */
void breakdown_sweep(struct breakdown *breakdown, uint64_t until_ns);

/* Adds work that starts now. */
void breakdown_start_work(struct breakdown *breakdown, const struct running_work *work);

/* Sweeps on to the end of work that runs alone: none is running, and no other starts before its
 * end. Most work does, and this is much quicker for it than the two functions above. */
void breakdown_pass_lone_work(struct breakdown *breakdown, uint64_t start_ns,
                              const struct running_work *work);

/* When the next piece of running work ends, or UINT64_MAX. */
static inline uint64_t breakdown_next_end_ns(const struct breakdown *breakdown) {
    return breakdown->running.count ? breakdown->running.items->end_ns : UINT64_MAX;
}

/* How many of the host's edges and spans are being kept. */
static inline size_t breakdown_count_ahead(const struct breakdown *breakdown) {
    return breakdown->edges.count - breakdown->next_edge + breakdown->spans.spans.count;
}

/* Writes the costs since the last call, and returns the time that overhead took besides. */
uint64_t breakdown_take_costs(struct breakdown *breakdown, uint64_t *costs_ns);

/* Adds the GPUs' use since the last of these two calls to a period. */
void breakdown_take_period(struct breakdown *breakdown, struct period *period);

/* Drops that use instead. A gap that is under way counts from now. */
void breakdown_drop_period(struct breakdown *breakdown);

/* Lets go of what the sweep has passed. */
void breakdown_tidy(struct breakdown *breakdown);

void breakdown_free(struct breakdown *breakdown);
