#include "capture/call_table.h"

#include <string.h>

#include "base/text.h"

/* A name that ends in * is a prefix. Others match with any of _v2, _ptsz and so on behind them. */
static const struct {
    const char *name;
    enum call_kind kind;
    enum call_action action;
} calls[] = {
    {"cuLaunchKernel", CALL_KERNEL, ACTION_LAUNCH},
    {"cuLaunchCooperativeKernel", CALL_KERNEL, ACTION_LAUNCH},
    {"cuLaunchKernelEx", CALL_KERNEL, ACTION_LAUNCH_EX},
    {"cuLaunch", CALL_KERNEL, ACTION_LAUNCH_LEGACY},
    {"cuLaunchGrid*", CALL_KERNEL, ACTION_LAUNCH_LEGACY},
    {"cuLaunchCooperativeKernelMultiDevice", CALL_GRAPH, ACTION_LAUNCH_LEGACY}, /* many kernels */
    {"cuGraphLaunch", CALL_GRAPH, ACTION_LAUNCH_GRAPH},
    {"cuMemcpy*", CALL_COPY},
    {"cuMemset*", CALL_MEMSET},
    {"cuMemAlloc*", CALL_MEMORY},
    {"cuMemFree*", CALL_MEMORY},
    {"cuMemHostAlloc", CALL_MEMORY},
    {"cuMemHostRegister", CALL_MEMORY},
    {"cuMemHostUnregister", CALL_MEMORY},
    {"cuMemCreate", CALL_MEMORY},
    {"cuMemRelease", CALL_MEMORY},
    {"cuMemMap", CALL_MEMORY},
    {"cuMemUnmap", CALL_MEMORY},
    {"cuArrayCreate", CALL_MEMORY},
    {"cuArray3DCreate", CALL_MEMORY},
    {"cuArrayDestroy", CALL_MEMORY},
    {"cuCtxSynchronize", CALL_WAIT},
    {"cuStreamSynchronize", CALL_WAIT},
    {"cuEventSynchronize", CALL_WAIT},
    {"cuStreamBeginCapture*", CALL_OTHER, ACTION_BEGIN_CAPTURE},
    {"cuStreamBeginRecaptureToGraph", CALL_OTHER, ACTION_BEGIN_CAPTURE},
    {"cuStreamEndCapture*", CALL_OTHER, ACTION_END_CAPTURE},
    {"cuDevicePrimaryCtxRetain", CALL_OTHER, ACTION_RETAIN_CONTEXT},
    {"cuCtxCreate", CALL_OTHER, ACTION_CREATE_CONTEXT},
    {"cuFuncSetCacheConfig", CALL_OTHER, ACTION_SET_CACHE_CONFIG},
    {"cuKernelSetCacheConfig", CALL_OTHER, ACTION_SET_CACHE_CONFIG},
    {"cuGraphConditionalHandleCreate", CALL_OTHER, ACTION_MAKE_CONDITION},
    {"cuGraphInstantiate*", CALL_OTHER, ACTION_MAKE_GRAPH},
    {"cuGraphExecUpdate", CALL_OTHER, ACTION_CHANGE_GRAPH},
    {"cuGraphExecNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH},
    {"cuGraphExecKernelNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH},
    {"cuGraphExecChildGraphNodeSetParams", CALL_OTHER, ACTION_CHANGE_GRAPH},
    {"cuProfilerStart", CALL_OTHER, ACTION_PROFILER_START},
    {"cuProfilerStop", CALL_OTHER, ACTION_PROFILER_STOP},
};

struct call_class call_classify(const char *name) {
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        size_t size = strcspn(calls[i].name, "*");
        if (strncmp(name, calls[i].name, size) != 0 ||
            (!calls[i].name[size] && name[size] && name[size] != '_'))
            continue;
        struct call_class class = {.per_thread_stream = text_ends_with(name, "_ptsz"),
                                   .kind = (uint8_t)calls[i].kind,
                                   .action = (uint8_t)calls[i].action};
        class.wanted = !call_sets_graph_nodes(class);
        return class;
    }
    return (struct call_class){.kind = CALL_OTHER};
}
