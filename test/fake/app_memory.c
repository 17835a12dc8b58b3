/* The test program's commands for memory. A block's size serves as its address and its handle. */
#include "app.h"

static void do_allocate(const struct command *command) {
    CUdeviceptr address;
    cuMemAlloc(&address, argument_number(command));
}

static void do_free(const struct command *command) {
    cuMemFree(argument_number(command));
}

static void do_allocate_managed(const struct command *command) {
    CUdeviceptr address;
    cuMemAllocManaged(&address, argument_number(command), 0);
}

/* Access is given twice, as a program does that has two GPUs share the memory. */
static void do_map(const struct command *command) {
    size_t bytes = argument_number(command);
    CUmemAllocationProp properties = {.location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    properties.location.id = (int)option_number(command, "device", 0);
    CUmemGenericAllocationHandle handle;
    cuMemCreate(&handle, bytes, &properties, 0);

    cuMemMap(bytes, bytes, 0, handle, 0);
    cuMemSetAccess(bytes, bytes, NULL, 0);
    cuMemSetAccess(bytes, bytes, NULL, 0);
    cuMemRelease(handle);
}

static void do_unmap(const struct command *command) {
    size_t bytes = argument_number(command);
    cuMemUnmap(bytes, bytes);
}

static void do_pool_keeps(const struct command *command) {
    uint64_t bytes = argument_number(command);
    cuMemPoolSetAttribute(NULL, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes);
}

static void do_pool_allocate(const struct command *command) {
    CUdeviceptr address;
    cuMemAllocAsync(&address, argument_number(command), NULL);
}

static void do_pool_free(const struct command *command) {
    cuMemFreeAsync(argument_number(command), NULL);
}

static void do_prefetch(const struct command *command) {
    size_t bytes = argument_number(command);
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    if (has_option(command, "host"))
        location.type = CU_MEM_LOCATION_TYPE_HOST;
    cuMemPrefetchAsync(bytes, bytes, location, 0, NULL);
}

static void do_upload_batch(const struct command *command) {
    size_t bytes = argument_number(command);
    size_t count = option_number(command, "count", 1);
    cuMemcpyBatchAsync(NULL, NULL, &bytes, count, NULL, NULL, 0, NULL);
}

static void do_share_memory(const struct command *command) {
    cuIpcGetMemHandle(NULL, 0);
}

/* All but the last take a number of bytes. */
const struct verb memory_verbs[] = {
    {"allocate", do_allocate},
    {"free", do_free},
    {"allocate_managed", do_allocate_managed},
    {"map", do_map}, /* BYTES [device=N] */
    {"unmap", do_unmap},
    {"pool_keeps", do_pool_keeps},
    {"pool_allocate", do_pool_allocate},
    {"pool_free", do_pool_free},
    {"prefetch", do_prefetch},         /* [host=1] */
    {"upload_batch", do_upload_batch}, /* [count=N] */
    {"share_memory", do_share_memory},
    {0},
};
