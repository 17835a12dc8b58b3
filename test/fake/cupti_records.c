/* What the fake CUPTI's activity records hold. As in the real ones, local memory is always 0. */
#include "fake_cupti.h"

/* The fields that the records of kernels, copies and memsets have in common. */
#define TIME_AND_PLACE(work)                                                                       \
    .start = (work)->start_ns - (work)->early_ns,                                                  \
    .end = (work)->end_ns + (work)->kernel.overrun_ns, .deviceId = (uint32_t)(work)->device,       \
    .contextId = context_id_of(work), .streamId = (uint32_t)(work)->stream_id,                     \
    .correlationId = (work)->correlation, .graphId = (work)->graph_id,                             \
    .graphNodeId = (work)->node_id

static uint32_t context_id_of(const struct fake_work *work) {
    return work->is_green ? FAKE_GREEN_CONTEXT_ID : fake_context_id(work->device);
}

/* CUPTI 13.0 to 13.3 keep the name of an unloaded kernel for the next one at its address. */
static const char *recorded_name(const struct fake_kernel *kernel) {
    if (kernel->former_name && fake_version() >= CUPTI_13_0 && fake_version() < CUPTI_13_4_1)
        return kernel->former_name;
    return kernel->name;
}

static void write_kernel(cupti_kernel_record *record, CUpti_ActivityKind kind,
                         const struct fake_work *work) {
    const struct fake_launch_config *config = &work->config;
    *record = (cupti_kernel_record){
        .kind = kind,
        TIME_AND_PLACE(work),
        .name = recorded_name(&work->kernel),
        .registersPerThread = (uint16_t)work->kernel.registers,
        .staticSharedMemory = work->kernel.static_shared_bytes,
        .gridX = (int32_t)config->grid[0],
        .gridY = (int32_t)config->grid[1],
        .gridZ = (int32_t)config->grid[2],
        .blockX = (int32_t)config->block[0],
        .blockY = (int32_t)config->block[1],
        .blockZ = (int32_t)config->block[2],
        .dynamicSharedMemory = (int32_t)config->shared_bytes,
        .isSharedMemoryCarveoutRequested = work->kernel.carveout_pct >= 0,
        .sharedMemoryCarveoutRequested = (uint8_t)work->kernel.carveout_pct,
        .sharedMemoryExecuted = 32768,
        .maxPotentialClusterSize = 8,
    };
}

static void write_copy(struct cupti_batched_copy_record *record, const struct fake_work *work) {
    record->count = MAX(work->batch_count, 1);
    record->copy = (cupti_copy_record){
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY,
        TIME_AND_PLACE(work),
        .bytes = work->bytes,
        .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
        .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
        .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
    };

    if (work->to_host) {
        record->copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
        record->copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
        record->copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    }
}

static void write_peer_copy(cupti_peer_copy_record *record, const struct fake_work *work) {
    *record = (cupti_peer_copy_record){
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
        TIME_AND_PLACE(work),
        .bytes = work->bytes,
        .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
        .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
        .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
    };
}

static void write_memset(cupti_memset_record *record, const struct fake_work *work) {
    *record = (cupti_memset_record){
        .kind = CUPTI_ACTIVITY_KIND_MEMSET,
        TIME_AND_PLACE(work),
        .bytes = work->bytes,
    };
}

static void write_memory(cupti_memory_record *record, const struct fake_work *work) {
    *record = (cupti_memory_record){
        .kind = CUPTI_ACTIVITY_KIND_MEMORY2,
        .memoryOperationType = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
        .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
        .correlationId = work->correlation,
        .address = work->address,
        .bytes = work->bytes,
        .timestamp = work->start_ns,
        .deviceId = (uint32_t)work->device,
    };

    if (work->kind == FAKE_FREE)
        record->memoryOperationType = CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
    if (work->is_managed)
        record->memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED;
    if (work->pool_address) {
        record->memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
        record->memoryPoolConfig.address = work->pool_address;
        record->memoryPoolConfig.pool.size = work->pool_bytes;
    }
}

static void write_trim(cupti_pool_record *record, const struct fake_work *work) {
    *record = (cupti_pool_record){
        .kind = CUPTI_ACTIVITY_KIND_MEMORY_POOL,
        .memoryPoolOperationType = CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED,
        .memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL,
        .correlationId = work->correlation,
        .address = work->pool_address,
        .size = work->pool_bytes,
        .timestamp = work->start_ns,
    };
}

void fake_write_record(void *record, CUpti_ActivityKind kind, const struct fake_work *work) {
    switch (work->kind) {
    case FAKE_KERNEL:
        write_kernel(record, kind, work);
        break;
    case FAKE_COPY:
        if (work->to_peer)
            write_peer_copy(record, work);
        else
            write_copy(record, work);
        break;
    case FAKE_MEMSET:
        write_memset(record, work);
        break;
    case FAKE_ALLOCATE:
    case FAKE_FREE:
        write_memory(record, work);
        break;
    case FAKE_TRIM:
        write_trim(record, work);
        break;
    }
}

void fake_write_green_context_record(void *record, unsigned sm_count) {
    *(cupti_context_record *)record = (cupti_context_record){
        .kind = CUPTI_ACTIVITY_KIND_CONTEXT,
        .contextId = FAKE_GREEN_CONTEXT_ID,
        .isGreenContext = true,
        .numMultiprocessors = (uint16_t)sm_count,
    };
}
