/* The share of tracing's delays that shows, against what they add to a simulated loop. */
#include "inject/trace/tracing_feedback.h"
#include "unit.h"

#define STEP_COUNT 100
#define LAUNCH_COUNT 120 /* a step */
#define GAP_NS (60 * MICROSECOND_NS)
#define CALL_NS (5 * MICROSECOND_NS)

/* A step has a few long kernels among short ones, and may end with a wait and a pause. */
struct loop {
    uint64_t long_ns;
    bool waits;
};

/* Returns the time that the loop takes. */
static uint64_t run_loop(struct loop loop, uint64_t delay_ns, struct feedback_learner *learner) {
    feedback_learner_init(learner);
    uint64_t host_ns = SECOND_NS;
    uint64_t gpu_ns = 0;

    for (uint64_t i = 0; i < STEP_COUNT * LAUNCH_COUNT; i++) {
        bool follows_wait = loop.waits && i % LAUNCH_COUNT == 0;
        if (follows_wait)
            host_ns = MAX(host_ns, gpu_ns) + 20 * MILLISECOND_NS;
        host_ns += GAP_NS + delay_ns;

        uint64_t start_ns = MAX(gpu_ns, host_ns + CALL_NS);
        gpu_ns = start_ns + (i % 12 == 2 ? loop.long_ns : 2 * MICROSECOND_NS);
        struct feedback_launch launch = {
            .id = i + 1,
            .follows_wait = follows_wait,
            .called = {host_ns, host_ns + CALL_NS},
            .ran = {start_ns, gpu_ns},
        };
        feedback_learner_add(learner, &launch);
    }
    return gpu_ns;
}

static void the_share_that_shows_is_what_the_delays_add(void **state) {
    const uint64_t delay_ns = tracing_delay_ns(GAP_NS + GAP_NS / 4, 0);
    for (uint64_t long_us = 100; long_us <= 2000; long_us += 20) {
        for (int waits = 0; waits < 2; waits++) {
            struct loop loop = {long_us * MICROSECOND_NS, waits};
            struct feedback_learner learner;
            uint64_t untraced_ns = run_loop(loop, 0, &learner);
            uint64_t added_ns = run_loop(loop, delay_ns, &learner) - untraced_ns;

            double share = (double)added_ns / (double)(delay_ns * STEP_COUNT * LAUNCH_COUNT);
            assert_float_equal(learner.feedback.kernels_awaited, share, 0.1);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_share_that_shows_is_what_the_delays_add),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
