/* Keeps the launches outside a window clear of the moment at which tracing is switched. A launch
 * that meets the switch can cost its thread all later records, and a thread that keeps the GPU's
 * queue full is nearly always inside one. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct launch_barrier {
    atomic_uint inside_count;
    atomic_bool is_shut;
};

/* Around a launch, on the program's threads. */
void launch_barrier_enter(struct launch_barrier *barrier);
void launch_barrier_leave(struct launch_barrier *barrier);

/* Shuts it once no launch is inside, or else after a second. Meanwhile other launches wait for up
 * to 1 ms at a time. One thread at a time. */
void launch_barrier_shut(struct launch_barrier *barrier);
void launch_barrier_open(struct launch_barrier *barrier);
