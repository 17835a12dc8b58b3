#include "inject/window.h"

#include "inject/trace/tracing_switch.h"

/* Tracing is switched off this long after the window closes, even if a kernel in it still runs. */
#define LINGER_NS (10 * SECOND_NS)
#define FLUSH_WAIT_NS SECOND_NS

/* Locked. Also sets the timer that closes it. */
static void set_open(struct window *window, bool open) {
    window->open = open;
    window->closes_at_ns = 0;
    if (open && window->duration_ns)
        window->closes_at_ns = clock_now_ns() + window->duration_ns;
}

void window_init(struct window *window, struct tracer *tracer, const struct settings *settings,
                 uint64_t started_ns) {
    *window = (struct window){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .tracer = tracer,
        .duration_ns = settings_number(settings, SETTING_DURATION),
    };
    if (settings_number(settings, SETTING_CAPTURE) != CAPTURE_ALL)
        return; /* it waits to be told */

    uint64_t opens_at_ns = started_ns + settings_number(settings, SETTING_DELAY);
    if (opens_at_ns > clock_now_ns()) {
        window->opens_at_ns = opens_at_ns;
        return;
    }

    set_open(window, true);
    window->in_effect = true;
    window->ever_opened = true;
}

/* Locked, on a quiet thread. */
static void update_hold(struct window *window) {
    struct tracing_switch *tracing = window->activity ? window->tracer->tracing_switch : NULL;
    bool holds = window->is_users || window->held;
    if (!tracing || window->holds_tracing == holds)
        return;

    window->holds_tracing = holds;
    if (holds)
        tracing_switch_hold(tracing);
    else
        tracing_switch_release(tracing);
}

int window_attach(struct window *window, struct activity *activity, bool rehearses,
                  struct error *error) {
    pthread_mutex_lock(&window->mutex);
    bool traces = window->in_effect || rehearses;
    int code = activity_set_enabled(activity, traces, error);
    if (code) {
        activity_set_enabled(activity, false, &(struct error){0});
    } else {
        window->activity = activity;
        window->is_tracing = traces;
        window->is_rehearsing = traces && !window->in_effect;
        update_hold(window);
        window->tracer->recording = window->in_effect;
    }
    pthread_mutex_unlock(&window->mutex);
    return code;
}

/* Locked. */
static void switch_tracing(struct window *window, bool on) {
    struct error error;
    const struct tracer_observer *observer = &window->tracer->observer;

    /* CUPTI refuses to switch tracing on while PC sampling is enabled. */
    if (observer->pause_pc_sampling)
        observer->pause_pc_sampling(observer->context, true);

    window->is_tracing = on;
    launch_barrier_shut(&window->tracer->barrier);
    int code = activity_set_enabled(window->activity, on, &error);
    launch_barrier_open(&window->tracer->barrier);
    if (code)
        tracer_warn("tracing could not be switched %s: %s", on ? "on" : "off", error.message);

    if (observer->pause_pc_sampling)
        observer->pause_pc_sampling(observer->context, false);
}

/* Locked. Tracing starts before launches are recorded and stops after, so each has its record. */
static bool window_apply(struct window *window) {
    tracer_quiet_begin();
    update_hold(window);
    tracer_quiet_end();

    bool open = window->open || window->held;
    if (window->in_effect == open)
        return false;

    window->in_effect = open;
    window->ever_opened = true;
    window->is_rehearsing = false;

    tracer_quiet_begin();
    if (open) {
        if (window->activity && !window->is_tracing)
            switch_tracing(window, true);
        tracer_window(true);
        stacks_expect_launches();
        window->tracer->recording = window->activity != NULL;
    } else {
        window->tracer->recording = false;
        tracer_window(false);
        window->closed_ns = clock_now_ns();
    }
    tracer_quiet_end();
    return true;
}

bool window_set(struct window *window, bool open) {
    pthread_mutex_lock(&window->mutex);
    window->opens_at_ns = 0;
    window->is_users = true;
    if (window->open != open)
        set_open(window, open);
    bool has_changed = window_apply(window);
    pthread_mutex_unlock(&window->mutex);
    return has_changed;
}

void window_hold_open(struct window *window, bool hold) {
    pthread_mutex_lock(&window->mutex);
    window->held = hold;
    window_apply(window);
    pthread_mutex_unlock(&window->mutex);
}

bool window_has_ever_opened(struct window *window) {
    pthread_mutex_lock(&window->mutex);
    bool ever_opened = window->ever_opened;
    pthread_mutex_unlock(&window->mutex);
    return ever_opened;
}

uint64_t window_tick(struct window *window) {
    for (;;) {
        pthread_mutex_lock(&window->mutex);
        bool open = window->open;
        uint64_t due_ns = open ? window->closes_at_ns : window->opens_at_ns;
        pthread_mutex_unlock(&window->mutex);

        if (!due_ns)
            return UINT64_MAX;
        if (due_ns > clock_now_ns() || !window_can_change(window))
            return due_ns;
        window_set(window, !open);
    }
}

/* Locked. A launch that meets the switch can leave a record that never finishes, and that would
 * hold back its buffer in the next window. A forced flush clears what CUPTI still has. */
static void discard_leftovers(struct window *window) {
    uint64_t ticket = activity_request_flush(window->activity, true);
    activity_await_flush(window->activity, ticket, clock_now_ns() + FLUSH_WAIT_NS);
}

/* The last traced launch of a graph gets the end times of its later, untraced launches, unless its
 * records have been flushed by then. That is why tracing lingers. */
void window_end_tracing(struct window *window, uint64_t round_ns, bool has_all_records) {
    pthread_mutex_lock(&window->mutex);
    if (window->tracer->unrecorded_kernel_count >= UNRECORDED_KERNELS_COUNTED)
        window->is_rehearsing = false;

    bool lingers = window->is_tracing && !window->in_effect && !window->is_rehearsing;
    bool is_whole = has_all_records && round_ns > window->closed_ns;
    bool is_overdue = round_ns > window->closed_ns + LINGER_NS;

    if (lingers && (is_whole || is_overdue))
        switch_tracing(window, false);
    if (lingers && is_whole)
        discard_leftovers(window);
    pthread_mutex_unlock(&window->mutex);
}
