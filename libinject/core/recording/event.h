/* The events that the tracer and the counters produce, recordings store, and analysis consumes.
 *
 * The order of the events is part of its meaning: a definition precedes its uses, host events are
 * in an order consistent with what each thread could have observed, and a launch precedes its GPU
 * work. Numbers in these enums are stored in recordings: append, never renumber.
 * docs/formats.md describes the encoding. */
#pragma once

#include "core/recording/event_excerpts.h"
#include "core/recording/event_hang.h"
#include "core/recording/event_host.h"
#include "core/recording/event_stalls.h"
#include "core/recording/event_work.h"

/* CUPTI interpolates GPU time, and may be off the host's clock by this much without being wrong. */
#define CLOCK_TOLERANCE_NS (50 * MILLISECOND_NS)

struct interval {
    uint64_t start_ns;
    uint64_t end_ns;
};

enum event_type {
    EVENT_INFO = 1,
    EVENT_STRING,
    EVENT_THREAD,
    EVENT_THREAD_RESET,
    EVENT_NAME,
    EVENT_DEVICE,
    EVENT_STREAM,
    EVENT_LAUNCH_CONFIG,
    EVENT_METRIC_SET,
    EVENT_PUSH,
    EVENT_POP,
    EVENT_START,
    EVENT_END,
    EVENT_MARK,
    EVENT_CALL,
    EVENT_KERNEL,
    EVENT_COPY,
    EVENT_MEMSET,
    EVENT_MEMORY,
    EVENT_COUNTERS,
    EVENT_PM_SAMPLE,
    EVENT_OVERHEAD,
    EVENT_CLOCKS,
    EVENT_WINDOW,
    EVENT_WATERMARK,
    EVENT_LOSS,
    EVENT_WARNING,
    EVENT_SNAPSHOT,
    EVENT_FINISH,
    EVENT_AGGREGATES_ONLY, /* events stop here, and snapshots carry on */
    EVENT_ALLOCATOR,
    EVENT_LAUNCH_CONTEXT,
    EVENT_TRACING,
    EVENT_FRAME,
    EVENT_STACK_SAMPLE,
    EVENT_OPTIMIZER_STEP,
    EVENT_GRAPH_NODE,
    EVENT_PC_SAMPLES,
    EVENT_PC_TOTALS,
    EVENT_SUSPECT,
    EVENT_HANG,
    EVENT_COLLECTIVE,
    EVENT_COMMUNICATOR,
    EVENT_MODEL_WORK,
    EVENT_MODEL,
    EVENT_TRIMMED,
    EVENT_SLOW_STEP,
    EVENT_CALL_SO_FAR, /* a call that has not returned, up to the watermark that follows */
    EVENT_TYPE_COUNT
};

/* To keep to the setting `overhead`, tracing stops, or begins again. It is on at first. */
struct event_tracing {
    uint32_t is_on;
};

/* gpuprof held event.thread up for duration_ns. If `disturbs`, it also changed how the GPU ran,
 * and every range that is open has void times. */
struct event_overhead {
    uint64_t duration_ns;
    uint32_t disturbs;
};

struct event_clocks {
    uint32_t device;
    uint32_t sm_mhz;
    uint32_t memory_mhz;
    uint64_t throttle_reasons; /* NVML's bits */
};

/* Launches below `launch` will get no more events, and no later work or sample starts before
 * event.time_ns. */
struct event_watermark {
    uint64_t launch;
};

enum loss_kind {
    LOSS_GPU_RECORDS,
    LOSS_HOST_EVENTS,
    LOSS_SAMPLE_BURSTS,
    LOSS_TRACING,
    LOSS_IMPOSSIBLE_TIMES,  /* work whose times contradict what the host saw, or its stream */
    LOSS_IMPOSSIBLE_VALUES, /* samples and replays with a share outside 0 to 100% */
    LOSS_DEVICE_LAUNCHES,   /* the program's kernels can launch others, which are not seen */
    LOSS_KIND_COUNT
};

struct event_loss {
    uint32_t kind;
    uint64_t count;
};

struct event {
    enum event_type type;
    uint32_t thread;  /* host events: counts up from 1 */
    uint64_t time_ns; /* the start, on the host's monotonic clock */
    union {
        struct event_info info;
        struct event_string string;
        struct event_thread thread_info;
        struct event_name name;
        struct event_device device;
        struct event_stream stream;
        struct event_launch_config config;
        struct event_metric_set metric_set;
        struct event_range range;
        struct event_call call;
        struct event_work work;
        struct event_memory memory;
        struct event_allocator allocator;
        struct event_values values;
        struct event_overhead overhead;
        struct event_clocks clocks;
        struct event_launch_context launch_context;
        struct event_graph_node graph_node;
        struct event_tracing tracing;
        struct event_frame frame;
        struct event_stack_sample stack_sample;
        struct event_optimizer_step optimizer_step;
        struct event_pc_samples pc_samples;
        struct event_pc_totals pc_totals;
        struct event_suspect suspect;
        struct event_hang hang;
        struct event_collective collective;
        struct event_communicator communicator;
        struct event_model_work model_work;
        struct event_model model;
        struct event_trimmed trimmed;
        struct event_slow_step slow_step;
        uint32_t window_open; /* EVENT_WINDOW: recording resumed (1) or paused (0) */
        struct event_watermark watermark;
        uint64_t snapshot_offset; /* EVENT_FINISH: of the block with the last snapshot, or 0 */
        struct event_loss loss;
        struct event_bytes bytes; /* EVENT_WARNING's text, EVENT_SNAPSHOT's profile */
    };
};

/* Starts an event without clearing the union, which is far larger than the frequent events. */
static inline void event_begin(struct event *event, enum event_type type, uint32_t thread,
                               uint64_t time_ns) {
    event->type = type;
    event->thread = thread;
    event->time_ns = time_ns;
}

/* Whether a thread did this at a known time. A thread's definition has none, but a trace's first
 * range can open at 0. */
static inline bool event_has_host_time(const struct event *event) {
    return event->thread && (LIKELY(event->time_ns) || event->type == EVENT_PUSH);
}

/* The launch that a record of the GPU belongs to. 0 if it was not seen, and for other events. */
static inline uint64_t event_launch_of_record(const struct event *event) {
    switch (event->type) {
    case EVENT_KERNEL:
    case EVENT_COPY:
    case EVENT_MEMSET:
        return event->work.launch;
    case EVENT_MEMORY:
        return event->memory.launch;
    case EVENT_COUNTERS:
        return event->values.launch;
    case EVENT_COLLECTIVE:
        return event->collective.launch;
    default:
        return 0;
    }
}

/* When work ran, by its event's time and its record. Empty if it was not timed. */
static inline struct interval event_work_interval(uint64_t start_ns,
                                                  const struct event_work *work) {
    uint64_t end_ns = start_ns + work->duration_ns;
    if (UNLIKELY(end_ns <= start_ns))
        return (struct interval){0};
    return (struct interval){start_ns, end_ns};
}

/* Whether a pop, an end or a thread's reset can close the range that a push or a start opened. */
static inline bool event_closes(const struct event *closing, const struct event *opening) {
    if (closing->type == EVENT_END)
        return opening->type == EVENT_START && opening->range.id == closing->range.id;
    if (opening->type != EVENT_PUSH || opening->thread != closing->thread)
        return false;
    return closing->type == EVENT_THREAD_RESET || opening->range.domain == closing->range.domain;
}

static inline struct event_bytes event_text(const char *text) {
    return (struct event_bytes){text, __builtin_strlen(text)};
}

/* Where events go. Returns 0, or a negative errno that stops their source. */
struct event_sink {
    int (*accept)(void *context, const struct event *event);
    void *context;
};
