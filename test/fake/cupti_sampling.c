/* The fake CUPTI's PM sampling, with the habits of the real one on an H100:
 * - the first sample of a burst is junk;
 * - a second configuration is ignored;
 * - a start before the last burst is decoded loses both bursts;
 * - a running burst decodes in pieces, but after a stop what does not fit the image is gone;
 * - an overflow lasts until the sampler is disabled. */
#include <stdatomic.h>
#include <stdlib.h>

#include "fake_cupti.h"

/* In the hardware's buffer. A real sample takes four times as much, but tests crowd the host. */
#define SAMPLE_BYTES 4000
#define SWITCH_LATENCY_NS 300000 /* of a start and of a stop */
#define CLOCK_MHZ 1700

/* On an H100 a kernel keeps L2 busy as it starts and as it ends, and less so within a graph. */
#define L2_START_NS 150.0
#define L2_END_NS 300.0
#define L2_GRAPH_FACTOR 0.37

#define JUNK_PCT 77
#define JUNK_NS (5 * MILLISECOND_NS)

struct CUpti_PmSampling_Object {
    uint64_t interval_ns; /* 0 until the sampler is configured */
    uint64_t buffer_samples;
    bool has_overflowed;

    /* The latest burst. */
    bool is_running;
    bool is_undecoded;
    bool is_lost;     /* the burst started before the one before it was decoded */
    bool has_backlog; /* the last decoding left samples that did not fit the image */
    uint64_t start_ns;
    uint64_t stop_ns;
    uint64_t decoded_count; /* the junk sample included */
};

static CUpti_PmSampling_Object objects[FAKE_MAX_DEVICES];

static int device_of(const CUpti_PmSampling_Object *object) {
    return (int)(object - objects);
}

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *parameters) {
    int device = (int)parameters->deviceIndex;
    ENTER(device);
    fake_sleep(fake_setting_ns("FAKE_ENABLE_MS", 0));

    fake_lock();
    fake_take_counters(device, "sampling was enabled while the counters were taken");
    objects[device] = (CUpti_PmSampling_Object){0};
    parameters->pPmSamplingObject = &objects[device];
    fake_unlock();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *parameters) {
    fake_lock();
    fake_release_counters(device_of(parameters->pPmSamplingObject));
    fake_unlock();
    return fake_enter(__func__, 0);
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *parameters) {
    CUpti_PmSampling_Object *object = parameters->pPmSamplingObject;
    uint64_t interval = parameters->samplingInterval;
    bool is_in_ns = parameters->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    ENTER((long)interval);

    if (!interval)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (getenv("FAKE_TAKEN"))
        return getenv("FAKE_CUPTI_12") ? CUPTI_ERROR_UNKNOWN : CUPTI_ERROR_HARDWARE_BUSY;
    if (is_in_ns && fake_setting("FAKE_COMPUTE_MAJOR", 9) <= 8)
        return CUPTI_ERROR_NOT_SUPPORTED;
    if (object->interval_ns)
        return CUPTI_SUCCESS;

    object->interval_ns = is_in_ns ? interval : interval * 1000 / CLOCK_MHZ;
    object->buffer_samples = parameters->hardwareBufferSize / SAMPLE_BYTES;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *parameters) {
    parameters->counterDataSize = fake_image_size(parameters->maxSamples);
    return fake_enter(__func__, 0);
}

CUptiResult cuptiPmSamplingCounterDataImageInitialize(
    CUpti_PmSampling_CounterDataImage_Initialize_Params *parameters) {
    ENTER(0);
    fake_image_clear(parameters->pCounterData, parameters->counterDataSize);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *parameters) {
    CUpti_PmSampling_Object *object = parameters->pPmSamplingObject;
    ENTER(device_of(object));
    if (object->has_overflowed || object->is_running)
        return CUPTI_ERROR_UNKNOWN;

    fake_sleep(SWITCH_LATENCY_NS);
    object->is_lost = object->is_undecoded || object->has_backlog;
    object->is_running = true;
    object->is_undecoded = true;
    object->start_ns = fake_now_ns();
    object->decoded_count = 0;
    return CUPTI_SUCCESS;
}

/* The samples that the hardware has taken and that are not yet decoded. */
static uint64_t waiting_count(const CUpti_PmSampling_Object *object) {
    uint64_t end_ns = object->is_running ? fake_now_ns() : object->stop_ns;
    return (end_ns - object->start_ns) / object->interval_ns + 1 - object->decoded_count;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *parameters) {
    static atomic_long burst_count;
    CUpti_PmSampling_Object *object = parameters->pPmSamplingObject;
    ENTER(0);
    if (!object->is_running)
        return CUPTI_ERROR_INVALID_OPERATION;

    fake_sleep(SWITCH_LATENCY_NS);
    object->is_running = false;
    object->stop_ns = fake_now_ns();

    long burst = atomic_fetch_add(&burst_count, 1) + 1;
    if (burst == fake_setting("FAKE_OVERFLOW", 0) || waiting_count(object) > object->buffer_samples)
        object->has_overflowed = true;
    return CUPTI_SUCCESS;
}

static double launch_l2_pct(const struct fake_work *work, const struct fake_row *sample) {
    double busy_ns = 0;
    if (work->start_ns >= sample->start_ns && work->start_ns < sample->end_ns)
        busy_ns += L2_START_NS;
    if (work->end_ns > sample->start_ns && work->end_ns <= sample->end_ns)
        busy_ns += L2_END_NS;
    if (work->graph_id)
        busy_ns *= L2_GRAPH_FACTOR;

    return 100 * busy_ns / (double)(sample->end_ns - sample->start_ns);
}

/* Tracing adds eight instructions to each warp, of the 528 that the GPU issues in a cycle. */
static double tracing_pct(const struct fake_work *work) {
    const struct fake_launch_config *config = &work->config;
    unsigned warps_per_block = (config->block[0] * config->block[1] * config->block[2] + 31) / 32;
    double warp_count =
        (double)config->grid[0] * config->grid[1] * config->grid[2] * warps_per_block;
    return 100 * 8 * warp_count / (528 * 1.98 * (double)(work->end_ns - work->start_ns));
}

static void add_kernel(struct fake_row *sample, const struct fake_work *work, bool is_h100) {
    const struct fake_rates *rates = &work->kernel.rates;
    uint64_t overlap_ns =
        interval_overlap(work->start_ns, work->end_ns, sample->start_ns, sample->end_ns);
    double share = (double)overlap_ns / (double)(sample->end_ns - sample->start_ns);

    sample->rates.sm += share * rates->sm;
    sample->tracing_pct += share * tracing_pct(work);
    sample->rates.dram += share * rates->dram;
    sample->rates.l2 += share * rates->l2;
    sample->rates.l1 += share * rates->l1;
    sample->rates.tensor += share * rates->tensor;
    sample->active_pct = MIN(sample->active_pct + share * 100, 100);

    if (is_h100)
        sample->rates.l2 += launch_l2_pct(work, sample);
}

/* Adds each recent kernel of the device to the samples that it touches. */
static void add_kernels(const CUpti_PmSampling_Object *object, struct fake_image *image) {
    uint64_t from_ns = image->rows[0].start_ns;
    uint64_t to_ns = image->rows[image->count - 1].end_ns;
    bool is_h100 = !getenv("FAKE_CHIP");

    fake_lock();
    for (uint64_t age = 0; fake_recent_work(age); age++) {
        const struct fake_work *work = fake_recent_work(age);
        if (work->kind != FAKE_KERNEL || work->device != device_of(object))
            continue;
        if (work->start_ns >= to_ns || work->end_ns <= from_ns)
            continue;

        uint64_t first = subtract_or_zero(work->start_ns, from_ns + 1) / object->interval_ns;
        for (uint64_t i = first; i < image->count && image->rows[i].start_ns <= work->end_ns; i++)
            add_kernel(&image->rows[i], work, is_h100);
    }
    fake_unlock();
}

static struct fake_row junk_sample(const CUpti_PmSampling_Object *object) {
    return (struct fake_row){
        .start_ns = object->start_ns - JUNK_NS,
        .end_ns = object->start_ns,
        .rates = {.sm = JUNK_PCT, .dram = JUNK_PCT},
        .active_pct = JUNK_PCT,
    };
}

static void fill_image(const CUpti_PmSampling_Object *object, struct fake_image *image,
                       uint64_t count) {
    image->count = count;
    if (!count)
        return;

    bool is_gpu_shared = getenv("FAKE_FOREIGN") != NULL;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t end_ns = object->start_ns + (object->decoded_count + i) * object->interval_ns;
        image->rows[i] =
            (struct fake_row){.start_ns = end_ns - object->interval_ns, .end_ns = end_ns};
        if (is_gpu_shared && i % 20 == 0)
            image->rows[i].context_switch_pct = 100;
    }
    add_kernels(object, image);

    if (object->decoded_count == 0)
        image->rows[0] = junk_sample(object);
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *parameters) {
    CUpti_PmSampling_Object *object = parameters->pPmSamplingObject;
    struct fake_image *image = (void *)parameters->pCounterDataImage;
    ENTER(0);

    uint64_t count = 0;
    bool follows_full_piece = object->is_running && object->has_backlog;
    if (object->is_undecoded && !object->is_lost && !follows_full_piece)
        count = waiting_count(object);
    if (count > object->buffer_samples)
        object->has_overflowed = true;

    parameters->overflow = object->has_overflowed;
    if (object->has_overflowed)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    if (image->count)
        fake_violation("the image was not empty");

    fill_image(object, image, MIN(count, image->capacity));
    object->decoded_count += image->count;
    object->has_backlog = count > image->capacity;
    object->is_undecoded = object->is_running;

    parameters->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    if (object->has_backlog)
        parameters->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
    return CUPTI_SUCCESS;
}

CUptiResult
cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *parameters) {
    parameters->numCompletedSamples =
        ((const struct fake_image *)parameters->pCounterDataImage)->count;
    return fake_enter(__func__, 0);
}

CUptiResult cuptiPmSamplingCounterDataGetSampleInfo(
    CUpti_PmSampling_CounterData_GetSampleInfo_Params *parameters) {
    const struct fake_image *image = (const void *)parameters->pCounterDataImage;
    parameters->startTimestamp = image->rows[parameters->sampleIndex].start_ns;
    parameters->endTimestamp = image->rows[parameters->sampleIndex].end_ns;
    return CUPTI_SUCCESS;
}
