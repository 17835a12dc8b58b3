#include "inject/trace/tracing_feedback.h"

#define LEAST_DELAY_NS 1000
#define MOST_DELAY_NS 15000
#define GAP_PER_DELAY 5

/* Work that starts this soon after its launch has returned found the GPU waiting for it. */
#define AWAITED_START_NS (30 * MICROSECOND_NS)
/* A host that is far ahead stands at a full queue, and makes up for its delays there. */
#define MOST_HIDDEN_NS (10 * MILLISECOND_NS)

/* Of the latest launch in a mean. */
#define GRAPH_WEIGHT 0.125
#define KERNEL_WEIGHT 0.005

/* The more that the host does between launches, the colder are the caches that tracing needs. */
uint64_t tracing_delay_ns(uint64_t gap_ns, uint64_t stacks_ns) {
    return MAX(LEAST_DELAY_NS + stacks_ns, MIN(gap_ns / GAP_PER_DELAY, MOST_DELAY_NS));
}

void feedback_learner_init(struct feedback_learner *learner) {
    *learner = (struct feedback_learner){
        .feedback = FIRST_TRACING_FEEDBACK,
        .mean_delay_ns = LEAST_DELAY_NS,
        .mean_shown_ns = LEAST_DELAY_NS,
    };
}

static void update_mean(double *mean, double weight, double value) {
    *mean += weight * (value - *mean);
}

static void add_plain_launch(struct feedback_learner *learner, const struct feedback_launch *launch,
                             bool was_awaited) {
    const struct feedback_launch *previous = &learner->previous;
    uint64_t gap_ns = 0;
    uint64_t idle_ns = 0;
    if (launch->id == previous->id + 1 && !previous->is_graph) {
        gap_ns = subtract_or_zero(launch->called.start_ns, previous->called.start_ns);
        idle_ns = subtract_or_zero(launch->ran.start_ns, previous->ran.end_ns);
    }

    uint64_t delay_ns = tracing_delay_ns(gap_ns, 0);
    uint64_t earlier_ns = launch->follows_wait ? 0 : learner->hidden_ns;
    uint64_t total_ns = MIN(earlier_ns + delay_ns, MOST_HIDDEN_NS);
    uint64_t shown_ns = was_awaited ? MIN(total_ns, MAX(idle_ns, delay_ns)) : 0;
    learner->hidden_ns = total_ns - shown_ns;

    update_mean(&learner->mean_delay_ns, KERNEL_WEIGHT, (double)delay_ns);
    update_mean(&learner->mean_shown_ns, KERNEL_WEIGHT, (double)shown_ns);
    learner->feedback.kernels_awaited = MIN(learner->mean_shown_ns / learner->mean_delay_ns, 1);
}

void feedback_learner_add(struct feedback_learner *learner, const struct feedback_launch *launch) {
    struct tracing_feedback *feedback = &learner->feedback;
    uint64_t queued_ns = subtract_or_zero(launch->ran.start_ns, launch->called.end_ns);
    bool was_awaited = queued_ns < AWAITED_START_NS;

    if (launch->is_graph) {
        update_mean(&feedback->graphs_awaited, GRAPH_WEIGHT, was_awaited ? 1 : 0);
        update_mean(&feedback->queued_ns, GRAPH_WEIGHT, (double)queued_ns);
        if (launch->follows_wait)
            learner->hidden_ns = 0;
    } else {
        add_plain_launch(learner, launch, was_awaited);
        update_mean(&feedback->queued_ns, KERNEL_WEIGHT, (double)queued_ns);
    }
    learner->previous = *launch;
}
