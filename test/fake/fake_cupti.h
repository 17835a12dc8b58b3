/* What the parts of the fake libcupti.so.13 share. */
#pragma once

#include "cuda/cupti_api.h"
#include "fake.h"

/* What cuptiGetVersion gives, for the releases whose behaviour differs. */
#define CUPTI_12_6 24
#define CUPTI_12_8 26
#define CUPTI_13_0 130000
#define CUPTI_13_2 130200
#define CUPTI_13_4_1 130401

/* Opens a function that FAKE_LOG lists and FAKE_FAIL can fail. `detail` goes into the log. */
#define ENTER(detail)                                                                              \
    do {                                                                                           \
        CUptiResult injected = fake_enter(__func__, detail);                                       \
        if (injected)                                                                              \
            return injected;                                                                       \
    } while (0)

/* The counter data of the range profiler and of the sampler. A row is a kernel or a sample. */
struct fake_image {
    uint64_t capacity;
    uint64_t count;
    struct fake_row {
        uint64_t start_ns;
        uint64_t end_ns;
        struct fake_rates rates;
        double active_pct;
        double tracing_pct; /* of the issue slots, which only a sampled group sees */
        double context_switch_pct;
        const char *kernel_name;
        bool is_unpatched; /* so what patching counts is 0 */
    } rows[];
};

/* What a function of the real CUPTI gave. */
struct fake_answer {
    CUptiResult result;
    char *bytes; /* the caller frees them */
    size_t size;
    bool is_recalled; /* the real CUPTI was asked earlier, perhaps by another process */
};

/* Whether activity records of kernels are on, and of which kind. */
enum kernel_tracing { TRACING_OFF, TRACING_CONCURRENT, TRACING_SERIAL };

static inline uint32_t fake_context_id(int device) {
    return (uint32_t)device + 1;
}

/* cupti_state.c */
uint32_t fake_version(void);
uint64_t fake_setting_ns(const char *variable, long fallback_ms);
void fake_set_being_freed(bool is_being_freed);
void fake_check_not_being_freed(void);
void fake_set_finalized(void);
bool fake_is_finalized(void);

/* Logs the call, and returns the failure that the test asked for, if any. */
CUptiResult fake_enter(const char *function, long detail);

/* Under the lock. The sampler and the range profiler cannot both have a device's counters. */
void fake_take_counters(int device, const char *violation);
void fake_release_counters(int device);

/* cupti_activity.c */
void fake_trace_begin_call(void); /* after the subscriber has been told of it */
void fake_trace_work(struct fake_work *work);
void fake_trace_green_context(unsigned sm_count);
void fake_stop_tracing(void);

/* cupti_records.c */
void fake_write_record(void *record, CUpti_ActivityKind kind, const struct fake_work *work);
void fake_write_green_context_record(void *record, unsigned sm_count);

/* cupti_answers.c. A question is a hash of all that its answer depends on. */
uint64_t fake_hash(uint64_t hash, const void *data, size_t size);
bool fake_recall_answer(uint64_t question, struct fake_answer *answer);
void fake_keep_answer(uint64_t question, const struct fake_answer *answer);

/* cupti_values.c */
size_t fake_image_size(size_t rows);
void fake_image_clear(uint8_t *image, size_t size);

/* cupti_pc.c. Whether PC sampling is enabled on any GPU. */
bool fake_samples_pcs(void);

/* cupti_range.c. Under the lock. Returns the kind of replay by which the range profiler ran the
 * work, or CUPTI_Replay_INVALID if it did not. */
CUpti_ProfilerReplayMode fake_range_profiler_sees(const struct fake_work *work,
                                                  enum kernel_tracing tracing);
