/* What the worker learns from the records, by which the program's threads keep to the budget.
 *
 * Tracing delays the host at each launch. That costs the program nothing while the GPU has work
 * queued. But the delays add up until the host next waits for the GPU, and if the GPU runs out of
 * work before that, they *show*, for as long as it idles. */
#pragma once

#include "base/util.h"
#include "core/recording/event.h"

struct tracing_feedback {
    uint64_t settled_ns; /* launches from before this have had all their records */

    /* Means over the recent launches. */
    double queued_ns;       /* how long work waits, from its launch to its start */
    double kernels_awaited; /* the share of the delays in plain launches that showed */
    double graphs_awaited;  /* the share of graph launches for which the GPU was waiting */
};

struct feedback_launch {
    uint64_t id; /* they count up */
    bool is_graph;
    bool follows_wait; /* or anything else that lets the host make up for its delays */
    struct interval called;
    struct interval ran; /* its first work */
};

struct feedback_learner {
    struct tracing_feedback feedback;
    struct feedback_launch previous;
    uint64_t hidden_ns; /* the delays since the last wait that have not shown */
    double mean_delay_ns;
    double mean_shown_ns;
};

/* Until the records tell, tracing is taken to be at its dearest. */
#define FIRST_TRACING_FEEDBACK                                                                     \
    ((struct tracing_feedback){.kernels_awaited = 1, .graphs_awaited = 1})

/* The delay in a plain launch that comes this long after the last one, as on an H200's host. */
uint64_t tracing_delay_ns(uint64_t gap_ns, uint64_t stacks_ns);

void feedback_learner_init(struct feedback_learner *learner);

/* Each thread's launches come in order. */
void feedback_learner_add(struct feedback_learner *learner, const struct feedback_launch *launch);
