/* Threads that take none of the program's signals, and a lock with a condition. Any thread. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

/* Starts a thread with every signal blocked and the C locale. Returns 0 or a negative errno. */
int thread_start(pthread_t *thread, const char *name, void (*body)(void *), void *argument);

/* glibc has gettid only from 2.30. */
static inline pid_t thread_id(void) {
    return (pid_t)syscall(SYS_gettid);
}

/* Whether the main thread has ended, and every other but the caller, which is not the main one. */
bool thread_is_last(void);

/* Bracket code on a thread of the program's that must not be cancelled halfway. */
static inline int thread_defer_cancel(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void thread_restore_cancel(int state) {
    pthread_setcancelstate(state, NULL);
}

/* Bracket allocations inside an NVTX call, which makes none without gpuprof. A signal handler that
 * found the allocator locked and called exit would never end. Faults still arrive. */
void thread_defer_signals(sigset_t *previous);

static inline void thread_restore_signals(const sigset_t *previous) {
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

struct monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

void monitor_init(struct monitor *monitor);

static inline void monitor_lock(struct monitor *monitor) {
    pthread_mutex_lock(&monitor->mutex);
}

static inline void monitor_unlock(struct monitor *monitor) {
    pthread_mutex_unlock(&monitor->mutex);
}

static inline void monitor_notify(struct monitor *monitor) {
    pthread_cond_broadcast(&monitor->changed);
}

/* Waits, locked, for a notification. False once the monotonic deadline has passed.
 * Not a cancellation point. */
bool monitor_wait_until(struct monitor *monitor, uint64_t deadline_ns);
