#include "capture/callbacks.h"

#include <string.h>

#include "base/text.h"
#include "capture/graph_nodes.h"

/* The parameters of the calls that we look into, as in generated_cuda_meta.h. The cooperative
 * launch and the per-thread-stream variants begin the same way. */
struct launch_parameters {
    CUfunction function;
    unsigned dimensions[7]; /* grid, block, and dynamic shared memory */
    CUstream stream;
};

struct launch_ex_parameters {
    const CUlaunchConfig *config;
    CUfunction function;
};

struct graph_parameters {
    CUgraphExec graph;
    CUstream stream;
};

struct cache_parameters {
    CUfunction function; /* or a CUkernel */
    CUfunc_cache config;
};

struct retain_parameters {
    CUcontext *context;
    CUdevice device;
};

/* CUPTI's name goes away with its module, so launches refer to a copy. */
static const struct symbol *kernel_symbol(struct thread_state *state, const char *name) {
    if (!name)
        return symbol_intern("(unknown)");
    const struct symbol **cached =
        &state->symbol_cache[hash_combine(0, (uintptr_t)name) % SYMBOL_CACHE_SIZE];
    if (!*cached || strcmp((*cached)->text, name) != 0)
        *cached = symbol_intern(name);
    return *cached;
}

static void site_read_parameters(struct launch_site *site, enum call_action action,
                                 const void *parameters) {
    if (action == ACTION_LAUNCH) {
        const struct launch_parameters *launch = parameters;
        site->stream = launch->stream;
        site->function = launch->function;
        site->dimensions = launch->dimensions;
        site->identity = hash_combine(hash_bytes(launch->dimensions, sizeof launch->dimensions),
                                      (uintptr_t)launch->function);
    } else if (action == ACTION_LAUNCH_EX) {
        const struct launch_ex_parameters *launch = parameters;
        if (!launch->config)
            return;
        site->stream = launch->config->hStream;
        site->function = launch->function;
        site->dimensions = &launch->config->gridDimX;
        site->identity = hash_combine(hash_bytes(launch->config, 7 * sizeof(unsigned)),
                                      (uintptr_t)launch->function);
    } else if (action == ACTION_LAUNCH_GRAPH) {
        const struct graph_parameters *launch = parameters;
        site->stream = launch->stream;
        site->identity = hash_combine(0, (uintptr_t)launch->graph);
    }
}

static bool is_being_captured(struct capture *capture, CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (atomic_load_explicit(&capture->stream_captures, memory_order_relaxed) > 0 && stream)
        capture->driver.stream_is_capturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void launch_enter(struct thread_state *state, struct call_class class,
                         const CUpti_CallbackData *call) {
    struct capture *capture = state->capture;
    struct launch_site *site = &state->site;
    *site = (struct launch_site){
        .kind = class.kind,
        .thread = state->journal->thread,
        .correlation = call->correlationId,
        .context = call->context,
        .range_hint = state->range_hint,
    };
    site_read_parameters(site, class.action, call->functionParams);
    if (!site->stream && class.per_thread_stream)
        site->stream = CU_STREAM_PER_THREAD;
    if (class.kind <= CALL_GRAPH && is_being_captured(capture, site->stream)) {
        if (capture->observer.launch_captured)
            capture->observer.launch_captured(capture->observer.context, site);
        return; /* nothing runs now: the graph's launch will own this work */
    }
    if (call->context && state->context_uid != call->contextUid + 1 &&
        capture->driver.context_device(&state->context_device) == CUDA_SUCCESS)
        state->context_uid = call->contextUid + 1;
    site->device = state->context_device;
    if (class.kind == CALL_KERNEL) {
        site->kernel = kernel_symbol(state, call->symbolName);
        site->identity ^= site->kernel->id; /* an unloaded function's handle is used again */
    }
    state->in_launch = true;
    if (capture->observer.before_launch)
        capture->observer.before_launch(capture->observer.context, site);
}

static void call_record(struct thread_state *state, const CUpti_CallbackData *call,
                        enum call_kind kind, const struct launch_site *site, int result) {
    if (state->is_busy)
        return;
    state->is_busy = true;
    struct entry *entry = journal_begin(state->journal, ENTRY_CALL, sizeof(struct call_entry));
    if (entry) {
        *(struct call_entry *)entry_payload(entry) = (struct call_entry){
            .start_ns = *call->correlationData,
            .name = call->functionName,
            .kernel = site ? site->kernel : NULL,
            .watch_key = site ? site->watch_key : 0,
            .correlation = call->correlationId,
            .result = (uint16_t)result,
            .kind = (uint8_t)kind,
            .measured = site && site->measured,
            .tracing = site ? site->tracing : LAUNCH_TRACED,
        };
        journal_commit(state->journal, entry);
    }
    state->is_busy = false;
}

static void call_enter(struct thread_state *state, struct activity *activity,
                       struct call_class class, const CUpti_CallbackData *call) {
    bool launches = call_kind_launches(class.kind) && !state->in_launch;
    if (launches && atomic_load_explicit(&activity->is_flush_starved, memory_order_relaxed))
        activity_yield_to_flush(activity);
    if (launches)
        launch_enter(state, class, call);
    uint64_t now_ns = clock_now_ns();
    *call->correlationData = now_ns;
    if (launches && state->in_launch) {
        atomic_store_explicit(&state->journal->call_correlation, call->correlationId,
                              memory_order_relaxed);
        atomic_store_explicit(&state->journal->call_start_ns, now_ns, memory_order_release);
    }
}

static void unrecorded_enter(struct thread_state *state, struct call_class class,
                             const CUpti_CallbackData *call) {
    const struct capture_observer *observer = &state->capture->observer;
    if (!observer->launch_unrecorded || !call_kind_launches(class.kind) || state->in_launch)
        return;
    state->site = (struct launch_site){
        .kind = class.kind, .correlation = call->correlationId, .context = call->context};
    state->in_launch = true;
    observer->launch_unrecorded(observer->context, &state->site);
}

static bool is_launch_in_hand(const struct thread_state *state, struct call_class class,
                              const CUpti_CallbackData *call) {
    return state->in_launch && state->site.correlation == call->correlationId &&
           state->site.kind == class.kind;
}

static void launch_exit(struct thread_state *state, int result) {
    const struct capture_observer *observer = &state->capture->observer;
    if (observer->after_launch)
        observer->after_launch(observer->context, &state->site, !result);
    state->in_launch = false;
}

static void call_exit(struct thread_state *state, struct call_class class,
                      const CUpti_CallbackData *call, int result) {
    struct launch_site *site = &state->site;
    if (!is_launch_in_hand(state, class, call)) {
        call_record(state, call, call_kind_launches(class.kind) ? CALL_OTHER : class.kind, NULL,
                    result);
        return;
    }
    call_record(state, call, result ? CALL_OTHER : class.kind, result ? NULL : site, result);
    atomic_store_explicit(&state->journal->call_start_ns, 0, memory_order_release);
    launch_exit(state, result);
}

static void warn_of_lost_kernels(const struct capture *capture) {
    static atomic_bool warned;
    if (cupti_loses_kernels_after_conditions(&capture->cupti) && !atomic_exchange(&warned, true))
        capture_warn(
            "kernels may be missing: after a graph with a conditional node, CUPTI 12.6 can "
            "leave out the next graph's first; set GPUPROF_CUPTI to 12.8 or later");
}

/* These matter inside and outside the window of recording. */
static void follow_action(struct capture *capture, enum call_action action,
                          const CUpti_CallbackData *call, CUresult result) {
    const struct capture_observer *observer = &capture->observer;
    bool entering = call->callbackSite == CUPTI_API_ENTER;
    if (action == ACTION_BEGIN_CAPTURE && entering) {
        capture->stream_captures++;
        if (observer->before_stream_capture)
            observer->before_stream_capture(observer->context);
    } else if ((action == ACTION_BEGIN_CAPTURE && result) ||
               (action == ACTION_END_CAPTURE && !entering &&
                (!result || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                 result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED))) {
        if (--capture->stream_captures < 0) /* it began before we were there */
            capture->stream_captures++;
    } else if (action == ACTION_RETAIN_CONTEXT && entering && observer->context_changed) {
        const struct retain_parameters *parameters = call->functionParams;
        observer->context_changed(observer->context, CONTEXT_COMING, parameters->device, NULL);
    } else if ((action == ACTION_RETAIN_CONTEXT || action == ACTION_CREATE_CONTEXT) && !entering &&
               observer->context_changed) {
        observer->context_changed(observer->context, CONTEXT_READY, -1, NULL);
    } else if (action == ACTION_SET_CACHE_CONFIG && !entering && !result &&
               observer->cache_config_set) {
        const struct cache_parameters *parameters = call->functionParams;
        observer->cache_config_set(observer->context, parameters->function, parameters->config);
    } else if (action == ACTION_MAKE_CONDITION && !entering && !result) {
        warn_of_lost_kernels(capture);
    } else if (action >= ACTION_PROFILER_START && !entering) {
        if (observer->profiler_switched)
            observer->profiler_switched(observer->context, action == ACTION_PROFILER_START);
        if (capture->profiler_switched)
            capture->profiler_switched(capture->owner, action == ACTION_PROFILER_START);
    }
}

/* The first parameter is the graph, or where a new one goes. */
static void follow_graph(struct thread_state *state, enum call_action action,
                         const CUpti_CallbackData *call, CUresult result) {
    if (call->callbackSite == CUPTI_API_ENTER)
        graph_nodes_begin(state, action == ACTION_MAKE_GRAPH);
    else if (action == ACTION_CHANGE_GRAPH)
        graph_nodes_end(state, *(const CUgraphExec *)call->functionParams);
    else
        graph_nodes_end(state, result ? NULL : **(CUgraphExec *const *)call->functionParams);
}

static void on_call(struct thread_state *state, const struct callbacks *callbacks,
                    struct call_class class, const CUpti_CallbackData *call) {
    bool entering = call->callbackSite == CUPTI_API_ENTER;
    int result =
        entering || !call->functionReturnValue ? 0 : *(const int *)call->functionReturnValue;
    if (UNLIKELY(call_sets_graph_nodes(class))) {
        follow_graph(state, class.action, call, (CUresult)result);
        if (!callbacks->records_every_call)
            return;
    }
    if (UNLIKELY(class.action >= ACTION_BEGIN_CAPTURE))
        follow_action(state->capture, class.action, call, (CUresult)result);
    if (!call->correlationData)
        return;
    if (entering) {
        *call->correlationData = 0;
        if (atomic_load_explicit(&state->capture->recording, memory_order_acquire))
            call_enter(state, callbacks->activity, class, call);
        else
            unrecorded_enter(state, class, call);
    } else if (*call->correlationData) {
        call_exit(state, class, call, result);
    } else if (is_launch_in_hand(state, class, call)) {
        launch_exit(state, result);
    }
}

static void on_resource(struct thread_state *state, CUpti_CallbackId id,
                        const CUpti_ResourceData *data) {
    const struct capture *capture = state->capture;
    const CUpti_GraphData *graph = data->resourceDescriptor;
    const struct capture_observer *observer = &capture->observer;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        uint32_t device = 0;
        if (!capture->cupti.GetDeviceId || capture->cupti.GetDeviceId(data->context, &device))
            return;
        capture_append(ENTRY_CONTEXT, device, NULL, 0, NULL, 0);
        if (observer->context_changed)
            observer->context_changed(observer->context, CONTEXT_COMING, (int)device,
                                      data->context);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING && observer->context_changed) {
        observer->context_changed(observer->context, CONTEXT_GOING, -1, data->context);
    } else if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING && observer->stream_going) {
        observer->stream_going(observer->context, data->resourceHandle.stream);
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED && observer->module_loaded) {
        const CUpti_ModuleResourceData *module = data->resourceDescriptor;
        observer->module_loaded(observer->context, module->pCubin, module->cubinSize);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED || id == CUPTI_NODE_PARAMETERS_SET) {
        graph_nodes_note(state, graph->node);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) {
        graph_nodes_drop(state, graph->node);
    } else if (id == CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING) {
        graph_nodes_forget(capture, graph->graphExec);
    }
}

static void on_fatal_error(struct callbacks *callbacks, const CUpti_StateData *data) {
    if (!atomic_exchange(&callbacks->reported_fatal_error, true))
        capture_warn("CUPTI has shut itself down, so GPU work from here on is missing: %.300s",
                     data->notification.message ? data->notification.message : "it gave no reason");
}

static void CUPTIAPI on_callback(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data) {
    struct callbacks *callbacks = context;
    /* CUPTI's own code counts too, which it may unload while gpuprof calls it. */
    if (UNLIKELY(domain == CUPTI_CB_DOMAIN_RESOURCE &&
                 id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING))
        callbacks->capture->has_stale_names = true;
    if (callbacks->capture != capture_active || (capture_thread && capture_thread->quiet))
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

/* A CUPTI that is newer than the driver names calls that the driver lacks, and refuses them. */
static int enable(const struct callbacks *callbacks, CUpti_CallbackDomain domain, uint32_t id,
                  const char *name, struct error *error) {
    const struct cupti *cupti = &callbacks->capture->cupti;
    char what[128];
    CUptiResult result = cupti->EnableCallback
                             ? cupti->EnableCallback(1, callbacks->subscriber, domain, id)
                             : CUPTI_ERROR_API_NOT_IMPLEMENTED;
    if (result == CUPTI_ERROR_INVALID_PARAMETER && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
        id != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
        return 0;
    text_format(what, sizeof what, "cuptiEnableCallback for %s (%u)", name, id);
    return cupti_check(cupti, what, result, error);
}

static int enable_driver_calls(struct callbacks *callbacks, struct error *error) {
    const struct cupti *cupti = &callbacks->capture->cupti;
    int code = 0;
    for (uint32_t id = 0; id < CALLBACK_ID_LIMIT; id++)
        callbacks->classes[id].kind = CALL_OTHER;
    /* Ids are dense, and CUPTI refuses those past its last. */
    for (uint32_t id = 1, unnamed = 0; id < CALLBACK_ID_LIMIT && unnamed < 64 && !code; id++) {
        const char *name = NULL;
        CUptiResult result = cupti->GetCallbackName
                                 ? cupti->GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name)
                                 : CUPTI_ERROR_API_NOT_IMPLEMENTED;
        if (result != CUPTI_ERROR_INVALID_PARAMETER)
            code = cupti_check(cupti, "cuptiGetCallbackName", result, error);
        if (result || !name) {
            unnamed++;
            continue;
        }
        unnamed = 0;
        callbacks->classes[id] = call_classify(name);
        if (callbacks->classes[id].wanted ||
            (call_sets_graph_nodes(callbacks->classes[id]) && cupti_keeps_unloaded_names(cupti)))
            code = enable(callbacks, CUPTI_CB_DOMAIN_DRIVER_API, id, name, error);
    }
    if (!code && !callbacks->classes[CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel].wanted)
        code = error_set(error, EIO, "CUPTI does not name its callbacks; run 'gpuprof doctor'");
    return code;
}

static int enable_resources(const struct callbacks *callbacks, struct error *error) {
    const struct capture *capture = callbacks->capture;
    bool checks_names = cupti_keeps_unloaded_names(&capture->cupti);
    const struct {
        CUpti_CallbackId id;
        bool wanted;
    } resources[] = {
        {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, true},
        {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, true},
        {CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, true},
        {CUPTI_CBID_RESOURCE_MODULE_LOADED, capture->observer.module_loaded},
        {CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, checks_names},
        {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, checks_names},
        {CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, checks_names},
        {CUPTI_NODE_PARAMETERS_SET, checks_names},
        {CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING, checks_names},
    };
    int code = 0;
    for (size_t i = 0; i < ARRAY_SIZE(resources) && !code; i++)
        if (resources[i].wanted)
            code =
                enable(callbacks, CUPTI_CB_DOMAIN_RESOURCE, resources[i].id, "a resource", error);
    return code;
}

int callbacks_subscribe(struct callbacks *callbacks, struct capture *capture,
                        struct activity *activity, bool every_call, struct error *error) {
    const struct cupti *cupti = &capture->cupti;
    callbacks->capture = capture;
    callbacks->activity = activity;
    callbacks->records_every_call = every_call;
    int code = cupti_subscribe(cupti, &callbacks->subscriber, on_callback, callbacks, error);
    if (code)
        return code;
    code = enable_driver_calls(callbacks, error);
    if (!code)
        code = enable_resources(callbacks, error);
    if (!code && every_call)
        code = CUPTI_CALL(cupti, error, EnableDomain, 1, callbacks->subscriber,
                          CUPTI_CB_DOMAIN_DRIVER_API);
    if (!code && every_call)
        code = CUPTI_CALL(cupti, error, EnableDomain, 1, callbacks->subscriber,
                          CUPTI_CB_DOMAIN_RUNTIME_API);
    struct error ignored;
    if (code)
        CUPTI_CALL(cupti, &ignored, Unsubscribe, callbacks->subscriber);
    else
        CUPTI_CALL(cupti, &ignored, EnableCallback, 1, callbacks->subscriber, CUPTI_CB_DOMAIN_STATE,
                   CUPTI_CBID_STATE_FATAL_ERROR);
    capture->cupti.watched = code ? NULL : callbacks->subscriber;
    return code;
}
