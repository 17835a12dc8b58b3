/* Reads the parameters of the calls that change memory in ways which CUPTI's records leave out:
 * prefetches, and the virtual memory API. On the program's threads. */
#pragma once

#include "inject/trace/call_table.h"
#include "inject/trace/tracer.h"

/* Whether what is recorded here says all, so that CUPTI's records of the call would repeat it. */
static inline bool memory_calls_replace_records(enum call_action action) {
    return action == ACTION_CREATE_MEMORY || action == ACTION_RELEASE_MEMORY ||
           action == ACTION_MAP_MEMORY || action == ACTION_UNMAP_MEMORY;
}

/* For a call that succeeded, after its own entry. */
void memory_calls_record(struct tracer *tracer, enum call_action action,
                         const CUpti_CallbackData *call);
