/* CUPTI's PM sampling on one GPU, in bursts. The order is start, stop, decode; a start before the
 * last burst is decoded loses both. After the stop only one counter image's worth can be decoded,
 * so the rest of a longer burst must be decoded in pieces while it runs. One thread. */
#pragma once

#include "inject/counters/services.h"

#define BURST_SAMPLES 256 /* what an image holds */

struct pm_session {
    struct services *services;
    int device;
    struct metric_plan plan;
    uint32_t set;
    CUpti_PmSampling_Object *object; /* NULL while the counters are not ours */
    uint64_t interval_ns;
    uint8_t *image;
    size_t image_bytes;
    /* Restoring an empty image from its runs of equal words is four times as fast as CUPTI's
     * initialising it again. */
    VECTOR(struct word_run) empty_image;
    bool image_used;
    bool is_running;
    bool has_backlog; /* the burst outran the image; the next decode discards the rest */
    size_t sample_count;
};

/* The part that needs no hardware. */
int pm_session_prepare(struct pm_session *session, struct services *services, int device,
                       struct error *error);

/* The same for the metrics that complete the SM throughput of `usual`. It fails if there are none
 * on this chip. */
int pm_session_prepare_supplement(struct pm_session *session, const struct pm_session *usual,
                                  struct error *error);

/* Takes the counters. The interval cannot change until they are released. */
int pm_session_acquire(struct pm_session *session, uint64_t interval_ns, struct error *error);
void pm_session_release(struct pm_session *session);

int pm_session_start(struct pm_session *session, struct error *error);
int pm_session_stop(struct pm_session *session, struct error *error);

/* Replaces the image's samples with the next ones of the burst. After -EOVERFLOW, release and
 * acquire. */
int pm_session_decode(struct pm_session *session, struct error *error);

/* Evaluates a sample and records it. Sets *active if the SMs ran during it. A burst's first sample
 * is no use: it holds the time since the previous burst, in counters that have long saturated. */
int pm_session_publish(struct pm_session *session, size_t index, bool *active, struct error *error);
