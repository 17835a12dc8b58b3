/* Clocks, in nanoseconds. Any thread. */
#pragma once

#include <time.h>

#include "base/util.h"

static inline uint64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

/* The monotonic clock. Every time in an event is on it. */
static inline uint64_t clock_now_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(uint64_t time_ns) {
    return (struct timespec){(time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS)};
}

/* What to subtract from the system clock, which is CUPTI's, to get the monotonic one. */
uint64_t clock_system_offset_ns(void);

void clock_sleep_ns(uint64_t duration_ns);
