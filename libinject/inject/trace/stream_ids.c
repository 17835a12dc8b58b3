#include "inject/trace/stream_ids.h"

#include "base/clock.h"

void stream_ids_init(struct stream_ids *ids) {
    *ids = (struct stream_ids){
        .known = MAP_OF(struct known_stream),
        .clear_out_at = STREAM_IDS_CLEAR_OUT_AT,
    };
}

uint32_t stream_ids_take(struct stream_ids *ids) {
    if (!ids->spare_ids.count) {
        ids->last_id++;
        return ids->last_id;
    }

    uint32_t id = *vector_last(&ids->spare_ids);
    ids->spare_ids.count--;
    return id;
}

static void begin_clear_out(struct stream_ids *ids, atomic_bool *models_are_stale) {
    MAP_FOR_EACH (struct known_stream, stream, &ids->known)
        stream->has_worked = false;
    if (models_are_stale)
        *models_are_stale = true;
    ids->state = CLEAR_OUT_FORGETTING;
}

/* If memory runs out, a stream keeps its id. */
static void end_clear_out(struct stream_ids *ids) {
    MAP_FOR_EACH (struct known_stream, stream, &ids->known)
        if (!stream->has_worked && vector_push(&ids->spare_ids, stream->id))
            map_remove(&ids->known, map_key_of(stream));

    ids->clear_out_at = ids->known.count + STREAM_IDS_CLEAR_OUT_AT;
    ids->state = CLEAR_OUT_NONE;
}

void stream_ids_clear_out(struct stream_ids *ids, atomic_bool *models_are_stale,
                          uint64_t watermark_ns) {
    switch (ids->state) {
    case CLEAR_OUT_NONE:
        if (ids->known.count >= ids->clear_out_at)
            begin_clear_out(ids, models_are_stale);
        break;
    case CLEAR_OUT_FORGETTING:
        if (models_are_stale && *models_are_stale)
            break;
        ids->forgotten_ns = clock_now_ns();
        ids->state = CLEAR_OUT_SETTLING;
        break;
    case CLEAR_OUT_SETTLING:
        if (watermark_ns > ids->forgotten_ns)
            end_clear_out(ids);
        break;
    }
}
