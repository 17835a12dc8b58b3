#include "inject/trace/call_table.h"

#include <string.h>

#include "base/text.h"

/* A name that ends in * is a prefix. Others match with any of _v2, _ptsz and so on behind them.
 * The first that matches counts. */
static const struct {
    const char *name;
    enum call_kind kind;
    enum call_action action;
    bool is_only_followed;
} calls[] = {
    {"cuLaunchKernel", CALL_KERNEL, ACTION_LAUNCH},
    {"cuLaunchCooperativeKernel", CALL_KERNEL, ACTION_LAUNCH},
    {"cuLaunchKernelEx", CALL_KERNEL, ACTION_LAUNCH_EX},
    {"cuLaunch", CALL_KERNEL, ACTION_LAUNCH_LEGACY},
    {"cuLaunchGrid*", CALL_KERNEL, ACTION_LAUNCH_LEGACY},
    {"cuLaunchCooperativeKernelMultiDevice", CALL_GRAPH, ACTION_LAUNCH_LEGACY}, /* many kernels */
    {"cuGraphLaunch", CALL_GRAPH, ACTION_LAUNCH_GRAPH},

    {"cuMemcpy", CALL_COPY, ACTION_TRANSFER},
    {"cuMemcpyHtoD_v2", CALL_COPY, ACTION_TRANSFER},
    {"cuMemcpyDtoH_v2", CALL_COPY, ACTION_TRANSFER},
    {"cuMemcpyDtoD_v2", CALL_COPY, ACTION_TRANSFER},
    {"cuMemcpyAsync", CALL_COPY, ACTION_TRANSFER_ON_STREAM},
    {"cuMemcpyHtoDAsync_v2", CALL_COPY, ACTION_TRANSFER_ON_STREAM},
    {"cuMemcpyDtoHAsync_v2", CALL_COPY, ACTION_TRANSFER_ON_STREAM},
    {"cuMemcpyDtoDAsync_v2", CALL_COPY, ACTION_TRANSFER_ON_STREAM},
    {"cuMemcpy*", CALL_COPY},
    {"cuMemsetD8_v2", CALL_MEMSET, ACTION_TRANSFER},
    {"cuMemsetD16_v2", CALL_MEMSET, ACTION_TRANSFER},
    {"cuMemsetD32_v2", CALL_MEMSET, ACTION_TRANSFER},
    {"cuMemsetD8Async", CALL_MEMSET, ACTION_TRANSFER_ON_STREAM},
    {"cuMemsetD16Async", CALL_MEMSET, ACTION_TRANSFER_ON_STREAM},
    {"cuMemsetD32Async", CALL_MEMSET, ACTION_TRANSFER_ON_STREAM},
    {"cuMemset*", CALL_MEMSET},
    {"cuMemPrefetchAsync_v2", CALL_COPY, ACTION_PREFETCH_TO_LOCATION},
    {"cuMemPrefetchAsync", CALL_COPY, ACTION_PREFETCH},
    {"cuMemPrefetchBatchAsync", CALL_COPY, ACTION_PREFETCH_BATCH},

    {"cuMemAllocAsync", CALL_MEMORY, ACTION_USE_POOL},
    {"cuMemAllocFromPoolAsync", CALL_MEMORY, ACTION_USE_POOL},
    {"cuMemPoolTrimTo", CALL_MEMORY},
    {"cuMemPoolDestroy", CALL_MEMORY},
    {"cuMemAlloc*", CALL_MEMORY},
    {"cuMemFree*", CALL_MEMORY},
    {"cuMemHostAlloc", CALL_MEMORY},
    {"cuMemHostRegister", CALL_MEMORY},
    {"cuMemHostUnregister", CALL_MEMORY},
    {"cuMemCreate", CALL_MEMORY, ACTION_CREATE_MEMORY},
    {"cuMemRetainAllocationHandle", CALL_MEMORY, ACTION_RETAIN_MEMORY},
    {"cuMemRelease", CALL_MEMORY, ACTION_RELEASE_MEMORY},
    {"cuMemMap", CALL_MEMORY, ACTION_MAP_MEMORY},
    {"cuMemUnmap", CALL_MEMORY, ACTION_UNMAP_MEMORY},
    {"cuArrayCreate", CALL_MEMORY},
    {"cuArray3DCreate", CALL_MEMORY},
    {"cuArrayDestroy", CALL_MEMORY},

    {"cuCtxSynchronize_v2", CALL_WAIT, ACTION_WAIT_FOR_GIVEN_CONTEXT},
    {"cuCtxSynchronize", CALL_WAIT, ACTION_WAIT_FOR_CONTEXT},
    {"cuStreamSynchronize", CALL_WAIT, ACTION_WAIT_FOR_STREAM},
    {"cuEventSynchronize", CALL_WAIT},

    {"cuStreamBeginCapture*", CALL_OTHER, ACTION_BEGIN_CAPTURE},
    {"cuStreamBeginRecaptureToGraph", CALL_OTHER, ACTION_BEGIN_CAPTURE},
    {"cuStreamEndCapture*", CALL_OTHER, ACTION_END_CAPTURE},
    {"cuDevicePrimaryCtxRetain", CALL_OTHER, ACTION_RETAIN_CONTEXT},
    {"cuCtxCreate", CALL_OTHER, ACTION_CREATE_CONTEXT},
    {"cuDevicePrimaryCtxRelease", CALL_OTHER, ACTION_RELEASE_CONTEXT, true},
    {"cuDevicePrimaryCtxReset", CALL_OTHER, ACTION_RELEASE_CONTEXT, true},
    {"cuCtxDestroy", CALL_OTHER, ACTION_RELEASE_CONTEXT, true},
    {"cuFuncSetCacheConfig", CALL_OTHER, ACTION_SET_CACHE_CONFIG},
    {"cuKernelSetCacheConfig", CALL_OTHER, ACTION_SET_CACHE_CONFIG},
    {"cuGraphConditionalHandleCreate", CALL_OTHER, ACTION_MAKE_CONDITION},
    {"cuGraphInstantiate*", CALL_OTHER, ACTION_MAKE_GRAPH, true},
    {"cuGraphExecUpdate", CALL_OTHER, ACTION_UPDATE_GRAPH, true},
    {"cuGraphExecNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphExecKernelNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphExecChildGraphNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphExecMemcpyNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphExecMemsetNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphNodeSetEnabled", CALL_OTHER, ACTION_CHANGE_GRAPH, true},
    {"cuGraphExecDestroy", CALL_OTHER, ACTION_DESTROY_GRAPH, true},
    {"cuProfilerStart", CALL_OTHER, ACTION_PROFILER_START},
    {"cuProfilerStop", CALL_OTHER, ACTION_PROFILER_STOP},

    {"cuStreamCreate*", CALL_OTHER, ACTION_CREATE_STREAM, true},
    {"cuGreenCtxStreamCreate", CALL_OTHER, ACTION_CREATE_GREEN_STREAM, true},
    {"cuIpcGetMemHandle", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuIpcOpenMemHandle", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuCtxEnablePeerAccess", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMemExportToShareableHandle", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMemImportFromShareableHandle", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMemPoolSetAccess", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMemPoolExport*", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMemPoolImport*", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuMulticastBind*", CALL_OTHER, ACTION_SHARE_MEMORY, true},
    {"cuImportExternalMemory", CALL_OTHER, ACTION_SHARE_MEMORY, true},

    {"cuEventRecord*", CALL_OTHER, ACTION_RECORD_EVENT, true},
    {"cuEventElapsedTime", CALL_OTHER, ACTION_READ_EVENTS, true},
};

static bool matches(const char *pattern, const char *name) {
    size_t size = strcspn(pattern, "*");
    if (strncmp(name, pattern, size) != 0)
        return false;
    return pattern[size] == '*' || name[size] == '\0' || name[size] == '_';
}

struct call_class call_classify(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        if (!matches(calls[i].name, name))
            continue;

        return (struct call_class){
            .use = calls[i].is_only_followed ? CALL_FOLLOWED : CALL_RECORDED,
            .per_thread_stream = text_ends_with(name, "_ptsz") || text_ends_with(name, "_ptds"),
            .kind = (uint8_t)calls[i].kind,
            .action = (uint8_t)calls[i].action,
        };
    }
    return (struct call_class){.use = CALL_IGNORED, .kind = CALL_OTHER};
}
