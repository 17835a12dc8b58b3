/* The lock, the clock and the variables that every part of the fake uses. They live in the fake
 * libcuda.so.1, which all the others link. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "fake.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t stepped_at_ns = UINT64_MAX;
static _Atomic int64_t clock_step_ns;

void fake_lock(void) {
    pthread_mutex_lock(&mutex);
}

void fake_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

uint64_t fake_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

void fake_sleep_until(uint64_t time_ns) {
    for (uint64_t now_ns = fake_now_ns(); now_ns < time_ns; now_ns = fake_now_ns()) {
        uint64_t left_ns = time_ns - now_ns;
        struct timespec left = {(time_t)(left_ns / SECOND_NS), (long)(left_ns % SECOND_NS)};
        clock_nanosleep(CLOCK_MONOTONIC, 0, &left, NULL);
    }
}

void fake_sleep(uint64_t duration_ns) {
    fake_sleep_until(fake_now_ns() + duration_ns);
}

void fake_step_clock(int64_t step_ns) {
    clock_step_ns = step_ns;
    stepped_at_ns = fake_now_ns();
}

uint64_t fake_stepped(uint64_t time_ns) {
    if (time_ns < stepped_at_ns)
        return time_ns;
    return time_ns + (uint64_t)clock_step_ns;
}

long fake_setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

const char *fake_rule_for(const char *variable, const char *name) {
    const char *rule = getenv(variable);
    size_t length = strlen(name);
    if (!rule || strncmp(rule, name, length) != 0 || rule[length] != ':')
        return NULL;
    return rule + length + 1;
}

void *fake_reserve(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        fake_violation("the fake is out of memory");
    return memory;
}

void fake_violation(const char *what) {
    (void)fprintf(stderr, "fake: violation: %s\n", what);
    abort();
}
