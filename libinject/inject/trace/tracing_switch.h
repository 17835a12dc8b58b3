/* Switches CUPTI's tracing of GPU work as the budget says, from inside the program's launch calls.
 * Any thread.
 *
 * It goes round through three states:
 * - tracing: the budget has a window open.
 * - closing: the window has closed, but CUPTI still traces. Launches are slowed, and their records
 *   are dropped.
 * - resting: CUPTI does not trace.
 *
 * Closing is for graphs. Until its records have been flushed, the last traced launch of a graph
 * gets the end times of the graph's untraced launches. So a graph that was traced lately is
 * launched once more with CUPTI on, and it is that launch's records which are spoilt.
 *
 * A launch that meets a switch can cost its thread all its later records. So a switch waits until
 * no other thread is inside a launch. */
#pragma once

#include "inject/trace/activity.h"
#include "inject/trace/launch_models.h"
#include "inject/trace/tracing_feedback.h"

struct tracing_switch {
    struct routine_gate gate;
    struct activity *activity;
    atomic_uint transfers_in_progress; /* among the gate's launches */
    atomic_uint teaching_count;        /* of launches that have returned, and have a model to add */
    atomic_uint hold_count;            /* while this is not 0, everything is traced */

    pthread_mutex_t mutex; /* guards the rest */
    struct budget budget;
    struct launch_models models;
    struct tracing_feedback feedback;
    bool is_tracing;
    bool is_resting;
    bool has_peers;      /* the tracer's, when a launch was last traced */
    bool has_conditions; /* the program has made a conditional node */

    /* Of the latest window. */
    uint64_t opened_ns;
    uint32_t open_graph_count; /* of the graphs in it, how many have not had their closing launch */
    uint64_t closing_cost_ns;

    /* The time in which the observer was told that work is launched traced. */
    struct interval announced;
    uint64_t full_window_ns; /* the length of the last full window */
};

/* `share` is the setting `overhead`, from 0 to 1. */
void tracing_switch_init(struct tracing_switch *tracing, struct activity *activity, double share);

/* Around a call that launches work, which the thread's site describes. The first sets the site's
 * `model` and `call_flags`. The second comes last, and is told whether the call has
 * succeeded and is in the journal. */
void tracing_switch_enter(struct tracing_switch *tracing, struct thread_state *state, uint64_t key);
void tracing_switch_exit(struct tracing_switch *tracing, const struct launch_site *site,
                         bool was_recorded);

/* From a hold to its release, everything is traced. On a quiet thread. */
void tracing_switch_hold(struct tracing_switch *tracing);
void tracing_switch_release(struct tracing_switch *tracing);

/* As launch_models_change_graph. */
void tracing_switch_change_graph(struct tracing_switch *tracing, CUgraphExec graph,
                                 uint32_t node_count);
void tracing_switch_remove_graph(struct tracing_switch *tracing, CUgraphExec graph);
void tracing_switch_note_condition(struct tracing_switch *tracing);

/* For the worker. It does nothing if it would have to wait. */
void tracing_switch_learn(struct tracing_switch *tracing, const struct tracing_feedback *feedback);
