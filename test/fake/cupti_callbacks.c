/* The fake CUPTI's one subscriber, its callbacks, and cuptiFinalize, which ends them. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "fake_cupti.h"

#define MAX_CUBIN_BYTES (1 << 20)
#define FINALIZE_NS (250 * MILLISECOND_NS) /* several rounds of the library's worker */

static _Atomic(CUpti_CallbackFunc) subscribed_callback;
static void *subscriber_context;
static atomic_bool enabled_calls[CUPTI_DRIVER_TRACE_CBID_SIZE];
static atomic_bool enabled_resources[CUPTI_CBID_RESOURCE_SIZE];

#define NAMED(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name
static const char *const call_names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
    NAMED(cuDeviceGetCount),
    NAMED(cuDevicePrimaryCtxRetain),
    NAMED(cuDevicePrimaryCtxReset_v2),
    NAMED(cuCtxSynchronize),
    NAMED(cuStreamSynchronize),
    NAMED(cuStreamBeginCapture_v2),
    NAMED(cuStreamEndCapture),
    NAMED(cuFuncSetCacheConfig),
    NAMED(cuModuleLoadData),
    NAMED(cuGraphLaunch),
    NAMED(cuGraphConditionalHandleCreate),
    NAMED(cuGraphInstantiateWithFlags),
    NAMED(cuGraphExecUpdate_v2),
    NAMED(cuGraphExecKernelNodeSetParams_v2),
    NAMED(cuLaunchKernel),
    NAMED(cuLaunchKernelEx),
    NAMED(cuMemcpyHtoDAsync_v2),
    NAMED(cuMemcpyDtoH_v2),
    NAMED(cuMemcpyPeerAsync),
    NAMED(cuMemsetD8_v2),
    NAMED(cuMemsetD8Async),
    NAMED(cuMemAlloc_v2),
    NAMED(cuMemFree_v2),
    NAMED(cuMemCreate),
    NAMED(cuMemRelease),
    NAMED(cuMemMap),
    NAMED(cuMemSetAccess),
    NAMED(cuMemUnmap),
    NAMED(cuMemAllocAsync),
    NAMED(cuMemFreeAsync),
    NAMED(cuMemAllocManaged),
    NAMED(cuMemPrefetchAsync_v2),
    NAMED(cuMemcpyBatchAsync_v2),
    NAMED(cuIpcGetMemHandle),
    NAMED(cuStreamCreate),
    NAMED(cuEventRecord),
    NAMED(cuEventElapsedTime_v2),
    NAMED(cuProfilerStart),
    NAMED(cuProfilerStop),
};

static void on_call(struct fake_call *call, bool is_entry) {
    CUpti_CallbackFunc callback = subscribed_callback;
    if (!callback || !enabled_calls[call->id])
        return;

    CUpti_CallbackData data = {
        .callbackSite = is_entry ? CUPTI_API_ENTER : CUPTI_API_EXIT,
        .functionName = call_names[call->id],
        .functionParams = call->parameters,
        .functionReturnValue = &call->result,
        .symbolName = call->kernel_name,
        .correlationData = &call->subscriber_data,
        .correlationId = call->correlation,
    };
    cuCtxGetCurrent(&data.context);
    if (data.context)
        data.contextUid = fake_context_id(data.context->device);

    callback(subscriber_context, CUPTI_CB_DOMAIN_DRIVER_API, (CUpti_CallbackId)call->id, &data);
    if (is_entry)
        fake_trace_begin_call();
}

static void on_resource(CUpti_CallbackId id, CUcontext context, void *descriptor) {
    CUpti_CallbackFunc callback = subscribed_callback;
    if (!callback || !enabled_resources[id])
        return;

    CUpti_ResourceData data = {.context = context};
    if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING)
        data.resourceHandle.stream = descriptor;
    else
        data.resourceDescriptor = descriptor;
    callback(subscriber_context, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

static void load_module(CUcontext context, const char *path) {
    FILE *file = fopen(path, "re");
    if (!file)
        fake_violation("FAKE_CUBIN names no file");

    char *cubin = fake_reserve(MAX_CUBIN_BYTES);
    size_t size = fread(cubin, 1, MAX_CUBIN_BYTES, file);
    (void)fclose(file);

    CUpti_ModuleResourceData module = {.moduleId = 1, .cubinSize = size, .pCubin = cubin};
    on_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, context, &module);
}

static void on_context(CUcontext context, bool is_created) {
    if (!is_created) {
        on_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
        return;
    }

    on_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, NULL);
    const char *cubin = getenv("FAKE_CUBIN");
    if (cubin)
        load_module(context, cubin);
}

static const struct fake_hooks hooks = {
    .call = on_call,
    .context = on_context,
    .green_context = fake_trace_green_context,
    .resource = on_resource,
    .work = fake_trace_work,
};

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                              void *context, CUpti_SubscriberParams *parameters) {
    ENTER(0);
    const char *rival = subscribed_callback ? "gpuprof" : getenv("FAKE_RIVAL");
    if (rival) {
        (void)snprintf(parameters->oldSubscriberName, parameters->oldSubscriberSize, "%s", rival);
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }

    subscriber_context = context;
    subscribed_callback = callback;
    *subscriber = (CUpti_SubscriberHandle)&subscribed_callback;
    fake_set_hooks(&hooks);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    subscribed_callback = NULL;
    return CUPTI_SUCCESS;
}

/* A script calls this for a finalization that the library cannot intercept. */
CUptiResult fake_finalize(void);
CUptiResult fake_finalize(void) {
    fake_stop_tracing();
    cuptiUnsubscribe(NULL);
    fake_set_finalized();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    fake_set_being_freed(true);
    fake_sleep(FINALIZE_NS);
    fake_set_being_freed(false);
    return fake_finalize();
}

CUptiResult cuptiGetGlobalCallbackState(uint32_t *enabled, CUpti_CallbackDomain domain,
                                        CUpti_CallbackId id) {
    fake_check_not_being_freed();
    if (fake_is_finalized())
        return CUPTI_ERROR_NOT_INITIALIZED;

    *enabled = enabled_calls[id];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackState(uint32_t *enabled, CUpti_SubscriberHandle subscriber,
                                  CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (fake_is_finalized())
        fake_violation("a finalized CUPTI was asked about its subscriber");

    *enabled = enabled_calls[id];
    return subscribed_callback ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    ENTER(id);
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id >= CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED &&
        fake_setting("FAKE_VERSION", CUPTI_13_0) < CUPTI_13_0)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (id >= fake_setting("FAKE_DRIVER_CALLS", CUPTI_DRIVER_TRACE_CBID_SIZE))
        return CUPTI_ERROR_INVALID_PARAMETER;

    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        enabled_calls[id] = enable;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        enabled_resources[id] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    ENTER(domain);
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return CUPTI_SUCCESS;

    for (int id = 0; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++)
        enabled_calls[id] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;

    *name = call_names[id] ? call_names[id] : "cuSomethingElse";
    return CUPTI_SUCCESS;
}
