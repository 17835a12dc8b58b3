/* The fake CUPTI's activity buffers. As in the real one, a record takes its place in a buffer at
 * launch, and a plain flush withholds a buffer until all of its work has finished.
 *
 * Nothing says what a withheld buffer holds. Here its records have no times until it is delivered,
 * unless FAKE_WITHHELD says otherwise.
 *
 * The fake's lock guards the buffers, and is held while one is requested or delivered. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cupti.h"

#define RECORD_BYTES 256
#define LANES 2 /* streams fill different buffers, so records arrive out of order */
#define MAX_FULL_BUFFERS 4096
#define NEVER UINT64_MAX

/* Every record takes one of these in a buffer. */
struct slot {
    union {
        cupti_kernel_record kernel; /* copies and memsets have their times in the same place */
        uint8_t bytes[RECORD_BYTES - 4 * sizeof(uint64_t)];
    } record;
    uint64_t end_ns; /* a record that is delivered before this time has no times */

    /* What the record gets as it is finished. */
    CUpti_ActivityKind kind;
    uint64_t recorded_start_ns;
    uint64_t recorded_end_ns;
};
_Static_assert(sizeof(struct slot) == RECORD_BYTES, "a kernel's record has outgrown its slot");

/* A buffer that the subscriber has handed over. */
struct buffer {
    struct slot *slots;
    size_t size_bytes;
    size_t count;
    uint64_t finished_ns;
};

static atomic_bool enabled_kinds[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;

static struct buffer filling[LANES];
static struct buffer full[MAX_FULL_BUFFERS];
static size_t full_count;

static bool shows_finished;   /* a flush gives finished work its times in a withheld buffer too */
static bool hides_unfinished; /* a record has no kind until then */
static long drop_every;
static long void_every;
static atomic_long record_count;
static atomic_size_t dropped_count;

/* A thread gets no more records once tracing was switched on while it stood at a full queue. */
static _Thread_local bool was_tracing_as_call_began;
static _Thread_local bool has_met_switch;

static bool has_start_and_end(CUpti_ActivityKind kind) {
    return kind != CUPTI_ACTIVITY_KIND_MEMORY2 && kind != CUPTI_ACTIVITY_KIND_MEMORY_POOL &&
           kind != CUPTI_ACTIVITY_KIND_CONTEXT;
}

static void hold_times_back(struct slot *slot) {
    cupti_kernel_record *record = &slot->record.kernel;
    if (!has_start_and_end(slot->kind))
        return;

    slot->recorded_start_ns = record->start;
    slot->recorded_end_ns = record->end;
    record->start = 0;
    record->end = 0;
    if (hides_unfinished)
        record->kind = CUPTI_ACTIVITY_KIND_INVALID;
}

static void finish_record(struct slot *slot, uint64_t now_ns) {
    cupti_kernel_record *record = &slot->record.kernel;
    if (!has_start_and_end(slot->kind))
        return;

    record->kind = slot->kind;
    if (slot->end_ns <= now_ns) {
        record->start = fake_stepped(slot->recorded_start_ns);
        record->end = fake_stepped(slot->recorded_end_ns);
    }
}

static void withhold(struct buffer *buffer, uint64_t now_ns) {
    for (size_t i = 0; shows_finished && i < buffer->count; i++)
        if (buffer->slots[i].end_ns <= now_ns)
            finish_record(&buffer->slots[i], now_ns);
}

static bool try_to_deliver(struct buffer *buffer, bool is_forced) {
    uint64_t now_ns = fake_now_ns();
    if (!buffer->slots)
        return false;
    if (!is_forced && buffer->finished_ns > now_ns) {
        withhold(buffer, now_ns);
        return false;
    }

    for (size_t i = 0; i < buffer->count; i++)
        finish_record(&buffer->slots[i], now_ns);
    complete_buffer(NULL, 0, (uint8_t *)buffer->slots, buffer->size_bytes,
                    buffer->count * RECORD_BYTES);
    *buffer = (struct buffer){0};
    return true;
}

static void deliver_full_buffers(bool is_forced) {
    size_t kept = 0;
    for (size_t i = 0; i < full_count; i++)
        if (!try_to_deliver(&full[i], is_forced))
            full[kept++] = full[i];
    full_count = kept;
}

static void make_room(struct buffer *buffer) {
    if (buffer->slots && buffer->count == buffer->size_bytes / RECORD_BYTES) {
        if (full_count == MAX_FULL_BUFFERS)
            fake_violation("the test queued more work than the fake holds");
        full[full_count++] = *buffer;
        *buffer = (struct buffer){0};
        deliver_full_buffers(false);
    }
    if (buffer->slots)
        return;

    uint8_t *bytes = NULL;
    size_t max_records;
    request_buffer(&bytes, &buffer->size_bytes, &max_records);
    if (!bytes)
        fake_violation("a buffer was refused");
    buffer->slots = (struct slot *)bytes;
}

static struct buffer *buffer_of(int stream_id) {
    return &filling[stream_id % LANES];
}

static bool is_every_nth(long serial, long n) {
    return n && serial % n == 0;
}

/* The place of a new record, or NULL if there is to be none. */
static struct slot *take_slot(struct buffer *buffer, CUpti_ActivityKind kind, uint64_t end_ns) {
    if (!enabled_kinds[kind] || !request_buffer || getenv("FAKE_NO_RECORDS"))
        return NULL;

    long serial = atomic_fetch_add(&record_count, 1) + 1;
    if (is_every_nth(serial, drop_every)) {
        dropped_count++;
        return NULL;
    }

    make_room(buffer);
    struct slot *slot = &buffer->slots[buffer->count++];
    slot->end_ns = is_every_nth(serial, void_every) ? NEVER : end_ns;
    slot->kind = kind;

    /* The real one zeroes the whole buffer. This much ends it for a reader. */
    if (buffer->count < buffer->size_bytes / RECORD_BYTES)
        slot[1].record.kernel.kind = CUPTI_ACTIVITY_KIND_INVALID;
    return slot;
}

static void add_record(CUpti_ActivityKind kind, const struct fake_work *work) {
    struct buffer *buffer = buffer_of(work->stream_id);
    struct slot *slot = take_slot(buffer, kind, work->end_ns);
    if (!slot)
        return;

    fake_write_record(&slot->record, kind, work);
    hold_times_back(slot);
    buffer->finished_ns = MAX(buffer->finished_ns, work->end_ns + work->kernel.overrun_ns);
}

/* An untraced launch of a graph still writes its end times to where those of the last traced
 * launch go, so that launch gets them unless it has been flushed. */
static void spoil_last_traced(const struct fake_work *node) {
    struct buffer *buffer = buffer_of(node->stream_id);
    for (size_t i = buffer->count; i > 0; i--) {
        struct slot *slot = &buffer->slots[i - 1];
        if (slot->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
            slot->record.kernel.graphNodeId == node->node_id) {
            slot->recorded_end_ns = node->end_ns;
            return;
        }
    }
}

static enum kernel_tracing kernel_tracing(void) {
    if (enabled_kinds[CUPTI_ACTIVITY_KIND_KERNEL])
        return TRACING_SERIAL;
    if (enabled_kinds[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL])
        return TRACING_CONCURRENT;
    return TRACING_OFF;
}

static CUpti_ActivityKind record_kind_of(const struct fake_work *work) {
    static const CUpti_ActivityKind kinds[] = {
        [FAKE_KERNEL] = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        [FAKE_COPY] = CUPTI_ACTIVITY_KIND_MEMCPY,
        [FAKE_MEMSET] = CUPTI_ACTIVITY_KIND_MEMSET,
        [FAKE_ALLOCATE] = CUPTI_ACTIVITY_KIND_MEMORY2,
        [FAKE_FREE] = CUPTI_ACTIVITY_KIND_MEMORY2,
        [FAKE_TRIM] = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
    };
    if (work->kind == FAKE_KERNEL && kernel_tracing() == TRACING_SERIAL)
        return CUPTI_ACTIVITY_KIND_KERNEL;
    if (work->to_peer)
        return CUPTI_ACTIVITY_KIND_MEMCPY2;
    return kinds[work->kind];
}

/* Under user replay CUPTI launches a kernel of its own, which has the program's correlation id. */
static void add_record_of_own_kernel(CUpti_ActivityKind kind, uint32_t correlation) {
    struct fake_work work = {
        .kind = FAKE_KERNEL,
        .config = {.grid = {1, 1, 1}, .block = {1, 1, 1}},
        .kernel.name = "WaitNs",
        .correlation = correlation,
    };
    add_record(kind, &work);
}

static void add_records(struct fake_work work, CUpti_ProfilerReplayMode replay) {
    CUpti_ActivityKind kind = record_kind_of(&work);
    if (work.kind == FAKE_KERNEL && work.node_id && !enabled_kinds[kind])
        spoil_last_traced(&work);

    /* The record of a replayed kernel never finishes, and holds its buffer back. */
    if (replay == CUPTI_KernelReplay)
        work.end_ns = NEVER;
    add_record(kind, &work);

    if (replay == CUPTI_UserReplay)
        add_record_of_own_kernel(kind, work.correlation);
}

void fake_trace_begin_call(void) {
    was_tracing_as_call_began = kernel_tracing() != TRACING_OFF;
}

void fake_trace_work(struct fake_work *work) {
    if (work->kernel.finds_queue_full && !was_tracing_as_call_began &&
        kernel_tracing() != TRACING_OFF)
        has_met_switch = true;
    if (has_met_switch)
        return;
    if (work->kernel.is_unseen || (work->follows_condition && fake_version() == CUPTI_12_6))
        return;

    fake_lock();
    CUpti_ProfilerReplayMode replay = fake_range_profiler_sees(work, kernel_tracing());
    if (replay == CUPTI_KernelReplay && work->kernel.waits)
        fake_violation("a kernel was replayed that waits for a later one");
    add_records(*work, replay);
    fake_unlock();

    if (replay == CUPTI_KernelReplay)
        fake_sleep_until(work->end_ns + fake_setting_ns("FAKE_REPLAY_MS", 1));
}

void fake_trace_green_context(unsigned sm_count) {
    fake_lock();
    struct slot *slot = take_slot(buffer_of(0), CUPTI_ACTIVITY_KIND_CONTEXT, 0);
    if (slot)
        fake_write_green_context_record(&slot->record, sm_count);
    fake_unlock();
}

void fake_stop_tracing(void) {
    for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
        enabled_kinds[kind] = false;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    ENTER(0);
    const char *withheld = getenv("FAKE_WITHHELD");
    fake_lock();
    hides_unfinished = withheld && strcmp(withheld, "hidden") == 0;
    shows_finished = hides_unfinished || (withheld && strcmp(withheld, "timed") == 0);
    drop_every = fake_setting("FAKE_DROP", 0);
    void_every = fake_setting("FAKE_VOID", 0);
    request_buffer = request;
    complete_buffer = complete;
    fake_unlock();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    ENTER(kind);
    if (fake_samples_pcs())
        return CUPTI_ERROR_NOT_COMPATIBLE;

    enum kernel_tracing tracing = kernel_tracing();
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL && tracing == TRACING_CONCURRENT)
        return CUPTI_ERROR_NOT_COMPATIBLE;
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && tracing == TRACING_SERIAL)
        return CUPTI_ERROR_NOT_COMPATIBLE;

    enabled_kinds[kind] = true;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    ENTER(kind);
    enabled_kinds[kind] = false;
    return CUPTI_SUCCESS;
}

/* As among many launching threads, a flush gets its turn only once they pause. */
static void starve_flush(long max_records) {
    long first = record_count;
    long seen;
    do {
        seen = record_count;
        if (seen - first > max_records)
            fake_violation("records piled up behind a flush");
        fake_sleep(50 * MILLISECOND_NS);
    } while (seen != record_count);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    ENTER(flags);
    if (getenv("FAKE_FLUSH_STARVES"))
        starve_flush(fake_setting("FAKE_FLUSH_STARVES", 0));
    fake_sleep(fake_setting_ns("FAKE_FLUSH_MS", 0));

    bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    fake_lock();
    deliver_full_buffers(is_forced);
    for (int lane = 0; lane < LANES; lane++)
        try_to_deliver(&filling[lane], is_forced);
    fake_unlock();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + RECORD_BYTES : buffer;
    if (next >= buffer + size)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    if (((CUpti_Activity *)next)->kind == CUPTI_ACTIVITY_KIND_INVALID)
        return CUPTI_ERROR_INVALID_KIND;

    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    *dropped = atomic_exchange(&dropped_count, 0);
    return CUPTI_SUCCESS;
}
