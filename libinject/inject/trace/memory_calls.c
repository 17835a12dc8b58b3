#include "inject/trace/memory_calls.h"

/* The first parameters of the calls that are looked into, as in generated_cuda_meta.h. */

struct create_parameters {
    CUmemGenericAllocationHandle *handle;
    size_t size;
    const CUmemAllocationProp *properties;
};

struct retain_parameters {
    CUmemGenericAllocationHandle *handle;
};

struct release_parameters {
    CUmemGenericAllocationHandle handle;
};

/* cuMemUnmap has only the first two. */
struct map_parameters {
    CUdeviceptr address;
    size_t size;
    size_t offset;
    CUmemGenericAllocationHandle handle;
};

struct prefetch_parameters {
    CUdeviceptr address;
    size_t size;
    union {
        CUdevice device;
        CUmemLocation location; /* in cuMemPrefetchAsync_v2 */
    };
};

struct prefetch_batch_parameters {
    CUdeviceptr *addresses;
    size_t *sizes;
    size_t count;
    CUmemLocation *locations;
    size_t *first_of_location; /* each location holds from this index on */
    size_t location_count;
};

static void record(const CUpti_CallbackData *call, struct memory_entry entry) {
    entry.correlation = call->correlationId;
    tracer_append(ENTRY_MEMORY, 0, &entry, sizeof entry, NULL, 0);
}

static bool is_on_host(CUmemLocation location) {
    return location.type != CU_MEM_LOCATION_TYPE_DEVICE;
}

static bool is_current_device(const struct tracer *tracer, int device) {
    CUdevice current;
    return tracer->driver.context_device(&current) == CUDA_SUCCESS && current == device;
}

static void record_creation(struct tracer *tracer, const CUpti_CallbackData *call) {
    const struct create_parameters *create = call->functionParams;
    CUmemLocation location = create->properties->location;
    struct memory_entry entry = {
        .change = CHANGE_CREATE,
        .handle = *create->handle,
        .bytes = create->size,
        .on_host = is_on_host(location),
    };
    if (!entry.on_host)
        entry.device = (uint32_t)location.id;
    if (!entry.on_host && !is_current_device(tracer, location.id))
        tracer->has_peers = true;

    record(call, entry);
}

static void record_prefetch(const CUpti_CallbackData *call, uint64_t bytes, bool to_host) {
    record(call,
           (struct memory_entry){.change = CHANGE_PREFETCH, .bytes = bytes, .on_host = to_host});
}

static void record_prefetch_batch(const CUpti_CallbackData *call) {
    const struct prefetch_batch_parameters *batch = call->functionParams;
    size_t place = 0;
    for (size_t i = 0; i < batch->count; i++) {
        while (place + 1 < batch->location_count && batch->first_of_location[place + 1] <= i)
            place++;
        record_prefetch(call, batch->sizes[i], is_on_host(batch->locations[place]));
    }
}

void memory_calls_record(struct tracer *tracer, enum call_action action,
                         const CUpti_CallbackData *call) {
    const struct retain_parameters *retain = call->functionParams;
    const struct release_parameters *release = call->functionParams;
    const struct map_parameters *map = call->functionParams;
    const struct prefetch_parameters *prefetch = call->functionParams;

    switch (action) {
    case ACTION_CREATE_MEMORY:
        record_creation(tracer, call);
        break;
    case ACTION_RETAIN_MEMORY:
        record(call, (struct memory_entry){.change = CHANGE_RETAIN, .handle = *retain->handle});
        break;
    case ACTION_RELEASE_MEMORY:
        record(call, (struct memory_entry){.change = CHANGE_RELEASE, .handle = release->handle});
        break;
    case ACTION_MAP_MEMORY:
        record(call, (struct memory_entry){CHANGE_MAP, map->handle, map->address, map->size});
        break;
    case ACTION_UNMAP_MEMORY:
        record(call, (struct memory_entry){CHANGE_UNMAP, 0, map->address, map->size});
        break;
    case ACTION_USE_POOL:
        record(call, (struct memory_entry){.change = CHANGE_USE_POOL});
        break;
    case ACTION_PREFETCH:
        record_prefetch(call, prefetch->size, prefetch->device == CU_DEVICE_CPU);
        break;
    case ACTION_PREFETCH_TO_LOCATION:
        record_prefetch(call, prefetch->size, is_on_host(prefetch->location));
        break;
    case ACTION_PREFETCH_BATCH:
        record_prefetch_batch(call);
        break;
    default:
        break;
    }
}
