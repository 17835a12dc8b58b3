/* The ids that streams have in the events. A program may make a stream for each request or thread,
 * and the driver makes some of its own. So the ids of streams that have fallen idle are given out
 * again, which bounds all that analysis keeps by id. A stream that comes back gets another.
 *
 * A model names its stream by id, so the models must go first. A *clear-out* begins once many
 * streams are known, and has these states:
 * - forgetting: the program's threads have been asked to forget all models.
 * - settling: they have, but launches that used those models are not past the watermark yet.
 * It ends by freeing the ids of the streams that have had no record since it began. Worker only. */
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "base/vector.h"

/* With fewer streams than this, each keeps its id. */
#define STREAM_IDS_CLEAR_OUT_AT 2048

enum clear_out_state { CLEAR_OUT_NONE, CLEAR_OUT_FORGETTING, CLEAR_OUT_SETTLING };

struct known_stream {
    uint32_t id;
    bool has_worked; /* since the latest clear-out began */
    struct known_device *device;
};

struct stream_ids {
    struct map known; /* struct known_stream, by a hash of CUPTI's ids */
    uint32_t last_id;
    VECTOR(uint32_t) spare_ids;

    enum clear_out_state state;
    size_t clear_out_at;   /* the count of streams at which the next one begins */
    uint64_t forgotten_ns; /* by when the models were gone */
};

void stream_ids_init(struct stream_ids *ids);

/* An id for a stream that has just been put into `known`. */
uint32_t stream_ids_take(struct stream_ids *ids);

/* Call after each round. `models_are_stale` is as in launch_models, or NULL if there are none. */
void stream_ids_clear_out(struct stream_ids *ids, atomic_bool *models_are_stale,
                          uint64_t watermark_ns);
