/* Puts CUPTI's activity records into our terms. Worker only. */
#pragma once

#include "core/recording/event.h"
#include "cuda/cupti_api.h"

/* Where GPU work ran, by CUPTI's ids. */
struct record_place {
    uint32_t device;
    uint32_t context;
    uint32_t stream;
};

/* A record as an event, with its times still on CUPTI's clock. */
struct record {
    struct event event;
    uint64_t end_ns;
    uint32_t correlation;
    uint32_t runtime_correlation; /* differs from `correlation` only for some copies */
    uint64_t node;                /* CUPTI's id of the graph's node that did the work, or 0 */
    bool is_pool_size;            /* an EVENT_MEMORY for memory_ledger_resize_pool */
    struct record_place place;
};

/* False for a record that makes no event. A kernel's event still lacks its launch configuration,
 * and all work its stream: those are definitions, made only for the records that are kept. */
bool record_read(const struct cupti *cupti, const CUpti_Activity *raw, struct record *out);

/* All that the record says of the launch's configuration. */
struct launch_config record_read_config(const cupti_kernel_record *kernel);
