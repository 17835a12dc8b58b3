/* Which launches have been traced before, and so can stand for others that are like them; see
 * `model` in event_call. One thread at a time. */
#pragma once

#include <cuda.h>
#include <stdatomic.h>

#include "base/map.h"
#include "base/vector.h"
#include "inject/trace/budget.h"

#define MOST_MODELS 65536

struct known_model {
    uint64_t key;
    uint32_t id;
};

struct graph_model {
    uint64_t version; /* another after each change */
    uint32_t node_count;
    bool varies; /* what it runs may differ from launch to launch */

    /* When it was last traced, unless it has been launched again with tracing on since; or 0. */
    uint64_t traced_ns;

    VECTOR(struct known_model) known; /* of this version: one for each stream that it ran on */
};

struct launch_models {
    struct map ids;         /* uint32_t, by a launch's key */
    struct map places;      /* struct known_model, by the key and the ranges of a traced launch */
    size_t stale_key_count; /* that have left `ids` since `places` was last swept */
    uint32_t last_id;

    /* Those of graphs that have changed or gone. Analysis keeps a copy of a graph's work until its
     * id is defined again, so these are given out first. */
    VECTOR(uint32_t) spare_ids;

    struct map graphs; /* struct graph_model, by its CUgraphExec */
    uint64_t last_version;

    /* The worker sets this at any time, to ask for launch_models_forget, which clears it. */
    atomic_bool are_stale;
};

/* What is known of a launch. */
struct model_match {
    uint64_t key; /* 0 if it can have no model */
    uint64_t place;
    uint32_t id; /* 0 if it has none */
    enum launch_novelty novelty;
};

void launch_models_init(struct launch_models *models);

/* A launch that is new gets the next id, if there is one. */
struct model_match launch_models_match(struct launch_models *models, uint64_t key,
                                       uint64_t range_path);

/* Call once a launch that was not known has been traced, and its call recorded. `graph` is NULL
 * for any other launch. */
void launch_models_learn(struct launch_models *models, const struct model_match *match,
                         struct graph_model *graph);

static inline bool launch_models_are_full(const struct launch_models *models) {
    return models->last_id == MOST_MODELS;
}

static inline bool launch_models_must_go(const struct launch_models *models) {
    return launch_models_are_full(models) ||
           atomic_load_explicit(&models->are_stale, memory_order_relaxed);
}

/* Makes every launch new, and frees the ids. No launch may be in progress. */
void launch_models_forget(struct launch_models *models);

/* Added if need be. NULL when memory ran out. */
struct graph_model *launch_models_graph(struct launch_models *models, CUgraphExec graph);

/* After a graph was made or changed. A `node_count` of 0 leaves the count as it is. */
void launch_models_change_graph(struct launch_models *models, CUgraphExec graph,
                                uint32_t node_count, bool varies);

void launch_models_remove_graph(struct launch_models *models, CUgraphExec graph);
