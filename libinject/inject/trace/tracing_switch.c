#include "inject/trace/tracing_switch.h"

/* What tracing costs on an H200. The GPU's part always counts, and the host's part as far as the
 * GPU waits for the host. */
#define LAUNCH_GPU_NS 400
#define GRAPH_HOST_NS 60000
#define NODE_GPU_NS 220
#define NODE_HOST_NS 600

#define MOST_CLOSING_NS (2 * MILLISECOND_NS)
/* Other threads get this long to leave their launches. If they do not, tracing does not stop: it
 * goes on for a while, since it has to be paid for in any case. But it does begin. */
#define STOPPING_WAIT_NS (200 * MICROSECOND_NS)
#define BEGINNING_WAIT_NS MILLISECOND_NS
/* Or this long, if they launch kernels. They then stand at a full queue, so the GPU has work. */
#define FULL_QUEUE_WAIT_NS (250 * MILLISECOND_NS)
#define RETRY_FUNDS_NS (2 * MILLISECOND_NS)

void tracing_switch_init(struct tracing_switch *tracing, struct activity *activity, double share) {
    *tracing = (struct tracing_switch){
        .activity = activity,
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .feedback = FIRST_TRACING_FEEDBACK,
        .is_tracing = true,
        .opened_ns = clock_now_ns(),
        .announced.end_ns = UINT64_MAX,
        .full_window_ns = BUDGET_SHORTEST_WINDOW_NS,
    };
    budget_init(&tracing->budget, share, tracing->opened_ns);
    launch_models_init(&tracing->models);
}

/* The static functions are called locked. */

static uint64_t host_cost_ns(const struct tracing_switch *tracing, uint64_t now_ns) {
    uint64_t gap_ns = subtract_or_zero(now_ns, tracing->budget.earned_until_ns);
    return tracing_delay_ns(gap_ns, stacks_cost_ns());
}

static uint64_t cost_of(const struct tracing_switch *tracing, const struct graph_model *graph,
                        uint64_t now_ns) {
    const struct tracing_feedback *feedback = &tracing->feedback;
    if (!graph)
        return LAUNCH_GPU_NS +
               (uint64_t)((double)host_cost_ns(tracing, now_ns) * feedback->kernels_awaited);

    double host_ns = GRAPH_HOST_NS + (double)graph->node_count * NODE_HOST_NS;
    return (uint64_t)graph->node_count * NODE_GPU_NS +
           (uint64_t)(host_ns * feedback->graphs_awaited);
}

/* False if other threads stay inside their launches. No further ones can enter meanwhile. */
static bool await_launches(const struct tracing_switch *tracing, uint64_t wait_ns) {
    uint64_t deadline_ns = clock_now_ns() + wait_ns;
    while (tracing->gate.launches_in_progress)
        if (clock_now_ns() > deadline_ns)
            return false;
    return true;
}

/* A launch that meets the beginning can cost its thread all later records. */
static void await_launches_to_begin(const struct tracing_switch *tracing) {
    if (await_launches(tracing, BEGINNING_WAIT_NS))
        return;

    uint64_t deadline_ns = clock_now_ns() + FULL_QUEUE_WAIT_NS;
    while (tracing->gate.launches_in_progress > tracing->transfers_in_progress &&
           clock_now_ns() < deadline_ns)
        clock_sleep_ns(STOPPING_WAIT_NS);
}

/* If CUPTI refuses, it is left on, or as near as it will go. */
static void set_resting(struct tracing_switch *tracing, bool is_resting) {
    static atomic_bool warned;
    tracing->gate.open_until_ns = 0;
    tracing->gate.epoch++;
    if (!is_resting)
        await_launches_to_begin(tracing);

    struct error error;
    tracing->is_resting = is_resting;
    if (!activity_set_resting(tracing->activity, is_resting, &error))
        return;

    tracing->is_resting = false;
    tracing->hold_count++;
    activity_set_resting(tracing->activity, false, &(struct error){0});
    if (!atomic_exchange(&warned, true))
        tracer_warn("tracing could not be switched %s, so from now on it keeps to no budget: %s",
                    is_resting ? "off" : "on", error.message);
}

static void announce(struct tracing_switch *tracing, struct interval launched) {
    const struct tracer_observer *observer = &tracing->activity->tracer->observer;
    uint64_t queued_ns = (uint64_t)tracing->feedback.queued_ns;
    tracing->announced = launched;

    struct interval running = {launched.start_ns + queued_ns, launched.end_ns};
    if (launched.end_ns != UINT64_MAX)
        running.end_ns += queued_ns;
    observer->tracing_planned(observer->context, running);
}

/* A full window is expected to last as long as the one before it. Any window that lasts longer than
 * expected may go on for good. */
static void announce_open_window(struct tracing_switch *tracing, uint64_t now_ns) {
    const struct budget *budget = &tracing->budget;
    if (tracing->announced.end_ns > now_ns)
        return;

    if (now_ns >= budget->opened_ns + tracing->full_window_ns)
        announce(tracing, (struct interval){budget->opened_ns, UINT64_MAX});
    else if (budget->window == WINDOW_FULL)
        announce(tracing,
                 (struct interval){budget->opened_ns, budget->opened_ns + tracing->full_window_ns});
}

static void announce_closed_window(struct tracing_switch *tracing, uint64_t now_ns) {
    uint64_t start_ns = tracing->announced.start_ns;
    if (tracing->announced.end_ns < tracing->opened_ns)
        return; /* it was too brief to be announced */

    announce(tracing, (struct interval){start_ns, now_ns});
    if (start_ns) /* the first window is longer than any other */
        tracing->full_window_ns = MAX(now_ns - start_ns, BUDGET_SHORTEST_WINDOW_NS);
}

static void record_change(bool is_on) {
    tracer_record(&(struct rare_event){.event = {.type = EVENT_TRACING, .tracing.is_on = is_on}});
}

static void keep_tracing(struct tracing_switch *tracing, uint64_t now_ns) {
    bool has_new_peers = !tracing->has_peers && tracing->activity->tracer->has_peers;
    if (has_new_peers)
        tracing->has_peers = true;
    if (tracing->is_resting || has_new_peers)
        set_resting(tracing, false);

    if (!tracing->is_tracing) {
        tracing->is_tracing = true;
        tracing->opened_ns = now_ns;
        tracing->open_graph_count = 0;
        tracing->closing_cost_ns = 0;
        record_change(true);
    }
    announce_open_window(tracing, now_ns);
}

static void begin_closing(struct tracing_switch *tracing, uint64_t now_ns) {
    tracing->is_tracing = false;
    record_change(false);
    announce_closed_window(tracing, now_ns);
}

static bool needs_closing_launch(const struct tracing_switch *tracing,
                                 const struct graph_model *graph) {
    return graph && graph->traced_ns && graph->traced_ns >= tracing->feedback.settled_ns;
}

/* CUPTI stays on for the window's other graphs, for as long as that is cheaper than switching it on
 * again for each. */
static bool awaits_graphs(const struct tracing_switch *tracing) {
    uint64_t worth_ns = MIN(tracing->open_graph_count * BUDGET_SWITCH_NS, MOST_CLOSING_NS);
    return tracing->closing_cost_ns < worth_ns;
}

static void make_closing_launch(struct tracing_switch *tracing, struct graph_model *graph) {
    if (tracing->is_resting) {
        set_resting(tracing, false);
        budget_charge(&tracing->budget, BUDGET_SWITCH_NS);
    }
    if (graph->traced_ns >= tracing->opened_ns && tracing->open_graph_count)
        tracing->open_graph_count--;
    graph->traced_ns = 0;
}

/* For a launch outside a window. Returns its flags, or 0 if it is to be traced after all. */
static uint32_t leave_untraced(struct tracing_switch *tracing, struct graph_model *graph,
                               const struct budget_launch *launch) {
    bool is_closing_launch = needs_closing_launch(tracing, graph);
    if (tracing->is_resting && !is_closing_launch)
        return CALL_UNTRACED;

    bool rests = !is_closing_launch && !awaits_graphs(tracing);
    if (rests && !await_launches(tracing, STOPPING_WAIT_NS)) {
        budget_prolong(&tracing->budget, RETRY_FUNDS_NS, launch->time_ns);
        return 0;
    }
    if (tracing->is_tracing)
        begin_closing(tracing, launch->time_ns);

    if (is_closing_launch)
        make_closing_launch(tracing, graph);
    else if (rests)
        set_resting(tracing, true);
    else
        tracing->closing_cost_ns += launch->cost_ns;

    budget_charge(&tracing->budget, launch->cost_ns);
    return CALL_UNTRACED | CALL_SLOWED;
}

static uint32_t trace(struct tracing_switch *tracing, struct graph_model *graph,
                      const struct model_match *match, uint64_t now_ns) {
    keep_tracing(tracing, now_ns);
    if (graph) {
        if (graph->traced_ns < tracing->opened_ns)
            tracing->open_graph_count++;
        graph->traced_ns = now_ns;
    }

    bool defines = match->id && match->novelty == LAUNCH_NEW;
    return defines ? CALL_DEFINES_MODEL : 0;
}

static void try_to_forget_models(struct tracing_switch *tracing) {
    tracing->gate.epoch++;
    if (!tracing->gate.launches_in_progress && !tracing->teaching_count)
        launch_models_forget(&tracing->models);
}

static void open_gate(struct tracing_switch *tracing, uint64_t now_ns) {
    struct budget_rest rest = budget_rest(&tracing->budget, now_ns);
    atomic_store_explicit(&tracing->gate.range_depth, rest.range_depth, memory_order_relaxed);
    atomic_store_explicit(&tracing->gate.open_until_ns, rest.until_ns, memory_order_release);
}

static struct model_match match_launch(struct tracing_switch *tracing,
                                       const struct thread_state *state,
                                       const struct graph_model *graph, uint64_t key) {
    if (state->site.kind == CALL_GRAPH && (!graph || graph->varies))
        key = 0;
    if (key && graph)
        key = hash_combine(key, graph->version) | 1;

    if (UNLIKELY(launch_models_must_go(&tracing->models)))
        try_to_forget_models(tracing);
    return launch_models_match(&tracing->models, key, range_path_hash(&state->range_path));
}

void tracing_switch_enter(struct tracing_switch *tracing, struct thread_state *state,
                          uint64_t key) {
    struct launch_site *site = &state->site;
    pthread_mutex_lock(&tracing->mutex);
    struct graph_model *graph = NULL;
    if (site->graph)
        graph = launch_models_graph(&tracing->models, site->graph);
    site->model = match_launch(tracing, state, graph, key);
    site->epoch = tracing->gate.epoch;

    uint64_t now_ns = clock_now_ns();
    struct budget_launch launch = {
        .time_ns = now_ns,
        .cost_ns = cost_of(tracing, graph, now_ns),
        .novelty = site->model.novelty,
        .range_depth = state->outermost_push,
    };
    state->outermost_push = BUDGET_NO_RANGE;

    /* What is traced by a hold is not paid for. */
    uint32_t flags = 0;
    bool is_held = atomic_load_explicit(&tracing->hold_count, memory_order_relaxed);
    if (!is_held && !budget_admit(&tracing->budget, &launch))
        flags = leave_untraced(tracing, graph, &launch);
    if (!flags)
        flags = trace(tracing, graph, &site->model, launch.time_ns);

    if (flags == CALL_UNTRACED)
        open_gate(tracing, now_ns);

    site->call_flags = flags;
    site->is_budgeted = true;
    if (!call_launches_kernels(site->kind))
        tracing->transfers_in_progress++;
    tracing->gate.launches_in_progress++;
    pthread_mutex_unlock(&tracing->mutex);
}

static void learn_from_launch(struct tracing_switch *tracing, const struct launch_site *site) {
    pthread_mutex_lock(&tracing->mutex);
    struct graph_model *graph = NULL;
    if (site->graph)
        graph = launch_models_graph(&tracing->models, site->graph);
    if (site->model.novelty != LAUNCH_KNOWN && site->model.id)
        launch_models_learn(&tracing->models, &site->model, graph);

    /* Only now does the worker know of the launch, and so keep `settled_ns` from passing it. */
    if (graph)
        graph->traced_ns = clock_now_ns();
    pthread_mutex_unlock(&tracing->mutex);
}

/* A closing launch that fails protects nothing, so the graph needs another. */
static void undo_closing_launch(struct tracing_switch *tracing, const struct launch_site *site) {
    pthread_mutex_lock(&tracing->mutex);
    struct graph_model *graph = launch_models_graph(&tracing->models, site->graph);
    if (graph)
        graph->traced_ns = clock_now_ns();
    pthread_mutex_unlock(&tracing->mutex);
}

/* The launch stops being in progress before it asks for the lock, whose holder may wait for that.
 */
void tracing_switch_exit(struct tracing_switch *tracing, const struct launch_site *site,
                         bool was_recorded) {
    if (!call_launches_kernels(site->kind))
        tracing->transfers_in_progress--;

    /* A replayed kernel's record has no time that others could take. */
    bool can_teach = was_recorded && !(site->call_flags & CALL_UNTRACED) && !site->measured;
    if (!can_teach || (!site->graph && site->model.novelty == LAUNCH_KNOWN)) {
        tracing->gate.launches_in_progress--;
        if (UNLIKELY(!was_recorded) && site->graph && site->call_flags & CALL_SLOWED)
            undo_closing_launch(tracing, site);
        return;
    }

    tracing->teaching_count++;
    tracing->gate.launches_in_progress--;
    learn_from_launch(tracing, site);
    tracing->teaching_count--;
}

void tracing_switch_hold(struct tracing_switch *tracing) {
    pthread_mutex_lock(&tracing->mutex);
    uint64_t now_ns = clock_now_ns();
    tracing->hold_count++;
    keep_tracing(tracing, now_ns);
    if (tracing->announced.end_ns != UINT64_MAX)
        announce(tracing, (struct interval){now_ns, UINT64_MAX});
    pthread_mutex_unlock(&tracing->mutex);
}

void tracing_switch_release(struct tracing_switch *tracing) {
    tracing->hold_count--;
}

void tracing_switch_change_graph(struct tracing_switch *tracing, CUgraphExec graph,
                                 uint32_t node_count) {
    pthread_mutex_lock(&tracing->mutex);
    launch_models_change_graph(&tracing->models, graph, node_count, tracing->has_conditions);
    pthread_mutex_unlock(&tracing->mutex);
}

void tracing_switch_remove_graph(struct tracing_switch *tracing, CUgraphExec graph) {
    pthread_mutex_lock(&tracing->mutex);
    launch_models_remove_graph(&tracing->models, graph);
    pthread_mutex_unlock(&tracing->mutex);
}

void tracing_switch_note_condition(struct tracing_switch *tracing) {
    pthread_mutex_lock(&tracing->mutex);
    tracing->has_conditions = true;
    pthread_mutex_unlock(&tracing->mutex);
}

void tracing_switch_learn(struct tracing_switch *tracing, const struct tracing_feedback *feedback) {
    if (pthread_mutex_trylock(&tracing->mutex))
        return;

    tracing->feedback = *feedback;
    pthread_mutex_unlock(&tracing->mutex);
}
