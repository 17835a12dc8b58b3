#include "inject/trace/launch_models.h"

#define MOST_PLACES 65536
#define LEAST_STALE_KEYS 1024
/* For a graph that was made before gpuprof was there. */
#define GUESSED_NODE_COUNT 100

void launch_models_init(struct launch_models *models) {
    *models = (struct launch_models){
        .ids = MAP_OF(uint32_t),
        .places = MAP_OF(struct known_model),
        .graphs = MAP_OF(struct graph_model),
    };
}

struct model_match launch_models_match(struct launch_models *models, uint64_t key,
                                       uint64_t range_path) {
    struct model_match match = {key, hash_combine(key, range_path), .novelty = LAUNCH_NEW};
    if (!key)
        return match;

    const struct known_model *known = map_find(&models->places, match.place);
    if (known) {
        match.id = known->id;
        match.novelty = LAUNCH_KNOWN;
        return match;
    }

    const uint32_t *id = map_find(&models->ids, key);
    if (id) {
        match.id = *id;
        match.novelty = LAUNCH_NEW_IN_RANGE;
    } else if (models->spare_ids.count) {
        match.id = *vector_last(&models->spare_ids);
        models->spare_ids.count--;
    } else if (!launch_models_are_full(models)) {
        models->last_id++;
        match.id = models->last_id;
    }
    return match;
}

static void drop_stale_places(struct launch_models *models) {
    MAP_FOR_EACH (struct known_model, known, &models->places)
        if (!map_find(&models->ids, known->key))
            map_remove(&models->places, map_key_of(known));
    models->stale_key_count = 0;
}

/* If memory runs out, the launch stays new. */
void launch_models_learn(struct launch_models *models, const struct model_match *match,
                         struct graph_model *graph) {
    struct known_model learnt = {match->key, match->id};
    if (match->novelty == LAUNCH_NEW) {
        if (graph && !vector_push(&graph->known, learnt))
            return;
        uint32_t *id = map_insert(&models->ids, match->key);
        if (id)
            *id = match->id;
    }

    if (models->stale_key_count > MAX(models->places.count / 2, LEAST_STALE_KEYS))
        drop_stale_places(models);
    if (models->places.count == MOST_PLACES)
        map_free(&models->places);

    struct known_model *known = map_insert(&models->places, match->place);
    if (known)
        *known = learnt;
}

void launch_models_forget(struct launch_models *models) {
    map_free(&models->ids);
    map_free(&models->places);
    models->stale_key_count = 0;
    models->last_id = 0;
    models->are_stale = false;

    vector_free(&models->spare_ids);
    MAP_FOR_EACH (struct graph_model, graph, &models->graphs)
        vector_free(&graph->known);
}

static uint64_t key_of(CUgraphExec graph) {
    return hash_combine(0, (uintptr_t)graph);
}

/* The keys of a graph's version never come again. If memory runs out, an id stays unused. */
static void free_ids(struct launch_models *models, struct graph_model *model) {
    VECTOR_FOR_EACH (known, &model->known) {
        map_remove(&models->ids, known->key);
        (void)vector_push(&models->spare_ids, known->id);
    }
    models->stale_key_count += model->known.count;
    vector_free(&model->known);
}

static void renew(struct launch_models *models, struct graph_model *model) {
    free_ids(models, model);
    models->last_version++;
    model->version = models->last_version;
}

struct graph_model *launch_models_graph(struct launch_models *models, CUgraphExec graph) {
    struct graph_model *model = map_insert(&models->graphs, key_of(graph));
    if (model && !model->version) {
        model->node_count = GUESSED_NODE_COUNT;
        renew(models, model);
    }
    return model;
}

void launch_models_change_graph(struct launch_models *models, CUgraphExec graph,
                                uint32_t node_count, bool varies) {
    struct graph_model *model = launch_models_graph(models, graph);
    if (!model)
        return;

    renew(models, model);
    if (node_count)
        model->node_count = node_count;
    if (varies)
        model->varies = true;
}

void launch_models_remove_graph(struct launch_models *models, CUgraphExec graph) {
    struct graph_model *model = map_find(&models->graphs, key_of(graph));
    if (!model)
        return;

    free_ids(models, model);
    map_remove(&models->graphs, key_of(graph));
}
