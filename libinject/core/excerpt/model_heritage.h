/* An untraced launch in an excerpt did what its model did, which may have been traced long before.
 * This follows the models through all events, and hands them to the excerpt as it begins.
 * One thread at a time. */
#pragma once

#include "core/resolve/models.h"
#include "core/resolve/work_times.h"

/* It must not move. */
struct model_heritage {
    struct models models;
    struct work_times times;
    struct map gathering;           /* struct model *, by the launch whose work it gathers */
    VECTOR(struct model *) pending; /* those that were sent without their work */
    bool failed;                    /* memory ran out */
};

void model_heritage_init(struct model_heritage *heritage);
void model_heritage_free(struct model_heritage *heritage);

/* Each takes the events that it is named for, whether or not they are in the excerpt. */
void model_heritage_add_stream(struct model_heritage *heritage, const struct event_stream *stream);
void model_heritage_add_call(struct model_heritage *heritage, const struct event_call *call);
void model_heritage_add_work(struct model_heritage *heritage, const struct event *work);
void model_heritage_add_watermark(struct model_heritage *heritage, const struct event *watermark);

/* The functions that send return the sink's result. */
int model_heritage_send_one(struct model_heritage *heritage, uint32_t id, struct model *model,
                            struct event_sink sink);
int model_heritage_send_all(struct model_heritage *heritage, struct event_sink sink);

/* Sends the work that has become known since its model was sent. */
int model_heritage_send_pending(struct model_heritage *heritage, struct event_sink sink);

/* An excerpt may end before the work of its pending models has come. The first function moves those
 * to another heritage. The second takes each later event while that is `gathering`, and sends their
 * work. */
void model_heritage_take_over(struct model_heritage *heritage, struct model_heritage *from);
int model_heritage_await_work(struct model_heritage *heritage, const struct event *event,
                              struct event_sink sink);
