#include "inject/trace/callbacks.h"

#include "base/text.h"
#include "cuda/quirks.h"
#include "inject/trace/actions.h"
#include "inject/trace/calls.h"
#include "inject/trace/graph_nodes.h"
#include "inject/trace/lineage_hooks.h"
#include "inject/trace/model_key.h"
#include "inject/trace/routine_launch.h"
#include "inject/trace/tracing_switch.h"

/* Callback ids are dense, so this many in a row without a name are past CUPTI's last. */
#define MAX_UNNAMED_IDS 64

static void on_call(struct thread_state *state, const struct callbacks *callbacks,
                    struct call_class class, const CUpti_CallbackData *call) {
    if (call_launches_work(class.kind) && state->tracer->tracing_switch && call->correlationData &&
        routine_take_call(state, class, call))
        return;

    bool is_entered = call->callbackSite == CUPTI_API_ENTER;
    int result = 0;
    if (!is_entered && call->functionReturnValue)
        result = *(const int *)call->functionReturnValue;

    if (UNLIKELY(class.kind == CALL_OTHER)) {
        actions_follow(state, class.action, call, (CUresult)result);
        if (class.use != CALL_RECORDED && !callbacks->records_every_call)
            return;
    }
    if (!call->correlationData)
        return;

    if (is_entered)
        calls_enter(state, callbacks->activity, class, call);
    else
        calls_exit(state, class, call, result);
}

static void on_context_created(struct tracer *tracer, CUcontext context) {
    if (atomic_fetch_add(&tracer->context_count, 1) > 0)
        tracer->has_peers = true;

    const struct tracer_observer *observer = &tracer->observer;
    uint32_t device = 0;
    if (!tracer->cupti.GetDeviceId || tracer->cupti.GetDeviceId(context, &device) != CUPTI_SUCCESS)
        return;

    tracer_append(ENTRY_CONTEXT, device, NULL, 0, NULL, 0);
    if (observer->context_changed)
        observer->context_changed(observer->context, CONTEXT_COMING, (int)device, context);
}

/* A handle of theirs may now come to stand for something else. */
static void void_routine_launches(const struct tracer *tracer) {
    if (tracer->tracing_switch)
        tracer->tracing_switch->gate.epoch++;
}

static void on_resource(struct thread_state *state, CUpti_CallbackId id,
                        const CUpti_ResourceData *data) {
    const struct tracer_observer *observer = &state->tracer->observer;
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    const CUpti_GraphData *graph = data->resourceDescriptor;

    switch (id) {
    case CUPTI_CBID_RESOURCE_CONTEXT_CREATED:
        on_context_created(state->tracer, data->context);
        break;
    case CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
        if (observer->context_changed)
            observer->context_changed(observer->context, CONTEXT_GOING, -1, data->context);
        break;
    case CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING:
        model_key_retire_stream(data->resourceHandle.stream);
        void_routine_launches(state->tracer);
        if (state->tracer->stream_captures)
            lineage_hooks_end_capture(data->resourceHandle.stream);
        if (observer->stream_going)
            observer->stream_going(observer->context, data->resourceHandle.stream);
        break;
    case CUPTI_CBID_RESOURCE_MODULE_LOADED:
        if (observer->module_loaded)
            observer->module_loaded(observer->context, module->pCubin, module->cubinSize);
        break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED:
        graph_nodes_note(state, graph->node);
        lineage_hooks_node_made(state, graph);
        break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED:
        lineage_hooks_node_cloned(state, graph);
        break;
    case CUPTI_NODE_UPDATED:
        lineage_hooks_node_updated(state, graph);
        break;
    case CUPTI_NODE_PARAMETERS_SET:
        graph_nodes_note(state, graph->node);
        break;
    case CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING:
        graph_nodes_drop(state, graph->node);
        lineage_hooks_node_going(state, graph->node);
        break;
    case CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING:
        graph_nodes_forget(state->tracer, graph->graphExec);
        break;
    default:
        break;
    }
}

static void on_fatal_error(struct callbacks *callbacks, const CUpti_StateData *data) {
    if (!atomic_exchange(&callbacks->reported_fatal_error, true))
        tracer_warn("CUPTI has shut itself down, so GPU work from here on is missing: %.300s",
                    text_or(data->notification.message, "it gave no reason"));
}

static void on_cubin_loaded(const struct tracer *tracer, const CUpti_ResourceData *data) {
    const struct tracer_observer *observer = &tracer->observer;
    const CUpti_ModuleResourceData *module = data->resourceDescriptor;
    if (!observer->cubin_loaded || tracer != tracer_current())
        return;

    int saved_errno = errno;
    observer->cubin_loaded(observer->context, module->pCubin, module->cubinSize);
    errno = saved_errno;
}

static void CUPTIAPI on_callback(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data) {
    struct callbacks *callbacks = context;
    struct tracer *tracer = callbacks->tracer;

    /* This counts on a quiet thread too: CUPTI may unload its own code while gpuprof calls it. */
    if (UNLIKELY(domain == CUPTI_CB_DOMAIN_RESOURCE &&
                 id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)) {
        tracer->unload_count++;
        void_routine_launches(tracer);
        tracer->has_stale_names = cupti_keeps_unloaded_names(&tracer->cupti);
    }

    /* So does this: asking about a function can make the driver load it. */
    if (UNLIKELY(domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED))
        on_cubin_loaded(tracer, data);

    if (tracer != tracer_current() || (tracer_thread && tracer_thread->quiet))
        return;
    struct thread_state *state = thread_state_get();
    if (!state || !state->journal)
        return;

    int saved_errno = errno;
    state->quiet++;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CALLBACK_ID_LIMIT)
        on_call(state, callbacks, callbacks->classes[id], data);
    else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
        on_call(state, callbacks, (struct call_class){.kind = CALL_RUNTIME}, data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_resource(state, id, data);
    else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
        on_fatal_error(callbacks, data);
    state->quiet--;
    errno = saved_errno;
}

static int enable(const struct callbacks *callbacks, CUpti_CallbackDomain domain, uint32_t id,
                  const char *name, struct error *error) {
    const struct cupti *cupti = &callbacks->tracer->cupti;
    CUptiResult result = CUPTI_ERROR_API_NOT_IMPLEMENTED;
    if (cupti->EnableCallback)
        result = cupti->EnableCallback(1, callbacks->subscriber, domain, id);

    /* A CUPTI that is newer than the driver names calls that the driver lacks, and refuses them. */
    if (result == CUPTI_ERROR_INVALID_PARAMETER && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
        id != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        return 0;

    char what[128];
    text_format(what, sizeof what, "cuptiEnableCallback for %s (%u)", name, id);
    return cupti_check(cupti, what, result, error);
}

/* Sets *name to NULL for an id that CUPTI does not know. */
static int read_call_name(const struct cupti *cupti, uint32_t id, const char **name,
                          struct error *error) {
    CUptiResult result = CUPTI_ERROR_API_NOT_IMPLEMENTED;
    if (cupti->GetCallbackName)
        result = cupti->GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, name);

    if (result == CUPTI_ERROR_INVALID_PARAMETER) {
        *name = NULL;
        return 0;
    }
    return cupti_check(cupti, "cuptiGetCallbackName", result, error);
}

static int enable_driver_calls(struct callbacks *callbacks, struct error *error) {
    for (uint32_t id = 0; id < CALLBACK_ID_LIMIT; id++)
        callbacks->classes[id].kind = CALL_OTHER;

    uint32_t last_named_id = 0;
    for (uint32_t id = 1; id < CALLBACK_ID_LIMIT && id <= last_named_id + MAX_UNNAMED_IDS; id++) {
        const char *name = NULL;
        int code = read_call_name(&callbacks->tracer->cupti, id, &name, error);
        if (code)
            return code;
        if (!name)
            continue;

        last_named_id = id;
        callbacks->classes[id] = call_classify(name);
        if (callbacks->classes[id].use == CALL_IGNORED)
            continue;

        code = enable(callbacks, CUPTI_CB_DOMAIN_DRIVER_API, id, name, error);
        if (code)
            return code;
    }

    if (callbacks->classes[CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel].use == CALL_IGNORED)
        return error_set(error, EIO, "CUPTI does not name its callbacks; run 'gpuprof doctor'");
    return 0;
}

static int enable_resources(const struct callbacks *callbacks, struct error *error) {
    static const CUpti_CallbackId resources[] = {
        CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_MODULE_LOADED,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING,
    };
    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        int code = enable(callbacks, CUPTI_CB_DOMAIN_RESOURCE, resources[i], "a resource", error);
        if (code)
            return code;
    }

    if (!cupti_tells_of_node_changes(&callbacks->tracer->cupti))
        return 0;

    int code = enable(callbacks, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_NODE_UPDATED, "a resource", error);
    if (code)
        return code;
    return enable(callbacks, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_NODE_PARAMETERS_SET, "a resource",
                  error);
}

static int enable_domain(const struct callbacks *callbacks, CUpti_CallbackDomain domain,
                         struct error *error) {
    const struct cupti *cupti = &callbacks->tracer->cupti;
    return CUPTI_CALL(cupti, error, EnableDomain, 1, callbacks->subscriber, domain);
}

static int enable_all_needed(struct callbacks *callbacks, struct error *error) {
    int code = enable_driver_calls(callbacks, error);
    if (code)
        return code;

    code = enable_resources(callbacks, error);
    if (code || !callbacks->records_every_call)
        return code;

    code = enable_domain(callbacks, CUPTI_CB_DOMAIN_DRIVER_API, error);
    if (code)
        return code;
    return enable_domain(callbacks, CUPTI_CB_DOMAIN_RUNTIME_API, error);
}

int callbacks_subscribe(struct callbacks *callbacks, struct tracer *tracer,
                        struct activity *activity, bool every_call, struct error *error) {
    struct cupti *cupti = &tracer->cupti;
    callbacks->tracer = tracer;
    callbacks->activity = activity;
    callbacks->records_every_call = every_call;

    int code = cupti_subscribe(cupti, &callbacks->subscriber, on_callback, callbacks, error);
    if (code)
        return code;

    struct error ignored;
    code = enable_all_needed(callbacks, error);
    if (code) {
        CUPTI_CALL(cupti, &ignored, Unsubscribe, callbacks->subscriber);
        return code;
    }

    /* Without this notice, the worker still finds out that CUPTI has shut itself down. */
    CUPTI_CALL(cupti, &ignored, EnableCallback, 1, callbacks->subscriber, CUPTI_CB_DOMAIN_STATE,
               CUPTI_CBID_STATE_FATAL_ERROR);
    cupti->watched = callbacks->subscriber;
    return 0;
}
