/* CUPTI keeps one word for us between a call's two callbacks, `correlationData`. It holds the
 * call's start, or 0 if the call is not being recorded. */
#include "inject/trace/calls.h"

#include <string.h>

#include "inject/trace/actions.h"
#include "inject/trace/launch_parameters.h"
#include "inject/trace/local_memory.h"
#include "inject/trace/memory_calls.h"
#include "inject/trace/model_key.h"
#include "inject/trace/routine_launch.h"
#include "inject/trace/tracing_switch.h"

/* CUPTI's name goes away with its module, so launches refer to a copy. Names are long, so they are
 * compared only for a function that is new, or after an unload, when its handle may be another's.
 */
static const struct symbol *kernel_symbol(struct thread_state *state, const char *name) {
    if (!name)
        return symbol_intern("(unknown)");

    uint64_t unloads = atomic_load_explicit(&state->tracer->unload_count, memory_order_relaxed);
    uint64_t key = hash_combine((uintptr_t)name + (unloads << 48), (uintptr_t)state->site.function);
    key = hash_combine(key, (uintptr_t)state->site.context);
    struct cached_symbol *cached = &state->symbol_cache[key % SYMBOL_CACHE_SIZE];

    state->site.has_run_kernel = cached->key == key && cached->symbol && state->site.function;
    if (!state->site.has_run_kernel)
        *cached = (struct cached_symbol){key, symbol_intern(name)};
    return cached->symbol;
}

ALWAYS_INLINE void site_set_function(struct launch_site *site, CUfunction function,
                                     const unsigned *dimensions, void **arguments) {
    site->function = function;
    site->dimensions = dimensions;
    site->arguments = arguments;
    site->identity = hash_combine(hash_bytes(dimensions, DIMENSION_COUNT * sizeof *dimensions),
                                  (uintptr_t)function);
}

static void site_read_parameters(struct launch_site *site, struct call_class class,
                                 const void *parameters) {
    const struct launch_parameters *launch = parameters;
    const struct launch_ex_parameters *ex = parameters;
    const struct graph_parameters *graph = parameters;

    if (class.action == ACTION_LAUNCH) {
        site->stream = launch->stream;
        site_set_function(site, launch->function, launch->dimensions, launch->arguments);
    } else if (class.action == ACTION_LAUNCH_EX && ex->config) {
        site->stream = ex->config->hStream;
        site_set_function(site, ex->function, (const unsigned *)ex->config, ex->arguments);
    } else if (class.action == ACTION_LAUNCH_GRAPH) {
        site->stream = graph->stream;
        site->graph = graph->graph;
        site->identity = hash_combine(0, (uintptr_t)graph->graph);
    }

    if (!site->stream && class.per_thread_stream)
        site->stream = CU_STREAM_PER_THREAD;
}

static bool is_being_captured(struct tracer *tracer, CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (atomic_load_explicit(&tracer->stream_captures, memory_order_relaxed) > 0 && stream)
        tracer->driver.stream_is_capturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void keep_to_budget(struct thread_state *state, struct call_class class,
                           const CUpti_CallbackData *call) {
    struct tracer *tracer = state->tracer;
    if (!tracer->tracing_switch || !call_launches_work(class.kind) ||
        memory_calls_replace_records(class.action))
        return;

    /* A copy that goes into a graph runs nothing now, so it must not stand for one that does. */
    uint64_t key = 0;
    if (call_launches_kernels(class.kind) || !tracer->stream_captures)
        key = model_key_of(state, class, call->functionParams);
    tracing_switch_enter(tracer->tracing_switch, state, key);
}

static struct call_stack stack_of_site(const struct thread_state *state) {
    const struct launch_site *site = &state->site;
    if (!call_launches_work(site->kind))
        return stacks_of_call(site->thread);
    if (!(site->call_flags & CALL_UNTRACED))
        return stacks_of_launch(site->thread, STACK_FOR_TRACED);

    bool wants_stack = site->kind == CALL_COPY || routine_is_stack_due(&state->routine);
    return stacks_of_launch(site->thread, wants_stack ? STACK_FOR_UNTRACED : STACK_NOT_NEEDED);
}

/* Returns false if nothing runs now, because the work goes into a graph. */
static bool launch_enter(struct thread_state *state, struct call_class class,
                         const CUpti_CallbackData *call) {
    const struct tracer_observer *observer = &state->tracer->observer;
    if (UNLIKELY(state->needs_introduction))
        thread_state_introduce(state);

    struct launch_site *site = &state->site;
    *site = (struct launch_site){
        .kind = class.kind,
        .call_name = call->functionName,
        .thread = state->journal->thread,
        .correlation = call->correlationId,
        .context = call->context,
        .range_hint = state->range_hint,
    };
    site_read_parameters(site, class, call->functionParams);

    if (call_launches_kernels(class.kind) && is_being_captured(state->tracer, site->stream)) {
        if (observer->launch_captured)
            observer->launch_captured(observer->context, site);
        return false;
    }

    site->device = actions_current_device(state, call);
    if (class.kind == CALL_KERNEL) {
        site->kernel = kernel_symbol(state, call->symbolName);
        site->identity ^= site->kernel->id; /* an unloaded function's handle is used again */
    }

    state->in_launch = true;
    keep_to_budget(state, class, call);
    site->stack = stack_of_site(state);
    if (observer->before_launch)
        observer->before_launch(observer->context, site);
    return true;
}

static void unrecorded_launch_enter(struct thread_state *state, struct call_class class,
                                    const CUpti_CallbackData *call) {
    const struct tracer_observer *observer = &state->tracer->observer;
    atomic_uint *kernel_count = &state->tracer->unrecorded_kernel_count;
    if (UNLIKELY(*kernel_count < UNRECORDED_KERNELS_COUNTED) && call_launches_kernels(class.kind))
        (*kernel_count)++;

    if (call_launches_work(class.kind) && !state->is_inside_barrier) {
        launch_barrier_enter(&state->tracer->barrier);
        state->is_inside_barrier = true;
        state->barrier_correlation = call->correlationId;
    }

    stacks_of_launch(state->journal->thread, STACK_NOT_NEEDED);
    if (!observer->launch_unrecorded)
        return;

    state->site = (struct launch_site){
        .kind = class.kind, .correlation = call->correlationId, .context = call->context};
    state->in_launch = true;
    observer->launch_unrecorded(observer->context, &state->site);
}

/* Should the call take long or never return, the worker can tell what it is. */
static void name_blocking_call(struct thread_state *state, struct call_class class,
                               const CUpti_CallbackData *call, bool launches) {
    uint64_t start_ns = *call->correlationData;
    if (launches) {
        journal_name_call(state->journal, call->functionName, state->site.stack.use.id, start_ns);
    } else if (class.kind == CALL_WAIT) {
        journal_name_call(state->journal, call->functionName, state->wait_stack.use.id, start_ns);
        journal_set_wait(state->journal, start_ns);
    } else if (!call_has_launch_id(class.kind)) {
        journal_begin_other(state->journal, call->functionName, start_ns);
    }
}

/* The first launch of a kernel may load or compile it, and that of a graph uploads it. */
static bool may_load_code(const struct launch_site *site) {
    if (LIKELY(site->has_run_kernel) || !call_launches_kernels(site->kind))
        return false;
    return !site->is_budgeted || site->model.novelty == LAUNCH_NEW;
}

void calls_enter(struct thread_state *state, struct activity *activity, struct call_class class,
                 const CUpti_CallbackData *call) {
    /* Of calls that nest, only the outermost is a launch. */
    bool launches = call_has_launch_id(class.kind) && !state->in_launch;
    *call->correlationData = 0;

    if (!atomic_load_explicit(&state->tracer->recording, memory_order_acquire)) {
        if (launches)
            unrecorded_launch_enter(state, class, call);
        return;
    }

    if (launches && atomic_load_explicit(&activity->is_flush_starved, memory_order_relaxed))
        activity_yield_to_flush(activity);
    if (launches)
        launches = launch_enter(state, class, call);
    else if (class.kind == CALL_WAIT)
        state->wait_stack = stacks_of_call(state->journal->thread);

    /* Read last, so that the call's time holds none of the observer's. */
    uint64_t start_ns = clock_now_ns();
    *call->correlationData = start_ns;

    if (launches && may_load_code(&state->site))
        journal_set_loading(state->journal, start_ns);
    if (launches)
        journal_begin_call(state->journal, call->correlationId, start_ns);
    if (UNLIKELY(!call_launches_kernels(class.kind)))
        name_blocking_call(state, class, call, launches);
}

static struct call_entry call_entry_of(const CUpti_CallbackData *call, enum call_kind kind,
                                       int result) {
    return (struct call_entry){
        .start_ns = *call->correlationData,
        .name = call->functionName,
        .correlation = call->correlationId,
        .result = (uint16_t)result,
        .kind = (uint8_t)kind,
    };
}

static void set_stack(struct call_entry *entry, struct call_stack stack) {
    entry->stack = stack.use;
    if (stack.is_partial)
        entry->flags |= CALL_PARTIAL_STACK;
}

/* False if the call was dropped. */
ALWAYS_INLINE bool append_call(struct thread_state *state, const void *payload, size_t size_bytes,
                               uint32_t local_bytes) {
    if (state->is_busy)
        return false;

    state->is_busy = true;
    struct entry *entry = journal_begin(state->journal, ENTRY_CALL, size_bytes);
    if (entry) {
        entry->small = local_bytes;
        memcpy(entry_payload(entry), payload, size_bytes);
        journal_commit(state->journal, entry);
    }
    state->is_busy = false;
    return entry != NULL;
}

static void record_call(struct thread_state *state, const CUpti_CallbackData *call,
                        enum call_kind kind, int result) {
    struct call_entry entry = call_entry_of(call, kind, result);
    append_call(state, &entry, sizeof entry, UNKNOWN_LOCAL_BYTES);
}

static bool record_launch(struct thread_state *state, struct call_class class,
                          const CUpti_CallbackData *call) {
    const struct launch_site *site = &state->site;
    struct call_entry entry = call_entry_of(call, class.kind, CUDA_SUCCESS);
    entry.kernel = site->kernel;
    entry.watch_key = site->watch_key;
    entry.model = site->model.id;
    entry.flags = (uint8_t)site->call_flags;
    if (site->measured)
        entry.flags |= CALL_MEASURED;
    set_stack(&entry, site->stack);
    entry.tracing = site->tracing;
    entry.has_memory_entry = memory_calls_replace_records(class.action);

    uint32_t local_bytes = UNKNOWN_LOCAL_BYTES;
    if (site->kernel && !(site->call_flags & CALL_UNTRACED))
        local_bytes = local_memory_of_launch(state);
    bool was_recorded = append_call(state, &entry, sizeof entry, local_bytes);

    if (class.kind == CALL_MEMORY || class.kind == CALL_COPY)
        memory_calls_record(state->tracer, class.action, call);
    return was_recorded;
}

/* Leaves the context 0 unless it is sure what the call waited for. */
static void name_awaited(const struct cupti *cupti, struct call_class class,
                         const CUpti_CallbackData *call, struct wait_entry *wait) {
    CUcontext context = call->context;
    if (class.action == ACTION_NONE || !context || !cupti->GetContextId || !cupti->GetStreamIdEx)
        return;

    if (class.action == ACTION_WAIT_FOR_STREAM) {
        CUstream stream = *(const CUstream *)call->functionParams;
        CUptiResult result =
            cupti->GetStreamIdEx(context, stream, class.per_thread_stream, &wait->stream);
        if (result != CUPTI_SUCCESS || !wait->stream)
            return;
    } else if (class.action == ACTION_WAIT_FOR_GIVEN_CONTEXT) {
        CUcontext given = *(const CUcontext *)call->functionParams;
        if (given)
            context = given;
    }

    uint32_t id = 0;
    if (cupti->GetContextId(context, &id) == CUPTI_SUCCESS)
        wait->context = id;
}

static void record_wait(struct thread_state *state, struct call_class class,
                        const CUpti_CallbackData *call, int result) {
    struct wait_entry wait = {call_entry_of(call, CALL_WAIT, result)};
    set_stack(&wait.call, state->wait_stack);
    if (result == CUDA_SUCCESS)
        name_awaited(&state->tracer->cupti, class, call, &wait);
    append_call(state, &wait, sizeof wait, UNKNOWN_LOCAL_BYTES);
    journal_set_wait(state->journal, 0);
}

static void record_other(struct thread_state *state, struct call_class class,
                         const CUpti_CallbackData *call, int result) {
    record_call(state, call, class.kind, result);
    journal_end_other(state->journal, *call->correlationData);
}

/* Whether this is the call that the thread's launch site describes. */
static bool is_current_launch(const struct thread_state *state, struct call_class class,
                              const CUpti_CallbackData *call) {
    return state->in_launch && !state->routine.in_progress &&
           state->site.correlation == call->correlationId && state->site.kind == class.kind;
}

static void launch_exit(struct thread_state *state, struct call_class class,
                        const CUpti_CallbackData *call, int result) {
    const struct tracer_observer *observer = &state->tracer->observer;
    bool succeeded = result == CUDA_SUCCESS;

    bool was_recorded = false;
    if (*call->correlationData) {
        if (succeeded)
            was_recorded = record_launch(state, class, call);
        else
            record_call(state, call, CALL_OTHER, result);
        journal_end_call(state->journal);
    }

    if (state->site.is_budgeted)
        tracing_switch_exit(state->tracer->tracing_switch, &state->site, was_recorded);
    if (observer->after_launch)
        observer->after_launch(observer->context, &state->site, succeeded);
    if (succeeded && state->site.is_routine && state->site.call_flags == CALL_UNTRACED)
        routine_learn(state, class, call);
    state->in_launch = false;
}

static void leave_barrier(struct thread_state *state, struct call_class class,
                          const CUpti_CallbackData *call) {
    if (!call_launches_work(class.kind) || state->barrier_correlation != call->correlationId)
        return;

    state->is_inside_barrier = false;
    launch_barrier_leave(&state->tracer->barrier);
}

void calls_exit(struct thread_state *state, struct call_class class, const CUpti_CallbackData *call,
                int result) {
    if (UNLIKELY(state->is_inside_barrier))
        leave_barrier(state, class, call);
    if (is_current_launch(state, class, call)) {
        launch_exit(state, class, call, result);
        return;
    }
    if (!*call->correlationData)
        return;

    if (class.kind == CALL_WAIT)
        record_wait(state, class, call, result);
    else if (call_has_launch_id(class.kind))
        record_call(state, call, CALL_OTHER, result); /* it was captured, or nested in a launch */
    else
        record_other(state, class, call, result);
}
