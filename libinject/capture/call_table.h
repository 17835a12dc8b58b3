/* Which driver calls gpuprof listens to, and what each one does. Classified by name, so that calls
 * newer than the headers are handled too. Any thread. */
#pragma once

#include "record/event.h"

enum call_action {
    ACTION_NONE, /* only recorded */
    ACTION_LAUNCH,
    ACTION_LAUNCH_EX,
    ACTION_LAUNCH_LEGACY, /* has no parameters that we read */
    ACTION_LAUNCH_GRAPH,
    ACTION_BEGIN_CAPTURE,
    ACTION_END_CAPTURE,
    ACTION_RETAIN_CONTEXT,
    ACTION_CREATE_CONTEXT,
    ACTION_SET_CACHE_CONFIG,
    ACTION_MAKE_CONDITION,
    ACTION_MAKE_GRAPH,
    ACTION_CHANGE_GRAPH,
    ACTION_PROFILER_START,
    ACTION_PROFILER_STOP,
};

struct call_class {
    bool wanted; /* recorded at every trace level */
    bool per_thread_stream;
    uint8_t kind;   /* enum call_kind */
    uint8_t action; /* enum call_action */
};

static inline bool call_sets_graph_nodes(struct call_class class) {
    return class.action == ACTION_MAKE_GRAPH || class.action == ACTION_CHANGE_GRAPH;
}

struct call_class call_classify(const char *name);
