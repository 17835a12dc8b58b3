#include "inject/counters/cubin_store.h"

#include "base/log.h"

struct stored_cubin {
    struct event_bytes bytes;
    bool is_used;
};

void cubin_store_init(struct cubin_store *store, struct services *services) {
    *store = (struct cubin_store){
        .services = services,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .cubins = MAP_OF(struct stored_cubin),
    };
    triton_cache_init(&store->triton_cache);
}

/* Locked. */
static bool keep_copy(struct cubin_store *store, uint64_t crc, const void *cubin,
                      size_t size_bytes) {
    if (size_bytes > CUBIN_STORE_MAX_BYTES - store->size_bytes)
        return false;

    char *copy = malloc(size_bytes);
    struct stored_cubin *stored = copy ? map_insert(&store->cubins, crc) : NULL;
    if (!stored) {
        free(copy);
        return false;
    }

    stored->bytes = (struct event_bytes){memcpy(copy, cubin, size_bytes), size_bytes};
    store->size_bytes += size_bytes;
    return true;
}

void cubin_store_add(struct cubin_store *store, const void *cubin, size_t size_bytes) {
    CUPTI_PC_PARAMS(crc, GetCubinCrc, .cubinSize = size_bytes, .cubin = cubin);
    if (CUPTI_CALL(&store->services->tracer->cupti, &(struct error){0}, GetCubinCrc, crc))
        return;

    pthread_mutex_lock(&store->mutex);
    bool is_kept = map_find(&store->cubins, crc->cubinCrc) ||
                   keep_copy(store, crc->cubinCrc, cubin, size_bytes);
    pthread_mutex_unlock(&store->mutex);

    if (!is_kept && services_is_first(store->services, NOTICE_CUBINS_LOADED))
        tracer_warn("some kernels get stall reasons but no lines, because there is no room for "
                    "more than %u MiB of loaded cubins; do not set CUDA_MODULE_LOADING to EAGER",
                    CUBIN_STORE_MAX_BYTES >> 20);
}

/* Locked. False past the limit. */
static bool plan_to_save(struct cubin_store *store, uint64_t crc, size_t size_bytes) {
    if (size_bytes > CUBIN_STORE_MAX_SAVED_BYTES - store->saved_bytes)
        return false;

    if (vector_push(&store->unsaved, crc))
        store->saved_bytes += size_bytes;
    return true;
}

struct event_bytes cubin_store_use(struct cubin_store *store, uint64_t crc) {
    struct event_bytes bytes = {0};
    bool has_room = true;

    pthread_mutex_lock(&store->mutex);
    struct stored_cubin *stored = map_find(&store->cubins, crc);
    if (stored) {
        bytes = stored->bytes;
        if (!stored->is_used)
            has_room = plan_to_save(store, crc, bytes.size);
        stored->is_used = true;
    }
    pthread_mutex_unlock(&store->mutex);

    if (!has_room && services_is_first(store->services, NOTICE_CUBINS_SAVED))
        tracer_warn("only %u MiB of the sampled cubins are saved; stalls and their lines are whole "
                    "without them",
                    CUBIN_STORE_MAX_SAVED_BYTES >> 20);
    return bytes;
}

/* Empty if there is none. */
static struct event_bytes take_unsaved(struct cubin_store *store, uint64_t *crc) {
    struct event_bytes bytes = {0};
    pthread_mutex_lock(&store->mutex);
    if (store->unsaved.count) {
        *crc = store->unsaved.items[--store->unsaved.count];
        bytes = ((const struct stored_cubin *)map_find(&store->cubins, *crc))->bytes;
    }
    pthread_mutex_unlock(&store->mutex);
    return bytes;
}

void cubin_store_save(struct cubin_store *store) {
    for (;;) {
        uint64_t crc = 0;
        struct event_bytes bytes = take_unsaved(store, &crc);
        if (!bytes.data)
            return;

        struct error error;
        if (store->services->save_cubin(crc, bytes, &error) &&
            services_is_first(store->services, NOTICE_CUBINS_SAVED))
            log_message("a sampled cubin was not saved: %s", error.message);
    }
}
