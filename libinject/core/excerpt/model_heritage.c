#include "core/excerpt/model_heritage.h"

#include <errno.h>

/* No launch has this id, so ending it only gives up a reference. */
#define NO_LAUNCH UINT64_MAX

void model_heritage_init(struct model_heritage *heritage) {
    *heritage = (struct model_heritage){.gathering = MAP_OF(struct model *)};
    models_init(&heritage->models, &heritage->failed);
    work_times_init(&heritage->times, &heritage->failed);
}

void model_heritage_free(struct model_heritage *heritage) {
    MAP_FOR_EACH (struct model *, model, &heritage->gathering)
        model_end_launch(*model, NO_LAUNCH, false);
    map_free(&heritage->gathering);

    VECTOR_FOR_EACH (model, &heritage->pending)
        model_end_launch(*model, NO_LAUNCH, false);
    vector_free(&heritage->pending);

    work_times_free(&heritage->times);
    models_free(&heritage->models);
}

void model_heritage_add_stream(struct model_heritage *heritage, const struct event_stream *stream) {
    work_times_add_stream(&heritage->times, stream);
}

void model_heritage_add_call(struct model_heritage *heritage, const struct event_call *call) {
    if (!call->model || !call_launches_work(call->kind) || call->flags & CALL_UNTRACED)
        return;
    struct model *model = models_take_call(&heritage->models, call);
    if (!model)
        return;

    if (model->next_launch == call->launch) {
        struct model **slot = map_insert(&heritage->gathering, call->launch);
        if (!slot) {
            heritage->failed = true;
        } else if (!*slot) {
            *slot = model;
            return;
        }
    }
    model_end_launch(model, NO_LAUNCH, false);
}

void model_heritage_add_work(struct model_heritage *heritage, const struct event *work) {
    if (!heritage->models.serial && !heritage->gathering.count)
        return;

    struct interval ran = event_work_interval(work->time_ns, &work->work);
    if (work->type == EVENT_KERNEL && ran.end_ns)
        ran = work_times_claim(&heritage->times,
                               map_find(&heritage->times.streams, work->work.stream), ran);

    struct model **model = map_find(&heritage->gathering, work->work.launch);
    if (model)
        models_add_work(&heritage->models, *model,
                        &(struct replica_work){work->type, work->work, .ran = ran});
}

void model_heritage_add_watermark(struct model_heritage *heritage, const struct event *watermark) {
    work_times_advance(&heritage->times, watermark->time_ns);

    MAP_FOR_EACH (struct model *, model, &heritage->gathering) {
        uint64_t launch = map_key_of(model);
        if (launch >= watermark->watermark.launch)
            continue;

        model_end_launch(*model, launch, true);
        map_remove(&heritage->gathering, launch);
    }
}

static int send_model(uint32_t id, const struct model *model, struct event_sink sink) {
    const struct replica *replica = model->replica;
    for (size_t i = 0; replica && i < replica->count; i++) {
        const struct replica_work *work = &replica->work[i];
        struct event piece = {
            .type = EVENT_MODEL_WORK,
            .time_ns = work->ran.start_ns,
            .model_work = {work->type, work->record},
        };
        piece.model_work.record.launch = 0;
        piece.model_work.record.duration_ns = work->ran.end_ns - work->ran.start_ns;

        int code = sink.accept(sink.context, &piece);
        if (code)
            return code;
    }

    struct event_model definition = {id, model->kind, model->awaited_launch,
                                     .is_pending = !replica && model->awaited_launch};
    return sink.accept(sink.context, &(struct event){EVENT_MODEL, .model = definition});
}

static bool is_pending(const struct model_heritage *heritage, const struct model *model) {
    VECTOR_FOR_EACH (pending, &heritage->pending)
        if (*pending == model)
            return true;
    return false;
}

int model_heritage_send_one(struct model_heritage *heritage, uint32_t id, struct model *model,
                            struct event_sink sink) {
    /* A launch's id, unlike a model's serial, is the same in an excerpt of an excerpt. */
    if (!model->replica && !model->awaited_launch)
        model->awaited_launch = model->next_launch;

    bool may_get_work = !model->replica && model->awaited_launch;
    if (may_get_work && !is_pending(heritage, model)) {
        if (!vector_push(&heritage->pending, model))
            return -ENOMEM;
        model->references++;
    }
    return send_model(id, model, sink);
}

int model_heritage_send_all(struct model_heritage *heritage, struct event_sink sink) {
    MAP_FOR_EACH (struct model *, model, &heritage->models.by_id) {
        if (!*model)
            continue;

        int code = model_heritage_send_one(heritage, (uint32_t)map_key_of(model), *model, sink);
        if (code)
            return code;
    }
    return 0;
}

int model_heritage_send_pending(struct model_heritage *heritage, struct event_sink sink) {
    int code = 0;
    size_t kept = 0;
    VECTOR_FOR_EACH (model, &heritage->pending) {
        if (code || !(*model)->replica) {
            heritage->pending.items[kept++] = *model;
            continue;
        }

        code = send_model(0, *model, sink);
        model_end_launch(*model, NO_LAUNCH, false);
    }

    heritage->pending.count = kept;
    return code;
}

void model_heritage_take_over(struct model_heritage *heritage, struct model_heritage *from) {
    VECTOR_FOR_EACH (model, &from->pending) {
        uint64_t launch = (*model)->next_launch;
        if (!map_find(&from->gathering, launch))
            continue;

        struct model **slot = map_insert(&heritage->gathering, launch);
        if (!slot || *slot)
            continue;
        *slot = *model;
        map_remove(&from->gathering, launch);

        if (vector_push(&heritage->pending, *model))
            (*model)->references++;
    }

    struct work_times own = heritage->times;
    heritage->times = from->times;
    heritage->times.failed = &heritage->failed;
    from->times = own;
    from->times.failed = &from->failed;
}

int model_heritage_await_work(struct model_heritage *heritage, const struct event *event,
                              struct event_sink sink) {
    if (event->type == EVENT_KERNEL || event->type == EVENT_COPY || event->type == EVENT_MEMSET)
        model_heritage_add_work(heritage, event);
    else if (event->type == EVENT_STREAM)
        model_heritage_add_stream(heritage, &event->stream);
    if (event->type != EVENT_WATERMARK)
        return 0;

    model_heritage_add_watermark(heritage, event);
    int code = model_heritage_send_pending(heritage, sink);
    if (!heritage->gathering.count) {
        model_heritage_free(heritage);
        model_heritage_init(heritage);
    }
    return code;
}
