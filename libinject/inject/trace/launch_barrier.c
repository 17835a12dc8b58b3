#include "inject/trace/launch_barrier.h"

#include "base/clock.h"

#define ATTEMPT_NS MILLISECOND_NS
#define PATIENCE_NS SECOND_NS
#define POLL_NS (20 * MICROSECOND_NS)

/* A launch counts as inside before it looks. So whoever shuts the barrier, and then finds none
 * inside, knows that none will begin. */
void launch_barrier_enter(struct launch_barrier *barrier) {
    barrier->inside_count++;
    if (!barrier->is_shut)
        return;

    /* The switch may need a lock that this thread holds. */
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    do {
        barrier->inside_count--;
        clock_sleep_ns(POLL_NS);
        barrier->inside_count++;
    } while (barrier->is_shut && clock_now_ns() < deadline_ns);
}

void launch_barrier_leave(struct launch_barrier *barrier) {
    barrier->inside_count--;
}

static bool try_to_shut(struct launch_barrier *barrier) {
    barrier->is_shut = true;
    uint64_t deadline_ns = clock_now_ns() + ATTEMPT_NS;
    while (barrier->inside_count) {
        if (clock_now_ns() > deadline_ns)
            return false;
        clock_sleep_ns(POLL_NS);
    }
    return true;
}

void launch_barrier_shut(struct launch_barrier *barrier) {
    uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    while (!try_to_shut(barrier) && clock_now_ns() < deadline_ns) {
        launch_barrier_open(barrier);
        clock_sleep_ns(ATTEMPT_NS / 2);
    }
}

void launch_barrier_open(struct launch_barrier *barrier) {
    barrier->is_shut = false;
}
