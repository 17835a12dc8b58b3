#include "inject/trace/actions.h"

#include "cuda/quirks.h"
#include "inject/trace/graph_nodes.h"
#include "inject/trace/lineage_hooks.h"
#include "inject/trace/tracing_switch.h"

/* The first parameters of the calls that are looked into, as in generated_cuda_meta.h. */

struct cache_parameters {
    CUfunction function; /* or a CUkernel */
    CUfunc_cache config;
};

struct change_parameters {
    CUgraphExec graph;
    CUgraph source; /* of an update */
};

struct retain_parameters {
    CUcontext *context;
    CUdevice device;
};

struct stream_parameters {
    CUstream *stream;
    unsigned flags;
};

static CUgraphExec given_graph(const CUpti_CallbackData *call) {
    return *(const CUgraphExec *)call->functionParams;
}

/* Tracing is not switched during a capture, which a call of CUPTI's into CUDA could ruin. */
static void begin_stream_capture(struct tracer *tracer) {
    if (tracer->tracing_switch)
        tracing_switch_hold(tracer->tracing_switch);
    tracer->stream_captures++;
    stacks_expect_launches();
    tracer->observer.before_stream_capture(tracer->observer.context);
}

static void follow_entry(struct thread_state *state, enum call_action action,
                         const CUpti_CallbackData *call) {
    struct tracer *tracer = state->tracer;
    const struct tracer_observer *observer = &tracer->observer;
    const struct retain_parameters *retain = call->functionParams;

    switch (action) {
    case ACTION_BEGIN_CAPTURE:
        begin_stream_capture(tracer);
        break;
    case ACTION_RETAIN_CONTEXT:
        observer->context_changed(observer->context, CONTEXT_COMING, retain->device, NULL);
        break;
    case ACTION_RELEASE_CONTEXT:
        /* By the time the driver tells of a context's end, it may hold locks that the PC sampler's
         * thread would need. */
        if (observer->pause_pc_sampling) {
            observer->pause_pc_sampling(observer->context, true);
            observer->pause_pc_sampling(observer->context, false);
        }
        break;
    case ACTION_MAKE_GRAPH:
        if (observer->before_instantiation)
            observer->before_instantiation(observer->context);
        graph_nodes_begin(state, true);
        break;
    case ACTION_CHANGE_GRAPH:
    case ACTION_UPDATE_GRAPH:
        graph_nodes_begin(state, false);
        break;
    case ACTION_DESTROY_GRAPH:
        if (tracer->tracing_switch)
            tracing_switch_remove_graph(tracer->tracing_switch, given_graph(call));
        break;
    case ACTION_RECORD_EVENT:
        if (call->context)
            observer->before_event(observer->context, actions_current_device(state, call));
        break;
    default:
        break;
    }
}

static void end_stream_capture(struct tracer *tracer) {
    /* The capture may have begun before gpuprof was there. */
    if (atomic_fetch_sub(&tracer->stream_captures, 1) <= 0)
        tracer->stream_captures++;
    else if (tracer->tracing_switch)
        tracing_switch_release(tracer->tracing_switch);
}

static bool has_ended_capture(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

/* The call's first parameter is where the new graph goes. */
static CUgraphExec made_graph(const CUpti_CallbackData *call, CUresult result) {
    if (result != CUDA_SUCCESS)
        return NULL;
    return **(CUgraphExec *const *)call->functionParams;
}

static void end_graph_call(struct thread_state *state, CUgraphExec graph) {
    struct tracing_switch *tracing = state->tracer->tracing_switch;
    size_t kernel_count = state->graph_call == GRAPH_CALL_MAKES ? state->graph_nodes.count : 0;
    if (tracing && graph)
        tracing_switch_change_graph(tracing, graph, (uint32_t)kernel_count);
    graph_nodes_end(state, graph);
}

static void warn_of_lost_kernels(const struct tracer *tracer) {
    static atomic_bool warned;
    if (cupti_loses_kernels_after_conditions(&tracer->cupti) && !atomic_exchange(&warned, true))
        tracer_warn("kernels may be missing: after a graph with a conditional node, CUPTI 12.6 can "
                    "leave out the next graph's first; set GPUPROF_CUPTI to 12.8 or later");
}

static void follow_success(struct tracer *tracer, enum call_action action,
                           const CUpti_CallbackData *call) {
    const struct tracer_observer *observer = &tracer->observer;
    const struct cache_parameters *cache = call->functionParams;
    const struct stream_parameters *stream = call->functionParams;

    switch (action) {
    case ACTION_SET_CACHE_CONFIG:
        observer->cache_config_set(observer->context, cache->function, cache->config);
        break;
    case ACTION_MAKE_CONDITION:
        tracer->has_conditions = true;
        warn_of_lost_kernels(tracer);
        if (tracer->tracing_switch)
            tracing_switch_note_condition(tracer->tracing_switch);
        break;
    case ACTION_CREATE_STREAM:
        if (stream->flags & CU_STREAM_NON_BLOCKING)
            tracer->has_independent_streams = true;
        else
            tracer->blocking_stream_count++;
        break;
    case ACTION_CREATE_GREEN_STREAM:
        tracer->has_independent_streams = true;
        break;
    case ACTION_SHARE_MEMORY:
        tracer->shares_memory = true;
        tracer->has_peers = true;
        break;
    case ACTION_READ_EVENTS:
        observer->events_read(observer->context);
        break;
    default:
        break;
    }
}

/* Follows the nodes' ranges through a call that returns. */
static void follow_lineage(struct thread_state *state, enum call_action action,
                           const CUpti_CallbackData *call, CUresult result) {
    const struct change_parameters *change = call->functionParams;
    const CUstream *stream = call->functionParams;
    bool succeeded = result == CUDA_SUCCESS;

    switch (action) {
    case ACTION_BEGIN_CAPTURE:
        if (succeeded)
            lineage_hooks_begin_capture(*stream);
        break;
    case ACTION_END_CAPTURE:
        if (has_ended_capture(result))
            lineage_hooks_end_capture(*stream);
        break;
    case ACTION_MAKE_GRAPH:
        lineage_hooks_end_call(state, made_graph(call, result));
        break;
    case ACTION_CHANGE_GRAPH:
    case ACTION_UPDATE_GRAPH:
        if (succeeded && action == ACTION_UPDATE_GRAPH)
            lineage_hooks_graph_updated(state, change->graph, change->source);
        lineage_hooks_end_call(state, succeeded ? change->graph : NULL);
        break;
    default:
        break;
    }
}

static void follow_exit(struct thread_state *state, enum call_action action,
                        const CUpti_CallbackData *call, CUresult result) {
    struct tracer *tracer = state->tracer;
    const struct tracer_observer *observer = &tracer->observer;
    follow_lineage(state, action, call, result);

    switch (action) {
    case ACTION_BEGIN_CAPTURE:
        if (result != CUDA_SUCCESS)
            end_stream_capture(tracer);
        break;
    case ACTION_END_CAPTURE:
        if (has_ended_capture(result))
            end_stream_capture(tracer);
        break;
    case ACTION_RETAIN_CONTEXT:
    case ACTION_CREATE_CONTEXT:
        observer->context_changed(observer->context, CONTEXT_READY, -1, NULL);
        break;
    case ACTION_MAKE_GRAPH:
        end_graph_call(state, made_graph(call, result));
        break;
    case ACTION_CHANGE_GRAPH:
    case ACTION_UPDATE_GRAPH:
        end_graph_call(state, given_graph(call));
        break;
    case ACTION_PROFILER_START:
    case ACTION_PROFILER_STOP:
        observer->profiler_switched(observer->context, action == ACTION_PROFILER_START);
        tracer->profiler_switched(tracer->owner, action == ACTION_PROFILER_START);
        break;
    default:
        if (result == CUDA_SUCCESS)
            follow_success(tracer, action, call);
    }
}

void actions_follow(struct thread_state *state, enum call_action action,
                    const CUpti_CallbackData *call, CUresult result) {
    if (call->callbackSite == CUPTI_API_ENTER)
        follow_entry(state, action, call);
    else
        follow_exit(state, action, call, result);
}
