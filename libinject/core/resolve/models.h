/* A launch that was not traced did what its *model* did. The events name a model by a small id,
 * which a later call may define anew; a launch keeps the model that its id stood for at its call.
 *
 * A model holds a *replica* of the work of one of its traced launches. That is the defining launch
 * at first, and a later one whenever such a launch has ended. One thread at a time. */
#pragma once

#include "core/resolve/definitions.h"

/* A kernel, copy or memset of a replica. */
struct replica_work {
    enum event_type type;
    struct event_work record;
    struct defined_stream *stream;
    struct defined_config *config; /* of a kernel */
    struct interval ran;           /* empty if it was not timed */

    /* The time from the start of the replica's work to that of this piece, in two parts. */
    uint64_t busy_before_ns;
    uint64_t idle_before_ns;
};

struct replica {
    uint64_t busy_ns; /* in which any of its work ran */
    uint64_t idle_ns; /* in the gaps between its work */
    size_t untimed_count;

    size_t capacity;
    size_t count;
    struct replica_work work[]; /* by start, once the replica is whole */
};

/* The stream of its first work with a time, or else of any. A replica is never empty. */
static inline const struct defined_stream *replica_stream(const struct replica *replica) {
    return replica->work[MIN(replica->untimed_count, replica->count - 1)].stream;
}

struct model {
    uint64_t serial; /* counts up from 1, and is never used again */
    uint32_t id;     /* in the events */
    uint32_t references;
    uint8_t kind;            /* enum call_kind */
    struct replica *replica; /* NULL while no work is known */

    /* The traced launch whose work is being gathered, or 0, and that work so far. */
    uint64_t next_launch;
    struct replica *next;

    uint64_t awaited_launch; /* as in event_model, if an excerpt has had it without its work */
};

struct models {
    struct map by_id; /* struct model * */
    uint64_t serial;  /* of the latest model */
    bool *failed;     /* set when memory runs out */

    /* For the models that an excerpt inherits from the events that it leaves out. */
    struct model inherited; /* only gathers the work for the next EVENT_MODEL */
    struct map pending;     /* struct model *, by the serial in the events */
};

void models_init(struct models *models, bool *failed);
void models_free(struct models *models);

/* Takes a launch's call, and returns a reference to its model. NULL if that is not known. */
struct model *models_take_call(struct models *models, const struct event_call *call);

/* Whether the id still stands for the model with this serial. */
bool models_have(const struct models *models, uint32_t id, uint64_t serial);

/* Takes work of the model's `next_launch`. */
void models_add_work(struct models *models, struct model *model, const struct replica_work *work);

/* Gives the kernel that was just added another time. */
static inline void model_correct_last_work(struct model *model, struct interval ran) {
    if (model->next)
        model->next->work[model->next->count - 1].ran = ran;
}

/* Gives up a launch's reference. `may_lack_work` says that records have been lost. */
void model_end_launch(struct model *model, uint64_t launch, bool may_lack_work);

/* Takes EVENT_MODEL_WORK. Without `definitions`, the work has only the ids of its stream and its
 * configuration. */
void models_inherit_work(struct models *models, const struct event *event,
                         struct definitions *definitions);

/* Takes EVENT_MODEL. Returns the model if this defines one, without a reference. */
struct model *models_inherit(struct models *models, const struct event_model *event);
