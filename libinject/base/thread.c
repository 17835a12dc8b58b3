#include "base/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

struct thread_entry {
    const char *name;
    void (*body)(void *);
    void *argument;
};

static void *thread_main(void *allocated) {
    struct thread_entry entry = *(struct thread_entry *)allocated;
    free(allocated);
    pthread_setname_np(pthread_self(), entry.name);
    text_use_c_locale();
    entry.body(entry.argument);
    return NULL;
}

int thread_start(pthread_t *thread, const char *name, void (*body)(void *), void *argument) {
    struct thread_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return -ENOMEM;
    *entry = (struct thread_entry){name, body, argument};
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(thread, NULL, thread_main, entry);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code)
        free(entry);
    return -code;
}

void monitor_init(struct monitor *monitor) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&monitor->mutex, NULL);
}

bool monitor_wait_until(struct monitor *monitor, uint64_t deadline_ns) {
    struct timespec deadline = clock_timespec(deadline_ns);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int code = pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &deadline);
    pthread_setcancelstate(cancel_state, NULL);
    return code != ETIMEDOUT;
}
