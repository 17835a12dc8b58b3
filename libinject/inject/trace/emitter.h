/* Sends events to the sink. It numbers strings, launch configurations, streams and devices, and
 * sends each definition before its first use. Worker only. */
#pragma once

#include "base/string_table.h"
#include "core/names/step_name.h"
#include "cuda/nvml.h"
#include "inject/trace/range_name.h"
#include "inject/trace/stream_ids.h"
#include "inject/trace/tracer.h"

#define EMITTER_MAX_RANGE_NAMES 100000
#define EMITTER_MAX_RANGE_NAME_BYTES (16U << 20)
#define EMITTER_MAX_CONFIGS 100000
#define EMITTER_MAX_THREAD_NAMES 4096

struct emitter {
    const struct tracer *tracer;
    struct event_sink sink;
    uint64_t event_count;
    bool failed; /* memory ran out, or the sink refused an event; nothing more is sent */

    struct string_table strings;
    struct map symbols;   /* string ids, by symbol id */
    struct map addresses; /* string ids, by the address at which CUPTI keeps the text */
    struct map configs;   /* ids, by hash */
    struct map devices;   /* struct known_device, by id */
    uint32_t frame_count; /* that have been sent */
    struct stream_ids streams;
    struct nvml nvml;
    size_t thread_name_count;

    size_t range_name_count;
    size_t range_name_bytes;
    const struct step_name *step; /* may be NULL */
    uint32_t late_step_name;      /* the string that numbered steps share once names get scarce */
    bool reported_name_limit;
    bool reported_config_limit;
};

void emitter_init(struct emitter *emitter, const struct tracer *tracer, struct event_sink sink);

static inline void emitter_send(struct emitter *emitter, const struct event *event) {
    emitter->event_count++;
    if (!emitter->failed && emitter->sink.accept(emitter->sink.context, event))
        emitter->failed = true;
}

/* Takes the outcome of an allocation, and returns it. After a failure the events would be wrong. */
static inline bool emitter_check(struct emitter *emitter, bool succeeded) {
    if (!succeeded)
        emitter->failed = true;
    return succeeded;
}

/* The functions that return an id return 0 after a failure. */

uint32_t emitter_string(struct emitter *emitter, const char *text);
uint32_t emitter_symbol(struct emitter *emitter, uint32_t symbol_id);

/* For text that usually comes from the same address. It may be NULL. */
uint32_t emitter_cupti_string(struct emitter *emitter, const char *text);

/* Past the limits, new names become OTHER_NAMES. */
uint32_t emitter_range_name(struct emitter *emitter, const char *name);

/* A program may number the threads that it makes. Past the limit, a new name ends before its first
 * digit. */
uint32_t emitter_thread_name(struct emitter *emitter, const char *name);

/* Past the limit, new configurations lose their grid and their dynamic shared memory. */
uint32_t emitter_config(struct emitter *emitter, struct launch_config *config);

/* The slow path of emitter_stack. */
void emitter_send_frames(struct emitter *emitter, uint32_t last_id);

/* Stacks have the same ids in events as in the process. */
static inline void emitter_stack(struct emitter *emitter, uint32_t id) {
    if (UNLIKELY(id > emitter->frame_count))
        emitter_send_frames(emitter, id);
}

/* Also notes that the device has run work. The id may be given out again; see stream_ids.h. */
uint32_t emitter_stream(struct emitter *emitter, uint32_t device, uint32_t context,
                        uint32_t cuda_id);
void emitter_device(struct emitter *emitter, uint32_t device);

/* Sends the clocks of each GPU that has run work since the last call. False if none has. */
bool emitter_clocks(struct emitter *emitter);

void emitter_loss(struct emitter *emitter, enum loss_kind kind, uint64_t count);

/* Prints the message, and sends it as a warning. */
void emitter_warn(struct emitter *emitter, const char *format, ...) PRINTF_LIKE(2);
