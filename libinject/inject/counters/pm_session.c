#include "inject/counters/pm_session.h"

#include <string.h>

#include "core/resolve/metric_set.h"

/* The hardware's buffer is pinned on the host. It holds a burst, and what is sampled while the
 * thread that is to stop the burst comes late. */
#define SAMPLE_BYTES 16000 /* on an H100 */
#define LATENESS_NS (8 * MILLISECOND_NS)
#define LEAST_BUFFER_BYTES (10U << 20)
#define MOST_BUFFER_BYTES (32U << 20)

#define MAX_WORD_RUNS 100000

struct word_run {
    uint64_t word;
    size_t count;
};

int pm_session_prepare(struct pm_session *session, struct services *services, int device,
                       struct error *error) {
    *session = (struct pm_session){.services = services, .device = device};
    const char *chip;
    int code = services_chip(services, device, &chip, error);
    if (code)
        return code;
    code = metric_plan_for_sampling(&session->plan, &services->tracer->cupti, chip,
                                    settings_text(services->settings, SETTING_METRICS), error);
    if (code)
        return code;

    services_warn_about_plan(services, &session->plan);
    session->set = services_publish_set(services, &session->plan, METHOD_SAMPLE);
    return 0;
}

int pm_session_prepare_supplement(struct pm_session *session, const struct pm_session *usual,
                                  struct error *error) {
    struct services *services = usual->services;
    *session = (struct pm_session){.services = services, .device = usual->device};
    if (!metric_is_grouped_sm_throughput(usual->plan.names[0]))
        return error_set(error, ENOTSUP, "SM throughput lacks more than the MIO queue");

    const char *chip;
    int code = services_chip(services, usual->device, &chip, error);
    if (code)
        return code;
    code = metric_plan_for_supplement(&session->plan, &services->tracer->cupti, chip, error);
    if (code)
        return code;

    session->set = services_publish_set(services, &session->plan, METHOD_SAMPLE);
    return 0;
}

static int image_initialize(struct pm_session *session, struct error *error) {
    CUPTI_PARAMS(initialize, PmSampling_CounterDataImage_Initialize,
                 .pPmSamplingObject = session->object, .counterDataSize = session->image_bytes,
                 .pCounterData = session->image);
    return CUPTI_CALL(&session->services->tracer->cupti, error,
                      PmSamplingCounterDataImageInitialize, initialize);
}

static size_t image_words(const struct pm_session *session) {
    return (session->image_bytes + 7) / 8;
}

static void image_remember(struct pm_session *session) {
    const uint64_t *words = (const uint64_t *)session->image;
    for (size_t first = 0, end = 0; first < image_words(session); first = end) {
        while (end < image_words(session) && words[end] == words[first])
            end++;
        if (session->empty_image.count == MAX_WORD_RUNS ||
            !vector_push(&session->empty_image, (struct word_run){words[first], end - first})) {
            vector_free(&session->empty_image);
            return;
        }
    }
}

static int image_clear(struct pm_session *session, struct error *error) {
    if (!session->image_used)
        return 0;
    session->image_used = false;
    if (!session->empty_image.count)
        return image_initialize(session, error);

    uint64_t *words = (uint64_t *)session->image;
    VECTOR_FOR_EACH (run, &session->empty_image)
        for (size_t i = 0; i < run->count; i++)
            *words++ = run->word;
    return 0;
}

static int image_create(struct pm_session *session, struct error *error) {
    CUPTI_PARAMS(size, PmSampling_GetCounterDataSize, .pPmSamplingObject = session->object,
                 .pMetricNames = session->plan.names, .numMetrics = session->plan.count,
                 .maxSamples = BURST_SAMPLES);
    int code =
        CUPTI_CALL(&session->services->tracer->cupti, error, PmSamplingGetCounterDataSize, size);
    if (code)
        return code;

    session->image_bytes = size->counterDataSize;
    uint64_t *words = calloc(image_words(session), sizeof *words);
    session->image = (uint8_t *)words;
    if (!session->image)
        return error_out_of_memory(error);

    /* An image that has been made before is restored as it is first used. */
    session->image_used = session->empty_image.count > 0;
    if (session->image_used)
        return 0;

    code = image_initialize(session, error);
    if (!code)
        image_remember(session);
    return code;
}

static size_t hardware_buffer_bytes(uint64_t interval_ns) {
    size_t bytes = (BURST_SAMPLES + LATENESS_NS / interval_ns) * SAMPLE_BYTES;
    size_t whole_mebibytes = bytes >> 20 << 20;
    return MIN(MAX(whole_mebibytes, LEAST_BUFFER_BYTES), MOST_BUFFER_BYTES);
}

static int configure(struct pm_session *session, uint64_t interval_ns, struct error *error) {
    const struct tracer *tracer = session->services->tracer;
    struct device_description device;
    driver_describe_device(&tracer->driver, session->device, &device);

    /* Turing and GA100 have no timer, and count cycles of a clock that runs near the SMs'. */
    bool by_cycles =
        device.attributes[DEVICE_COMPUTE_MAJOR] * 10 + device.attributes[DEVICE_COMPUTE_MINOR] <=
        80;

    CUPTI_PARAMS(config, PmSampling_SetConfig, .pPmSamplingObject = session->object,
                 .configSize = session->plan.config.size,
                 .pConfig = (const uint8_t *)session->plan.config.data,
                 .hardwareBufferSize = hardware_buffer_bytes(interval_ns),
                 .samplingInterval =
                     by_cycles ? interval_ns * device.attributes[DEVICE_SM_CLOCK_KHZ] / 1000000
                               : interval_ns,
                 .triggerMode = by_cycles ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
                                          : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    session->interval_ns = interval_ns;
    return CUPTI_CALL(&tracer->cupti, error, PmSamplingSetConfig, config);
}

int pm_session_acquire(struct pm_session *session, uint64_t interval_ns, struct error *error) {
    CUPTI_PARAMS(enable, PmSampling_Enable, .deviceIndex = (size_t)session->device);
    int code = CUPTI_CALL(&session->services->tracer->cupti, error, PmSamplingEnable, enable);
    if (code)
        return code;
    session->object = enable->pPmSamplingObject;

    code = configure(session, interval_ns, error);
    if (!code)
        code = image_create(session, error);
    if (code)
        pm_session_release(session);
    session->services->renew_exit_hook();
    return code;
}

void pm_session_release(struct pm_session *session) {
    struct error ignored;
    CUPTI_PARAMS(disable, PmSampling_Disable, .pPmSamplingObject = session->object);
    if (session->object)
        CUPTI_CALL(&session->services->tracer->cupti, &ignored, PmSamplingDisable, disable);
    session->object = NULL;
    session->is_running = false;
    session->has_backlog = false;

    free(session->image);
    session->image = NULL;
}

int pm_session_start(struct pm_session *session, struct error *error) {
    CUPTI_PARAMS(start, PmSampling_Start, .pPmSamplingObject = session->object);
    session->is_running = true;
    return CUPTI_CALL(&session->services->tracer->cupti, error, PmSamplingStart, start);
}

int pm_session_stop(struct pm_session *session, struct error *error) {
    CUPTI_PARAMS(stop, PmSampling_Stop, .pPmSamplingObject = session->object);
    session->is_running = false;
    return CUPTI_CALL(&session->services->tracer->cupti, error, PmSamplingStop, stop);
}

int pm_session_decode(struct pm_session *session, struct error *error) {
    const struct cupti *cupti = &session->services->tracer->cupti;
    CUPTI_PARAMS(decode, PmSampling_DecodeData, .pPmSamplingObject = session->object,
                 .pCounterDataImage = session->image, .counterDataImageSize = session->image_bytes);
    CUPTI_PARAMS(info, PmSampling_GetCounterDataInfo, .pCounterDataImage = session->image,
                 .counterDataImageSize = session->image_bytes);

    bool discarding = session->has_backlog;
    session->sample_count = 0;
    int code = image_clear(session, error);
    if (code)
        return code;

    session->image_used = true;
    code = CUPTI_CALL(cupti, error, PmSamplingDecodeData, decode);
    if (decode->overflow)
        return error_set(error, EOVERFLOW, "the GPU's sample buffer overflowed");
    if (code)
        return code;

    code = CUPTI_CALL(cupti, error, PmSamplingGetCounterDataInfo, info);
    if (code)
        return code;
    session->has_backlog =
        !session->is_running &&
        decode->decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
    session->sample_count = discarding ? 0 : MIN(info->numCompletedSamples, BURST_SAMPLES);
    return 0;
}

int pm_session_publish(struct pm_session *session, size_t index, bool *active,
                       struct error *error) {
    double values[METRIC_SET_MAX];
    CUPTI_PARAMS(times, PmSampling_CounterData_GetSampleInfo, .pPmSamplingObject = session->object,
                 .pCounterDataImage = session->image, .counterDataImageSize = session->image_bytes,
                 .sampleIndex = index);
    int code = CUPTI_CALL(&session->services->tracer->cupti, error,
                          PmSamplingCounterDataGetSampleInfo, times);
    if (code || times->endTimestamp <= times->startTimestamp)
        return code;

    code = metric_plan_evaluate(&session->plan, session->image, session->image_bytes, index, values,
                                error);
    if (code)
        return code;

    struct values_entry entry = {.start_ns = times->startTimestamp,
                                 .end_ns = times->endTimestamp,
                                 .device = (uint32_t)session->device,
                                 .set = session->set,
                                 .count = (uint32_t)session->plan.count};
    tracer_append(ENTRY_PM_SAMPLE, 0, &entry, sizeof entry, values, entry.count * sizeof *values);
    *active |= values[0] > 0;
    return 0;
}
