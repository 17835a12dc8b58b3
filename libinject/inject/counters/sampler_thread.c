#include "inject/counters/sampler_thread.h"

/* Sampling goes on for about this long into the call that stops it. */
#define STOP_LATENCY_NS (450 * MICROSECOND_NS)
/* The start of a burst takes up to this long, in which nothing is sampled. */
#define START_SLACK_NS MILLISECOND_NS
/* At exit a burst runs on for this long, for a program that did not wait for its kernel. */
#define EXIT_WAIT_NS (10 * MILLISECOND_NS)

/* New kernels keep a coarse burst going, up to this many samples. Decoding falls behind, and after
 * a piece that has filled the image, CUPTI gives nothing of use. So it stops before that. */
#define LONGEST_BURST_SAMPLES 720
#define LEAST_INTERVAL_FOR_LONG_BURSTS_NS (80 * MICROSECOND_NS)

#define LOOK_EVERY_NS (100 * MILLISECOND_NS)
#define IDLE_RELEASE_NS (10 * SECOND_NS)
#define BUSY_RETRY_NS (5 * SECOND_NS)

/* The thread's own state. */
struct bursts {
    struct sampler *sampler;
    struct pm_session *session; /* the one that has the counters, or last had them */
    struct sampler_mode mode;   /* in which it is to take them */

    uint64_t start_count;
    uint64_t started_ns;
    uint64_t undecoded_since_ns; /* of the latest burst; 0 if all of it has been decoded */
    uint64_t stop_at_ns;         /* 0 unless it runs */
    bool is_draining_in_vain;    /* a running burst gave no samples, so none is made longer */

    uint64_t image_since_ns; /* the start of the burst that the image holds a piece of */
    size_t next_sample;
    bool saw_activity;
    bool has_evaluated;

    uint64_t last_work_ns;
    uint64_t cpu_ns; /* the thread's, as the schedule was last told */
    struct error error;
};

/* A step runs unlocked. */
typedef int (*step)(struct bursts *);

static bool is_evaluating(const struct bursts *bursts) {
    return bursts->next_sample < bursts->session->sample_count;
}

static void publish_progress(struct bursts *bursts) {
    uint64_t from_ns = UINT64_MAX;
    if (is_evaluating(bursts))
        from_ns = bursts->image_since_ns;
    else if (bursts->undecoded_since_ns)
        from_ns = bursts->started_ns;
    bursts->sampler->from_ns = from_ns;
}

/* The length of a burst that fits the image. */
static uint64_t burst_length_ns(const struct bursts *bursts) {
    return (BURST_SAMPLES - 4) * bursts->session->interval_ns - STOP_LATENCY_NS;
}

static int start_burst(struct bursts *bursts) {
    bursts->start_count++;
    bursts->started_ns = clock_now_ns();
    bursts->undecoded_since_ns = bursts->started_ns;
    publish_progress(bursts);
    bursts->sampler->launched = false;

    int code = pm_session_start(bursts->session, &bursts->error);
    if (!code)
        bursts->stop_at_ns = clock_now_ns() + burst_length_ns(bursts);
    return code;
}

static int stop_burst(struct bursts *bursts) {
    bursts->stop_at_ns = 0;
    return pm_session_stop(bursts->session, &bursts->error);
}

static int decode(struct bursts *bursts) {
    struct pm_session *session = bursts->session;
    bool is_first_piece = bursts->undecoded_since_ns == bursts->started_ns;
    int code = pm_session_decode(session, &bursts->error);
    if (bursts->undecoded_since_ns)
        bursts->saw_activity = false;

    bursts->image_since_ns = bursts->started_ns;
    bursts->next_sample = is_first_piece ? 1 : 0;
    size_t usable_count = subtract_or_zero(session->sample_count, bursts->next_sample);
    if (!session->is_running)
        bursts->undecoded_since_ns = 0;
    else if (usable_count)
        bursts->undecoded_since_ns += usable_count * session->interval_ns;
    else
        bursts->is_draining_in_vain = true;
    return code;
}

static int evaluate(struct bursts *bursts) {
    int code = pm_session_publish(bursts->session, bursts->next_sample, &bursts->saw_activity,
                                  &bursts->error);
    bursts->next_sample++;

    if (!bursts->has_evaluated)
        bursts->sampler->services->renew_exit_hook();
    bursts->has_evaluated = true;
    return code;
}

static int prepare_supplement(struct bursts *bursts) {
    struct sampler *sampler = bursts->sampler;
    return pm_session_prepare_supplement(&sampler->supplement, &sampler->usual, &bursts->error);
}

static struct pm_session *session_for(struct bursts *bursts, struct sampler_mode mode) {
    return mode.is_supplement ? &bursts->sampler->supplement : &bursts->sampler->usual;
}

static int acquire(struct bursts *bursts) {
    bursts->session = session_for(bursts, bursts->mode);
    bursts->last_work_ns = clock_now_ns();
    return pm_session_acquire(bursts->session, bursts->mode.interval_ns, &bursts->error);
}

static int release(struct bursts *bursts) {
    if (bursts->stop_at_ns)
        pm_session_stop(bursts->session, &(struct error){0});
    pm_session_release(bursts->session);

    bursts->undecoded_since_ns = 0;
    bursts->stop_at_ns = 0;
    bursts->session->sample_count = 0;
    return 0;
}

/* The functions that choose a step are called locked. Where they return NULL, they have said how
 * long to sleep. */

static bool sees_work(struct bursts *bursts, uint64_t now_ns) {
    struct sampler *sampler = bursts->sampler;
    bool has_work = sampler->requested || sampler->launched;
    if (bursts->session->object && (bursts->saw_activity || sampler->work_pending))
        has_work = true;

    if (has_work || atomic_exchange(&sampler->expects_work, false))
        bursts->last_work_ns = now_ns;
    return has_work;
}

static bool is_in_mode(struct bursts *bursts, struct sampler_mode mode) {
    return bursts->session == session_for(bursts, mode) &&
           bursts->session->interval_ns == mode.interval_ns;
}

static step choose_when_idle(struct bursts *bursts, uint64_t now_ns, uint64_t *wake_ns) {
    struct sampler *sampler = bursts->sampler;
    bool has_work = sees_work(bursts, now_ns);
    bursts->mode = sampler->schedule.mode;
    *wake_ns = now_ns + LOOK_EVERY_NS;

    /* An idle process gives the counters up, since other processes may want them. */
    bool is_idle = bursts->last_work_ns && now_ns - bursts->last_work_ns > IDLE_RELEASE_NS;
    if (!sampler->wanted || sampler->stopping || is_idle)
        return bursts->session->object ? release : NULL;
    if (now_ns < sampler->retry_ns)
        return NULL;

    if (bursts->mode.is_supplement && !sampler->supplement.set)
        return prepare_supplement;
    if (!bursts->session->object)
        return acquire;
    if (!is_in_mode(bursts, bursts->mode))
        return release;

    uint64_t next_ns =
        schedule_next_ns(&sampler->schedule, now_ns, burst_length_ns(bursts), sampler->requested);
    if (next_ns > now_ns) {
        *wake_ns = MIN(*wake_ns, next_ns);
        return NULL;
    }
    return has_work ? start_burst : NULL;
}

static bool can_run_long(const struct bursts *bursts) {
    return bursts->session->interval_ns >= LEAST_INTERVAL_FOR_LONG_BURSTS_NS &&
           !bursts->is_draining_in_vain;
}

/* Moves the burst's end out for the latest new kernel. The first burst is as long as can be, since
 * a short program ends before a second could begin. */
static void extend_burst(struct bursts *bursts) {
    struct sampler *sampler = bursts->sampler;
    uint64_t longest_ns = LONGEST_BURST_SAMPLES * bursts->session->interval_ns;
    uint64_t wanted_ns = bursts->started_ns + longest_ns;
    if (bursts->start_count > 1)
        wanted_ns = MIN(wanted_ns, sampler->schedule.latest_new_ns + burst_length_ns(bursts));
    if (wanted_ns <= bursts->stop_at_ns)
        return;

    bursts->stop_at_ns = wanted_ns;
    sampler->covers_until_ns = wanted_ns - burst_length_ns(bursts) / 4;
    if (sampler->schedule.latest_new_ns < sampler->covers_until_ns)
        sampler->requested = false;
}

static void plan_end(struct bursts *bursts, uint64_t now_ns) {
    struct sampler *sampler = bursts->sampler;
    if (sampler->stopping && bursts->stop_at_ns > now_ns + EXIT_WAIT_NS)
        bursts->stop_at_ns =
            now_ns + (sampler->work_pending ? EXIT_WAIT_NS : bursts->session->interval_ns);
    if (!sampler->stopping && can_run_long(bursts))
        extend_burst(bursts);

    /* Samples of work that is not traced are of no use. */
    uint64_t traced_until_ns = MAX(sampler->schedule.traced.end_ns, bursts->started_ns);
    bursts->stop_at_ns = MIN(bursts->stop_at_ns, traced_until_ns);
}

static step choose_when_running(struct bursts *bursts, uint64_t now_ns, uint64_t *wake_ns) {
    uint64_t interval_ns = bursts->session->interval_ns;
    uint64_t backlog_ns = now_ns - bursts->undecoded_since_ns;
    plan_end(bursts, now_ns);
    bool has_fallen_behind =
        interval_ns >= LEAST_INTERVAL_FOR_LONG_BURSTS_NS && backlog_ns >= burst_length_ns(bursts);
    if (!bursts->sampler->wanted || has_fallen_behind)
        return stop_burst;

    uint64_t image_ns = BURST_SAMPLES * interval_ns;
    bool fits_image = !can_run_long(bursts) ||
                      bursts->stop_at_ns <= bursts->undecoded_since_ns + image_ns + START_SLACK_NS;
    if (fits_image && now_ns >= bursts->stop_at_ns)
        return stop_burst;
    if (is_evaluating(bursts))
        return evaluate;

    if (fits_image) {
        *wake_ns = bursts->stop_at_ns;
        return NULL;
    }
    *wake_ns = bursts->undecoded_since_ns + image_ns / 2;
    return now_ns >= *wake_ns ? decode : NULL;
}

static step choose(struct bursts *bursts, uint64_t now_ns, uint64_t *wake_ns) {
    struct sampler *sampler = bursts->sampler;
    if (bursts->stop_at_ns)
        return choose_when_running(bursts, now_ns, wake_ns);

    bool is_leaving = sampler->stopping || !sampler->wanted;
    bool must_decode = bursts->undecoded_since_ns || (bursts->session->has_backlog && !is_leaving);
    if (!is_evaluating(bursts))
        return must_decode ? decode : choose_when_idle(bursts, now_ns, wake_ns);

    bool can_start = !must_decode && !is_leaving &&
                     schedule_next_ns(&sampler->schedule, now_ns, 0, true) <= now_ns;
    return sampler->requested && can_start ? start_burst : evaluate;
}

/* Unlocked. Returns when to try again. */
static uint64_t recover(struct bursts *bursts, step failed, int code) {
    struct sampler *sampler = bursts->sampler;
    if (failed != prepare_supplement)
        release(bursts);

    if (code == -EOVERFLOW) {
        tracer_loss(LOSS_SAMPLE_BURSTS);
        return 0;
    }
    if (bursts->mode.is_supplement && code != -EBUSY) {
        monitor_lock(&sampler->monitor);
        schedule_drop_supplement(&sampler->schedule);
        monitor_unlock(&sampler->monitor);
        return 0;
    }

    services_fail(sampler->services, sampler->device, &bursts->error);
    return code == -EBUSY ? clock_now_ns() + BUSY_RETRY_NS : UINT64_MAX;
}

/* Locked. Tells the schedule and the waiting threads of a step. */
static void account(struct bursts *bursts, step done, bool succeeded) {
    struct sampler *sampler = bursts->sampler;
    uint64_t now_ns = clock_now_ns();
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    bool is_set_up = done == acquire || done == prepare_supplement;
    schedule_spent(&sampler->schedule, is_set_up ? 0 : cpu_ns - bursts->cpu_ns, now_ns);
    bursts->cpu_ns = cpu_ns;

    if (done == start_burst && succeeded) {
        sampler->requested = false;
        sampler->covers_until_ns = bursts->stop_at_ns - burst_length_ns(bursts) / 4;
    } else if (!bursts->stop_at_ns) {
        sampler->covers_until_ns = 0;
    }
    if (done == evaluate)
        schedule_burst_done(&sampler->schedule, now_ns);
    monitor_notify(&sampler->monitor);
}

/* Locked on entry and on return. */
static void run_step(struct bursts *bursts, step next) {
    struct sampler *sampler = bursts->sampler;
    sampler->holding = true;
    monitor_unlock(&sampler->monitor);

    struct set_up_time *set_up = &sampler->services->tracer->counter_set_up;
    bool stalls_gpu = next == acquire || next == release;
    if (stalls_gpu)
        set_up_time_begin(set_up, clock_now_ns());
    int code = next(bursts);
    if (stalls_gpu)
        set_up_time_end(set_up, clock_now_ns());

    uint64_t retry_ns = code ? recover(bursts, next, code) : 0;
    publish_progress(bursts);

    monitor_lock(&sampler->monitor);
    sampler->is_set_up = bursts->session->object != NULL;
    sampler->holding = sampler->is_set_up;
    sampler->retry_ns = retry_ns;
    if (next != evaluate || !is_evaluating(bursts))
        account(bursts, next, !code);
}

void sampler_thread_main(void *argument) {
    struct sampler *sampler = argument;
    struct bursts bursts = {.sampler = sampler, .session = &sampler->usual};
    tracer_quiet_begin();

    int code =
        pm_session_prepare(&sampler->usual, sampler->services, sampler->device, &bursts.error);
    if (code)
        services_fail(sampler->services, sampler->device, &bursts.error);
    sampler->services->renew_exit_hook();
    bursts.cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    monitor_lock(&sampler->monitor);
    sampler->prepared = true;
    sampler->retry_ns = code ? UINT64_MAX : 0;
    monitor_notify(&sampler->monitor);

    while (sampler->retry_ns != UINT64_MAX) {
        uint64_t wake_ns = 0;
        step next = choose(&bursts, clock_now_ns(), &wake_ns);
        if (next)
            run_step(&bursts, next);
        else if (sampler->stopping && !bursts.stop_at_ns)
            break;
        else
            monitor_wait_until(&sampler->monitor, wake_ns);
    }

    sampler->stopped = true;
    monitor_notify(&sampler->monitor);
    monitor_unlock(&sampler->monitor);
}
