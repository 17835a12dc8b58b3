/* Copies of the program's cubins. CUPTI shows a cubin only as it is loaded, before anyone knows
 * whether it will be sampled. Those that are get saved beside the recording. Any thread. */
#pragma once

#include "inject/counters/services.h"
#include "inject/sass/triton_cache.h"

#define CUBIN_STORE_MAX_BYTES (1024U << 20)
#define CUBIN_STORE_MAX_SAVED_BYTES (256U << 20)

struct cubin_store {
    struct services *services;
    struct triton_cache triton_cache;

    pthread_mutex_t mutex; /* guards the rest */
    struct map cubins;     /* struct stored_cubin, by CRC */
    VECTOR(uint64_t) unsaved;
    size_t size_bytes;
    size_t saved_bytes;
};

void cubin_store_init(struct cubin_store *store, struct services *services);

void cubin_store_add(struct cubin_store *store, const void *cubin, size_t size_bytes);

/* The bytes of a cubin that was sampled, which stay valid. Empty if it was not seen, or not kept.
 */
struct event_bytes cubin_store_use(struct cubin_store *store, uint64_t crc);

/* For the worker: saves the cubins that have come into use. */
void cubin_store_save(struct cubin_store *store);
