/* The fake driver's functions, and their launches. A CUfunction points to a fake_kernel. */
#include <string.h>

#include "fake_driver.h"

static atomic_bool has_faulted;
static atomic_bool has_waiter;

bool has_kernel_faulted(void) {
    return has_faulted;
}

bool fake_has_waiting_kernel(void) {
    return has_waiter;
}

static const struct fake_kernel *kernel_of(CUfunction function) {
    return (const struct fake_kernel *)function;
}

CUfunction fake_function(const char *name, int duration_us, int sm_pct, int dram_pct,
                         int registers) {
    static struct fake_kernel kernels[256];
    struct fake_kernel *kernel = kernels;
    while (kernel->name && strcmp(kernel->name, name) != 0)
        kernel++;

    if (!kernel->name)
        kernel->name = strdup(name);
    kernel->duration_ns = duration_us * MICROSECOND_NS;
    kernel->rates = (struct fake_rates){.sm = sm_pct, .dram = dram_pct};
    kernel->registers = registers;
    kernel->carveout_pct = -1;
    return (CUfunction)kernel;
}

CUresult cuFuncGetName(const char **name, CUfunction function) {
    *name = kernel_of(function)->name;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    if (attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
        *value = kernel_of(function)->local_bytes;
    else
        *value = kernel_of(function)->carveout_pct;
    return CUDA_SUCCESS;
}

/* Every kernel takes one pointer. */
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    *offset = 0;
    *size = sizeof(CUdeviceptr);
    return index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) {
    struct {
        CUfunction function;
        CUfunc_cache config;
    } parameters = {function, config};
    return call_without_effect(CALL(cuFuncSetCacheConfig, .parameters = &parameters));
}

CUresult cuOccupancyMaxPotentialClusterSize(int *size, CUfunction function,
                                            const CUlaunchConfig *config) {
    *size = 8;
    return CUDA_SUCCESS;
}

/* No handle is a CUkernel. */
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuKernelGetName(const char **name, CUkernel kernel) {
    return CUDA_ERROR_INVALID_HANDLE;
}

/* The image is the time that compiling it takes, in nanoseconds. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    struct fake_call call = CALL(cuModuleLoadData);
    call_enter(&call);
    fake_sleep_until(fake_now_ns() + *(const uint64_t *)image);
    return call_exit(&call);
}

CUresult cuModuleUnload(CUmodule module) {
    CUpti_ModuleResourceData data = {0};
    announce_resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, NULL, &data);
    return CUDA_SUCCESS;
}

static CUresult submit_kernel(CUfunction function, struct fake_launch_config config,
                              CUstream stream, uint32_t correlation) {
    const struct fake_kernel *kernel = kernel_of(function);
    if (kernel->faults)
        has_faulted = true;
    if (kernel->waits || kernel->signals)
        has_waiter = kernel->waits;
    if (kernel->fails)
        return CUDA_ERROR_INVALID_VALUE;
    if (kernel->load_ns)
        fake_sleep_until(fake_now_ns() + kernel->load_ns);
    if (kernel->finds_queue_full)
        fake_sleep_until(stream_busy_until(stream));

    struct fake_work work = {.kind = FAKE_KERNEL, .config = config, .kernel = *kernel};
    submit(stream, work, correlation);
    return CUDA_SUCCESS;
}

void fake_launch_from_device(CUfunction function, CUstream stream) {
    submit_kernel(function, (struct fake_launch_config){0}, stream, 0);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    struct fake_launch_config config = {
        .grid = {grid_x, grid_y, grid_z},
        .block = {block_x, block_y, block_z},
        .shared_bytes = shared_bytes,
    };
    struct {
        CUfunction function;
        struct fake_launch_config config;
        CUstream stream;
        void **arguments;
    } parameters = {function, config, stream, arguments};

    struct fake_call call =
        CALL(cuLaunchKernel, .parameters = &parameters, .kernel_name = kernel_of(function)->name);
    call_enter(&call);
    call.result = submit_kernel(function, config, stream, call.correlation);
    return call_exit(&call);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *launch, CUfunction function, void **arguments,
                          void **extra) {
    struct fake_launch_config config = {
        .grid = {launch->gridDimX, launch->gridDimY, launch->gridDimZ},
        .block = {launch->blockDimX, launch->blockDimY, launch->blockDimZ},
        .shared_bytes = launch->sharedMemBytes,
    };
    const void *parameters[] = {launch, function, (void *)arguments};

    struct fake_call call =
        CALL(cuLaunchKernelEx, .parameters = parameters, .kernel_name = kernel_of(function)->name);
    call_enter(&call);
    call.result = submit_kernel(function, config, launch->hStream, call.correlation);
    return call_exit(&call);
}
