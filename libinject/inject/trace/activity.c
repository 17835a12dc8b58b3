#include "inject/trace/activity.h"

#include <string.h>

#define FIRST_SPARE_BUFFERS 4 /* to get by on, should memory run out */
/* With this many completed buffers, the worker is woken. */
#define BACKLOG_BUFFERS 16
/* CUPTI zeroes a buffer inside the launch that needs it, which for a whole one takes 50 us. So the
 * first after each flush is used only this far, and each further one twice as far. */
#define FIRST_USABLE_BYTES (8U << 10)
#define STARVING_REQUESTS 64
/* Enough for a starved flush. Freed buffers would stay resident in each thread's malloc arena. */
#define MAX_SPARE_BUFFERS (3 * STARVING_REQUESTS)
#define YIELD_LIMIT_NS SECOND_NS
#define OBTAIN_ATTEMPTS 1000

/* CUPTI's buffer callbacks have no context. It stays set after a fork, where they never run. */
static struct activity *registered;

static struct activity_buffer *buffer_allocate(void) {
    struct activity_buffer *buffer =
        aligned_alloc(_Alignof(struct activity_buffer), sizeof *buffer);
    if (buffer)
        buffer->next = NULL;
    return buffer;
}

static struct activity_buffer *take_spare(struct activity *activity) {
    monitor_lock(&activity->monitor);
    struct activity_buffer *buffer = activity->spare;
    if (buffer) {
        activity->spare = buffer->next;
        activity->spare_count--;
    }
    monitor_unlock(&activity->monitor);
    return buffer;
}

/* Refusing a buffer crashes CUPTI before 12.9, so out of memory this waits for the worker's. */
static struct activity_buffer *buffer_obtain(struct activity *activity) {
    for (int attempt = 0; attempt < OBTAIN_ATTEMPTS; attempt++) {
        struct activity_buffer *buffer = take_spare(activity);
        if (!buffer)
            buffer = buffer_allocate();
        if (buffer)
            return buffer;

        journals_wake(&activity->tracer->journals);
        clock_sleep_ns(MILLISECOND_NS);
    }
    return NULL;
}

/* Returns how much of the buffer CUPTI may use. */
static size_t begin_filling(struct activity *activity, struct activity_buffer *buffer) {
    monitor_lock(&activity->monitor);
    size_t usable_bytes = activity->next_usable_bytes;
    activity->next_usable_bytes = MIN(2 * usable_bytes, sizeof buffer->bytes);

    buffer->requested_ns = clock_now_ns();
    buffer->valid_bytes = usable_bytes;
    buffer->next = activity->filling;
    activity->filling = buffer;

    if (activity->is_flushing) {
        activity->requests_in_flush++;
        if (activity->requests_in_flush == activity->starving_requests)
            activity->is_flush_starved = true;
    }
    monitor_unlock(&activity->monitor);
    return usable_bytes;
}

static void CUPTIAPI on_buffer_requested(uint8_t **bytes, size_t *size, size_t *max_records) {
    int saved_errno = errno;
    *bytes = NULL;
    *size = 0;
    *max_records = 0;

    struct activity_buffer *buffer = buffer_obtain(registered);
    if (buffer) {
        *bytes = buffer->bytes;
        *size = begin_filling(registered, buffer);
    }
    errno = saved_errno;
}

/* Locked. NULL for a buffer that an earlier tool gave to CUPTI. */
static struct activity_buffer *end_filling(struct activity *activity, const uint8_t *bytes,
                                           size_t valid_bytes) {
    for (struct activity_buffer **link = &activity->filling; *link; link = &(*link)->next) {
        struct activity_buffer *buffer = *link;
        if (buffer->bytes != bytes)
            continue;

        *link = buffer->next;
        buffer->valid_bytes = MIN(valid_bytes, sizeof buffer->bytes);
        return buffer;
    }
    return NULL;
}

/* Locked. */
static bool wait_for_room(struct activity *activity) {
    while (activity->completed_count >= activity->max_completed)
        if (!journals_await_worker(&activity->monitor, &activity->stuck_until_ns))
            return false;
    return true;
}

/* Locked. */
static bool has_backlog(const struct activity *activity) {
    return activity->completed_count >= MIN(BACKLOG_BUFFERS, activity->max_completed);
}

static void discard(struct activity *activity, struct activity_buffer *buffer) {
    const struct cupti *cupti = &activity->tracer->cupti;
    CUpti_Activity *record = NULL;
    uint64_t count = 0;
    while (cupti->ActivityGetNextRecord(buffer->bytes, buffer->valid_bytes, &record) ==
           CUPTI_SUCCESS)
        count++;

    activity->lost_records += count;
    activity_recycle(activity, buffer);
}

static void complete(struct activity *activity, const uint8_t *bytes, size_t valid_bytes) {
    /* During the wait the buffer still counts as filling, so activity_collect does not settle its
     * launches. */
    monitor_lock(&activity->monitor);
    bool has_room = wait_for_room(activity);
    struct activity_buffer *buffer = end_filling(activity, bytes, valid_bytes);
    if (!buffer || !has_room) {
        monitor_unlock(&activity->monitor);
        if (buffer)
            discard(activity, buffer);
        return;
    }

    buffer->next = activity->completed;
    activity->completed = buffer;
    activity->completed_count++;

    /* The worker may be waiting for a flush, or be asleep. */
    bool wakes_worker = has_backlog(activity);
    if (wakes_worker)
        monitor_notify(&activity->monitor);
    monitor_unlock(&activity->monitor);
    if (wakes_worker)
        journals_wake(&activity->tracer->journals);
}

static void CUPTIAPI on_buffer_completed(CUcontext context, uint32_t stream, uint8_t *bytes,
                                         size_t size, size_t valid_bytes) {
    int saved_errno = errno;
    complete(registered, bytes, valid_bytes);
    errno = saved_errno;
}

static struct activity_buffer *reverse(struct activity_buffer *list) {
    struct activity_buffer *reversed = NULL;
    while (list) {
        struct activity_buffer *next = list->next;
        list->next = reversed;
        reversed = list;
        list = next;
    }
    return reversed;
}

struct activity_buffer *activity_collect(struct activity *activity, uint64_t *settled_ns) {
    monitor_lock(&activity->monitor);
    *settled_ns = activity->flushed_ns;
    for (const struct activity_buffer *buffer = activity->filling; buffer; buffer = buffer->next)
        *settled_ns = MIN(*settled_ns, buffer->requested_ns);

    struct activity_buffer *completed = activity->completed;
    activity->completed = NULL;
    activity->completed_count = 0;
    monitor_notify(&activity->monitor);
    monitor_unlock(&activity->monitor);

    return reverse(completed);
}

struct activity_buffer *activity_recycle(struct activity *activity,
                                         struct activity_buffer *buffer) {
    struct activity_buffer *next = buffer->next;

    monitor_lock(&activity->monitor);
    bool is_kept = activity->spare_count < MAX_SPARE_BUFFERS;
    if (is_kept) {
        buffer->next = activity->spare;
        activity->spare = buffer;
        activity->spare_count++;
    }
    monitor_unlock(&activity->monitor);

    if (!is_kept)
        free(buffer);
    return next;
}

/* Unlocked, since CUPTI calls back from inside it. */
static bool flush(struct activity *activity, bool forced) {
    const struct cupti *cupti = &activity->tracer->cupti;
    struct error ignored;
    uint32_t flags = forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0;
    int code = CUPTI_CALL(cupti, &ignored, ActivityFlushAll, flags);

    size_t dropped = 0;
    if (!CUPTI_CALL(cupti, &ignored, ActivityGetNumDroppedRecords, NULL, 0, &dropped))
        activity->lost_records += dropped;
    return !code;
}

/* Locked on entry and on return. One flush serves all requests up to now. */
static void serve_flush_requests(struct activity *activity) {
    uint64_t ticket = activity->flushes_requested;
    bool forced = activity->wants_forced;
    activity->is_flushing = true;
    activity->requests_in_flush = 0;
    activity->next_usable_bytes = FIRST_USABLE_BYTES;

    monitor_unlock(&activity->monitor);
    uint64_t began_ns = clock_now_ns();
    bool has_flushed = flush(activity, forced);
    monitor_lock(&activity->monitor);

    activity->flushes_done = ticket;
    activity->is_flushing = false;
    activity->is_flush_starved = false;
    if (has_flushed)
        activity->flushed_ns = began_ns;
    monitor_notify(&activity->monitor);
}

static void flusher_main(void *argument) {
    struct activity *activity = argument;
    tracer_quiet_begin();

    monitor_lock(&activity->monitor);
    for (;;) {
        while (activity->flushes_done == activity->flushes_requested || activity->flush_hold_count)
            monitor_wait_until(&activity->monitor, clock_now_ns() + 3600 * SECOND_NS);
        serve_flush_requests(activity);
    }
}

uint64_t activity_request_flush(struct activity *activity, bool forced) {
    monitor_lock(&activity->monitor);
    activity->flushes_requested++;
    activity->wants_forced = forced;
    uint64_t ticket = activity->flushes_requested;
    monitor_notify(&activity->monitor);
    monitor_unlock(&activity->monitor);
    return ticket;
}

bool activity_await_flush(struct activity *activity, uint64_t ticket, uint64_t deadline_ns) {
    monitor_lock(&activity->monitor);
    while (activity->flushes_done < ticket && !has_backlog(activity) &&
           monitor_wait_until(&activity->monitor, deadline_ns))
        continue;
    bool is_done = activity->flushes_done >= ticket;
    monitor_unlock(&activity->monitor);
    return is_done;
}

void activity_yield_to_flush(struct activity *activity) {
    uint64_t began_ns = clock_now_ns();
    monitor_lock(&activity->monitor);
    while (activity->is_flush_starved &&
           monitor_wait_until(&activity->monitor, began_ns + YIELD_LIMIT_NS))
        continue;

    /* If the flush has not ended, launches were not what held it up; so such waits get rarer. */
    if (atomic_exchange(&activity->is_flush_starved, false))
        activity->starving_requests *= 2;
    monitor_unlock(&activity->monitor);

    tracer_overhead(began_ns, false);
}

void activity_hold_flushes(struct activity *activity, uint64_t deadline_ns) {
    monitor_lock(&activity->monitor);
    activity->flush_hold_count++;
    while (activity->is_flushing && monitor_wait_until(&activity->monitor, deadline_ns))
        continue;
    monitor_unlock(&activity->monitor);
}

void activity_release_flushes(struct activity *activity) {
    monitor_lock(&activity->monitor);
    activity->flush_hold_count--;
    monitor_notify(&activity->monitor);
    monitor_unlock(&activity->monitor);
}

void activity_force_flush(struct activity *activity) {
    CUPTI_CALL(&activity->tracer->cupti, &(struct error){0}, ActivityFlushAll,
               CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

static int start_pool_and_flusher(struct activity *activity, struct error *error) {
    monitor_init(&activity->monitor);
    for (int i = 0; i < FIRST_SPARE_BUFFERS; i++) {
        struct activity_buffer *buffer = buffer_allocate();
        if (!buffer)
            return error_out_of_memory(error);
        activity_recycle(activity, buffer);
    }

    pthread_t thread;
    errno = -thread_start(&thread, "gpuprof-flusher", flusher_main, activity);
    if (errno)
        return error_from_errno(error, "cannot start", "a thread");
    pthread_detach(thread);
    return 0;
}

int activity_start(struct activity *activity, struct tracer *tracer, uint64_t max_bytes,
                   struct error *error) {
    const struct cupti *cupti = &tracer->cupti;
    *activity = (struct activity){
        .tracer = tracer,
        .starving_requests = STARVING_REQUESTS,
        .max_completed = max_bytes ? MAX(max_bytes / ACTIVITY_BUFFER_BYTES, 2) : SIZE_MAX,
        .next_usable_bytes = FIRST_USABLE_BYTES,
        .switch_mutex = PTHREAD_MUTEX_INITIALIZER,
        .wanted = KERNELS_CONCURRENT,
    };
    if (!cupti->ActivityGetNextRecord)
        return cupti_check(cupti, "cuptiActivityGetNextRecord", CUPTI_ERROR_API_NOT_IMPLEMENTED,
                           error);

    int code = start_pool_and_flusher(activity, error);
    if (code)
        return code;

    /* CUPTI is left to zero each buffer, which brings it into the launching thread's cache. */
    registered = activity;
    code = CUPTI_CALL(cupti, error, ActivityRegisterCallbacks, on_buffer_requested,
                      on_buffer_completed);
    if (code)
        return code;

    /* These records tell a green context's SMs, and come as it is made, also outside the window. */
    return CUPTI_CALL(cupti, error, ActivityEnable, CUPTI_ACTIVITY_KIND_CONTEXT);
}

static int switch_kind(const struct activity *activity, CUpti_ActivityKind kind, bool on,
                       struct error *error) {
    const struct cupti *cupti = &activity->tracer->cupti;
    if (on)
        return CUPTI_CALL(cupti, error, ActivityEnable, kind);
    return CUPTI_CALL(cupti, error, ActivityDisable, kind);
}

static bool traces_work(const struct activity *activity) {
    return activity->enabled && !activity->is_resting;
}

/* With switch_mutex held. */
static int update_kernel_tracing(struct activity *activity, struct error *error) {
    static const CUpti_ActivityKind kinds[] = {
        [KERNELS_CONCURRENT] = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        [KERNELS_SERIAL] = CUPTI_ACTIVITY_KIND_KERNEL,
    };
    enum kernel_tracing wanted = traces_work(activity) ? activity->wanted : KERNELS_OFF;
    if (activity->kernels == wanted)
        return 0;

    if (activity->kernels != KERNELS_OFF) {
        int code = switch_kind(activity, kinds[activity->kernels], false, error);
        if (code)
            return code;
        activity->kernels = KERNELS_OFF;
    }

    if (wanted != KERNELS_OFF) {
        int code = switch_kind(activity, kinds[wanted], true, error);
        if (code)
            return code;
        activity->kernels = wanted;
    }
    return 0;
}

/* Goes on after a failure. Returns `code`, or else the first failure. */
static int switch_kinds(const struct activity *activity, const CUpti_ActivityKind *kinds,
                        size_t count, bool on, int code, struct error *error) {
    for (size_t i = 0; i < count; i++) {
        struct error own_error;
        if (switch_kind(activity, kinds[i], on, &own_error) && !code)
            code = error_set(error, EIO, "%s", own_error.message);
    }
    return code;
}

/* Once this kind has been switched on in a process that has a context, CUPTI spends nearly twice as
 * long on each node of a graph, and goes on doing so when it is off again. */
static bool needs_peer_copies(const struct activity *activity) {
    return traces_work(activity) && (!activity->has_rested || activity->tracer->has_peers);
}

/* With switch_mutex held. CUPTI 13.0 leaks device memory for a graph's copies and memsets while
 * only kernels are traced. So kernels are switched on last, and off first. */
static int update_tracing(struct activity *activity, struct error *error) {
    static const CUpti_ActivityKind transfers[] = {CUPTI_ACTIVITY_KIND_MEMCPY,
                                                   CUPTI_ACTIVITY_KIND_MEMSET};
    static const CUpti_ActivityKind peer_copies = CUPTI_ACTIVITY_KIND_MEMCPY2;
    static const CUpti_ActivityKind memory[] = {CUPTI_ACTIVITY_KIND_MEMORY2,
                                                CUPTI_ACTIVITY_KIND_MEMORY_POOL};
    bool has_work = traces_work(activity);
    bool has_peer_copies = needs_peer_copies(activity);

    int code = 0;
    if (!has_work)
        code = update_kernel_tracing(activity, error);
    if (activity->traces_transfers != has_work)
        code = switch_kinds(activity, transfers, ARRAY_SIZE(transfers), has_work, code, error);
    if (activity->traces_peer_copies != has_peer_copies)
        code = switch_kinds(activity, &peer_copies, 1, has_peer_copies, code, error);
    if (activity->traces_memory != activity->enabled)
        code = switch_kinds(activity, memory, ARRAY_SIZE(memory), activity->enabled, code, error);
    if (has_work && !code)
        code = update_kernel_tracing(activity, error);

    activity->traces_transfers = has_work;
    activity->traces_peer_copies = has_peer_copies;
    activity->traces_memory = activity->enabled;
    return code;
}

int activity_set_enabled(struct activity *activity, bool enabled, struct error *error) {
    pthread_mutex_lock(&activity->switch_mutex);
    activity->enabled = enabled;
    int code = update_tracing(activity, error);
    pthread_mutex_unlock(&activity->switch_mutex);
    return code;
}

int activity_set_resting(struct activity *activity, bool is_resting, struct error *error) {
    pthread_mutex_lock(&activity->switch_mutex);
    activity->is_resting = is_resting;
    if (is_resting)
        activity->has_rested = true;
    int code = update_tracing(activity, error);
    pthread_mutex_unlock(&activity->switch_mutex);
    return code;
}

int activity_resume_kernels(struct activity *activity, struct error *error) {
    int code = 0;
    pthread_mutex_lock(&activity->switch_mutex);
    if (activity->wanted == KERNELS_OFF) {
        activity->wanted = KERNELS_SERIAL;
        code = update_kernel_tracing(activity, error);
    }
    pthread_mutex_unlock(&activity->switch_mutex);
    return code;
}

int activity_trace_kernels(struct activity *activity, enum kernel_tracing how,
                           struct error *error) {
    pthread_mutex_lock(&activity->switch_mutex);
    activity->wanted = how;
    int code = update_kernel_tracing(activity, error);
    pthread_mutex_unlock(&activity->switch_mutex);
    return code;
}
