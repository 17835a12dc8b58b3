#include "inject/cupti_session.h"

#include "base/text.h"
#include "core/config/value.h"
#include "inject/trace/stack_events.h"

static void record_versions(const struct tracer *tracer) {
    char version[32];
    tracer_info("cupti", tracer->cupti.path);

    text_format(version, sizeof version, "%u", tracer->cupti.version);
    tracer_info("cupti_version", version);

    text_format(version, sizeof version, "%d.%d", driver_cuda_major(&tracer->driver),
                driver_cuda_minor(&tracer->driver));
    tracer_info("driver_version", version);
}

static bool sets_window(const struct settings *settings) {
    return settings_number(settings, SETTING_DELAY) ||
           settings_number(settings, SETTING_DURATION) ||
           settings_number(settings, SETTING_CAPTURE) != CAPTURE_ALL;
}

/* `rotate` switches tracing by itself, and tracing cannot be switched on beside PC sampling. */
static bool counters_let_tracing_rest(const struct settings *settings) {
    uint64_t counters = settings_number(settings, SETTING_COUNTERS);
    return counters != COUNTERS_ROTATE && counters != COUNTERS_STALLS &&
           counters != COUNTERS_EXPLAIN;
}

/* `launches` counts on every record. */
static bool keeps_to_budget(const struct settings *settings) {
    return settings_number(settings, SETTING_OVERHEAD) != SHARE_UNLIMITED &&
           settings_number(settings, SETTING_TRACE) != TRACE_API &&
           counters_let_tracing_rest(settings) && !*settings_text(settings, SETTING_LAUNCHES) &&
           !sets_window(settings);
}

static void start_budget(struct cupti_session *session) {
    double share = (double)settings_number(session->settings, SETTING_OVERHEAD) / SHARE_WHOLE;
    tracing_switch_init(&session->tracing_switch, &session->activity, share);
    session->tracer->tracing_switch = &session->tracing_switch;
}

static int start_tracing(struct cupti_session *session, struct error *error) {
    const struct settings *settings = session->settings;
    struct tracer *tracer = session->tracer;

    int code = cupti_load(&tracer->cupti, settings_text(settings, SETTING_CUPTI),
                          driver_cuda_major(&tracer->driver), error);
    if (code)
        return code;
    cupti_read_version(&tracer->cupti);
    record_versions(tracer);

    if (keeps_to_budget(settings))
        start_budget(session);

    /* Subscribing comes first: it finds a rival tool before that one's buffers are replaced. */
    bool every_call = settings_number(settings, SETTING_TRACE) == TRACE_API;
    code = callbacks_subscribe(&session->callbacks, tracer, &session->activity, every_call, error);
    if (code)
        return code;

    /* The journals get the other half. */
    uint64_t max_bytes = settings_number(settings, SETTING_MAX_MEMORY) / 2;
    code = activity_start(&session->activity, tracer, max_bytes, error);
    if (code)
        return code;

    /* The other collectors hold launches up in any case, and switch tracing by themselves. */
    const struct counters *counters = session->counters;
    bool rehearses = counters->services.expects_window &&
                     !counters->collector->uses_range_profiler && !counters->collector->pc_plan;
    return window_attach(session->window, &session->activity, rehearses, error);
}

static void go_on_without_cupti(struct cupti_session *session) {
    tracer_loss(LOSS_TRACING);
    per_launch_fail(&session->counters->per_launch, session->failure.message);
    counters_stop(session->counters, 0);
}

/* If CUDA has not started, the program has loaded this library as early as it could. */
static void warn_if_late(struct cupti_session *session) {
    CUcontext current;
    if (session->nvtx_may_be_late &&
        session->tracer->driver.context_current(&current) != CUDA_ERROR_NOT_INITIALIZED)
        tracer_warn("CUDA started before gpuprof was loaded, so earlier work is not seen. Nor are "
                    "the NVTX ranges of a library, such as torch.cuda.nvtx or nvtx, that has made "
                    "an NVTX call already; gpuprof's own ranges always are");
    session->nvtx_may_be_late = false;
}

bool cupti_session_attach(struct cupti_session *session, bool by_program,
                          void (*before_finalize)(void)) {
    struct error *failure = &session->failure;
    session->was_tried = true;

    int code = driver_load(&session->tracer->driver, by_program, failure);
    if (code == -ENOENT && by_program)
        return false;

    /* A program that attaches by itself may have made contexts before. */
    session->tracer->has_peers = by_program;
    if (code || start_tracing(session, failure)) {
        tracer_warn("GPU work is not recorded, only NVTX ranges: %s", failure->message);
        go_on_without_cupti(session);
        return true;
    }

    /* This is written ahead, since any thread may read it once the session is over. */
    error_format(failure, "the program shut CUPTI down, or another profiler took it over");
    if (by_program)
        warn_if_late(session);

    stack_events_start(session->tracer, settings_number(session->settings, SETTING_STACKS));
    session->is_attached = true;
    cupti_guard_intercept_finalize(&session->tracer->cupti, before_finalize);
    return true;
}

void cupti_session_check(struct cupti_session *session, uint64_t first_ns) {
    if (!session->is_attached || !cupti_is_finalized(&session->tracer->cupti))
        return;
    session->is_attached = false;

    uint64_t elapsed_ns = first_ns ? clock_now_ns() - first_ns : 0;
    if (!session->callbacks.reported_fatal_error)
        tracer_warn("the program shut CUPTI down or took it over, as other profilers do, so GPU "
                    "work stops being recorded %.1f s into the run",
                    (double)elapsed_ns / 1e9);
    go_on_without_cupti(session);
}
