#include "inject/worker.h"

#include "base/log.h"
#include "base/text.h"
#include "inject/trace/intake.h"

#define ROUND_NS (100 * MILLISECOND_NS)
#define FAST_ROUND_NS (5 * MILLISECOND_NS)
#define TASKS_EVERY_NS (50 * MILLISECOND_NS)
#define CLOCKS_EVERY_NS SECOND_NS
#define COMMUNICATORS_EVERY_NS (500 * MILLISECOND_NS)

/* While CUPTI flushes, what has come so far is taken in this often. */
#define FLUSH_SLICE_NS (50 * MILLISECOND_NS)
/* A flush is given up when it has brought nothing for this long. */
#define FLUSH_PATIENCE_NS SECOND_NS

/* At exit, kernels that still run get this long to finish. */
#define EXIT_GRACE_NS (60 * MILLISECOND_NS)
/* Exit waits this long for a worker that does not run, and this long for one that does. */
#define EXIT_PATIENCE_NS (5 * SECOND_NS)
#define EXIT_LIMIT_NS (60 * SECOND_NS)
/* A call that closes the window waits this long for the window's work to finish. */
#define CLOSING_PATIENCE_NS SECOND_NS
#define CREATION_PATIENCE_NS (250 * MILLISECOND_NS)

static _Thread_local bool is_worker;

struct timers {
    uint64_t round_interval_ns; /* short at first, since a forked child may not live long */
    uint64_t tasks_due_ns;
    uint64_t clocks_due_ns;
    uint64_t communicators_due_ns;
};

enum round {
    ROUND_ROUTINE,  /* does not see a long flush out; the next rounds take what it brings */
    ROUND_SETTLING, /* sees the flush out */
    ROUND_FORCED,   /* also takes the records of kernels that still run, which voids their times */
};

static void take_in(struct worker *worker, struct activity *activity) {
    intake_run(worker->sequencer, activity, counters_samples_from_ns(worker->counters));
    if (activity && worker->tracer->tracing_switch)
        tracing_switch_learn(worker->tracer->tracing_switch,
                             &worker->sequencer->join.learner.feedback);
}

/* A flush is waited for as long as it brings the work of recorded launches. At exit those are
 * finite, even if other threads go on launching. */
static void run_round(struct worker *worker, enum round round) {
    if (!worker->session->is_attached) {
        take_in(worker, NULL);
        return;
    }

    struct activity *activity = &worker->session->activity;
    const struct join *join = &worker->sequencer->join;
    uint64_t ticket = activity_request_flush(activity, round == ROUND_FORCED);
    uint64_t progress_ns = clock_now_ns();

    for (;;) {
        uint64_t joined_before = join->joined_count;
        bool is_overdue = clock_now_ns() - progress_ns > FLUSH_PATIENCE_NS;
        bool is_flushed = activity_await_flush(activity, ticket, clock_now_ns() + FLUSH_SLICE_NS);
        take_in(worker, activity);
        if (is_flushed || round == ROUND_ROUTINE)
            return;

        if (join->joined_count != joined_before)
            progress_ns = clock_now_ns();
        else if (is_overdue)
            return;
    }
}

/* NULL while CUPTI is not attached. */
static struct activity *attached_activity(const struct worker *worker) {
    return worker->session->is_attached ? &worker->session->activity : NULL;
}

static void check_cupti(struct worker *worker) {
    const struct profile *profile = &worker->output->aggregator.profile;
    uint64_t first_ns = profile->processes.count ? profile->processes.items->observed.first_ns : 0;
    cupti_session_check(worker->session, first_ns);
}

static void check_memory(struct worker *worker) {
    static const char text[] = "memory ran out, so the rest of the run is not recorded";
    if (!worker->sequencer->emitter.failed || worker->reported_no_memory)
        return;

    worker->reported_no_memory = true;
    worker->tracer->recording = false;
    log_message("%s", text);

    /* An emitter that has failed sends nothing more, so these go straight to the output. */
    output_accept(worker->output,
                  &(struct event){.type = EVENT_WARNING, .bytes = event_text(text)});
    output_accept(worker->output, &(struct event){.type = EVENT_LOSS, .loss = {LOSS_TRACING, 1}});
}

/* NVML registers destructors as it loads, so like the counters it is let go of before they run:
 * exit stops the counters, and then waits until `reads_clocks` is false. */
static bool read_clocks(struct worker *worker) {
    struct emitter *emitter = &worker->sequencer->emitter;
    bool was_loaded = emitter->nvml.tried;

    worker->reads_clocks = true;
    bool has_read = !worker->counters->arbiter.closed && emitter_clocks(emitter);
    if (emitter->nvml.tried && !was_loaded)
        worker->renew_exit_hook();
    worker->reads_clocks = false;
    return has_read;
}

/* A replay can take many seconds, and its record holds back those of launches that have finished.
 */
static void watch_for_hang(struct worker *worker) {
    bool is_replaying = worker->counters->arbiter.is_replaying;
    hang_watch_tick(worker->hang_watch, is_replaying ? NULL : attached_activity(worker));
}

static void run_periodic_tasks(struct worker *worker, struct timers *timers) {
    uint64_t now_ns = clock_now_ns();
    if (now_ns < timers->tasks_due_ns)
        return;
    timers->tasks_due_ns = now_ns + MIN(TASKS_EVERY_NS, timers->round_interval_ns / 2);

    check_cupti(worker);
    struct aggregator *aggregator = &worker->output->aggregator;
    counters_tick(worker->counters, aggregator->profile.failed ? NULL : &aggregator->timeline,
                  !join_is_idle(&worker->sequencer->join));

    if (now_ns >= timers->communicators_due_ns) {
        nccl_calls_send_progress(&worker->sequencer->nccl, now_ns);
        timers->communicators_due_ns = now_ns + COMMUNICATORS_EVERY_NS;
    }

    watch_for_hang(worker);
    check_memory(worker);
    output_flush(worker->output);

    if (worker->output->saves && now_ns >= timers->clocks_due_ns && read_clocks(worker))
        timers->clocks_due_ns = now_ns + CLOCKS_EVERY_NS;
}

/* The output creates its file at the first event, so this sends one. */
static void create_recording(struct worker *worker) {
    char parent[16];
    text_format(parent, sizeof parent, "%d", getppid());
    emitter_send(&worker->sequencer->emitter,
                 &(struct event){.type = EVENT_INFO,
                                 .info = {event_text("parent_pid"), event_text(parent)}});
    output_flush(worker->output);

    monitor_lock(&worker->monitor);
    worker->has_recording = true;
    monitor_notify(&worker->monitor);
    monitor_unlock(&worker->monitor);
}

static void serve_request(struct worker *worker, struct request *request) {
    if (request->settles)
        run_round(worker, ROUND_SETTLING);
    request->run(request->argument);

    monitor_lock(&worker->monitor);
    request->done = true;
    worker->request = NULL;
    monitor_notify(&worker->monitor);
    monitor_unlock(&worker->monitor);
}

static void run_routine_round(struct worker *worker) {
    uint64_t began_ns = clock_now_ns();
    run_round(worker, ROUND_ROUTINE);
    if (worker->session->is_attached)
        window_end_tracing(worker->window, began_ns,
                           join_has_all_records(&worker->sequencer->join));
}

static void sleep_until_due(struct worker *worker, const struct timers *timers) {
    control_follow(worker->control, worker->window);
    uint64_t window_due_ns = window_tick(worker->window);

    uint64_t interval_ns = timers->round_interval_ns;
    if (counters_want_fast_rounds(worker->counters))
        interval_ns = FAST_ROUND_NS;
    uint64_t round_due_ns = clock_now_ns() + interval_ns;

    journals_sleep_until(&worker->tracer->journals, MIN(round_due_ns, window_due_ns));
}

static void run_until_stopping(struct worker *worker) {
    struct timers timers = {.round_interval_ns = FAST_ROUND_NS};
    for (;;) {
        sleep_until_due(worker, &timers);
        if (worker->wants_recording && !worker->has_recording)
            create_recording(worker);

        /* A process ends with its last thread, and this one must not keep it alive. */
        bool is_last = thread_is_last();

        /* These are read together, so that a request from before the stop is still served. */
        monitor_lock(&worker->monitor);
        if (is_last)
            worker->stopping = true;
        bool stopping = worker->stopping;
        struct request *request = worker->request;
        monitor_unlock(&worker->monitor);

        if (request)
            serve_request(worker, request);
        if (stopping)
            return;

        if (!request)
            run_routine_round(worker);
        run_periodic_tasks(worker, &timers);
        timers.round_interval_ns = MIN(timers.round_interval_ns * 5 / 4, ROUND_NS);
    }
}

/* Kernels ran and a filter asks for ranges, but not one range came. */
static bool seems_to_have_missed_ranges(const struct worker *worker) {
    const struct aggregator *aggregator = &worker->output->aggregator;
    return worker->session->nvtx_may_be_late && worker->session->is_attached &&
           worker->selection->include.expressions.count && aggregator->profile.configs.count &&
           !aggregator->resolver.attribution.serial;
}

static void give_last_hints(struct worker *worker) {
    struct emitter *emitter = &worker->sequencer->emitter;
    if (!worker->output->saves || worker->output->aggregator.profile.failed)
        return;

    if (!window_has_ever_opened(worker->window))
        emitter_warn(emitter, "nothing was recorded, since the window that delay or capture sets "
                              "never opened");
    else if (seems_to_have_missed_ranges(worker))
        emitter_warn(emitter, "no NVTX range was seen. If the program's first NVTX call comes "
                              "before CUDA starts, use 'gpuprof run', or set "
                              "NVTX_INJECTION64_PATH to this library too");
}

static void await_running_kernels(struct worker *worker) {
    run_round(worker, ROUND_SETTLING);

    uint64_t deadline_ns = clock_now_ns() + EXIT_GRACE_NS;
    while (worker->session->is_attached && !join_is_idle(&worker->sequencer->join) &&
           clock_now_ns() < deadline_ns) {
        clock_sleep_ns(2 * MILLISECOND_NS);
        run_round(worker, ROUND_SETTLING);
    }
}

static void finish(struct worker *worker) {
    counters_stop_samplers(worker->counters, clock_now_ns() + COUNTERS_STOP_WAIT_NS);
    sequencer_close(worker->sequencer, clock_now_ns());
    check_cupti(worker);
    await_running_kernels(worker);

    if (worker->session->is_attached)
        activity_set_enabled(&worker->session->activity, false, &(struct error){0});
    worker->sequencer->join.is_ending = true;
    hang_watch_begin_ending(worker->hang_watch);
    run_round(worker, ROUND_FORCED);
    hang_watch_finish(worker->hang_watch, attached_activity(worker));

    nccl_calls_send_progress(&worker->sequencer->nccl, clock_now_ns());
    give_last_hints(worker);
    check_memory(worker);
    output_finish(worker->output);
}

static void worker_main(void *argument) {
    struct worker *worker = argument;
    is_worker = true;
    tracer_quiet_begin();

    run_until_stopping(worker);
    finish(worker);

    monitor_lock(&worker->monitor);
    worker->stopped = true;
    monitor_notify(&worker->monitor);
    monitor_unlock(&worker->monitor);
}

int worker_start(struct worker *worker, struct error *error) {
    worker->records_at_once = worker->output->root && worker->window->open;
    monitor_init(&worker->monitor);
    pthread_mutex_init(&worker->request_mutex, NULL);

    pthread_t thread;
    errno = -thread_start(&thread, "gpuprof-worker", worker_main, worker);
    if (errno)
        return error_from_errno(error, "cannot start", "a thread");

    pthread_getcpuclockid(thread, &worker->cpu_clock);
    pthread_detach(thread);
    return 0;
}

void worker_await_recording(struct worker *worker) {
    if (is_worker || !worker->records_at_once || atomic_exchange(&worker->wants_recording, true))
        return;
    journals_wake(&worker->tracer->journals);

    monitor_lock(&worker->monitor);
    uint64_t deadline_ns = clock_now_ns() + CREATION_PATIENCE_NS;
    while (!worker->has_recording && monitor_wait_until(&worker->monitor, deadline_ns))
        continue;
    monitor_unlock(&worker->monitor);
}

/* False if the worker is stopping. */
static bool try_request(struct worker *worker, struct request request) {
    request.done = false;
    pthread_mutex_lock(&worker->request_mutex);
    monitor_lock(&worker->monitor);

    if (!worker->stopping) {
        worker->request = &request;
        journals_wake(&worker->tracer->journals);
        while (!request.done)
            monitor_wait_until(&worker->monitor, clock_now_ns() + SECOND_NS);
    }

    monitor_unlock(&worker->monitor);
    pthread_mutex_unlock(&worker->request_mutex);
    return request.done;
}

int worker_run_request(struct worker *worker, struct request request, struct error *error) {
    if (!try_request(worker, request))
        return error_set(error, ESHUTDOWN, "the process is exiting");
    return 0;
}

static void run_forced_round(void *worker) {
    run_round(worker, ROUND_FORCED);
}

void worker_take_last_records(struct worker *worker) {
    try_request(worker, (struct request){.run = run_forced_round, .argument = worker});
}

struct saving {
    struct worker *worker;
    bool has_all_records;
};

static void save_to_disk(void *argument) {
    struct saving *saving = argument;
    struct worker *worker = saving->worker;
    saving->has_all_records =
        !worker->session->is_attached || join_has_all_records(&worker->sequencer->join);
    output_flush_with_snapshot(worker->output);
}

void worker_save(struct worker *worker, bool awaits_running_work) {
    uint64_t deadline_ns = clock_now_ns() + CLOSING_PATIENCE_NS;
    struct saving saving = {worker};
    struct request request = {.run = save_to_disk, .argument = &saving, .settles = true};

    while (try_request(worker, request)) {
        if (!awaits_running_work || saving.has_all_records || clock_now_ns() >= deadline_ns)
            return;
        clock_sleep_ns(MILLISECOND_NS);
    }
}

/* Locked. The worker's use of the CPU is its sign of life, also while it builds large reports. */
static bool await_stop(struct worker *worker) {
    uint64_t began_ns = clock_now_ns();
    uint64_t alive_ns = began_ns;
    uint64_t last_cpu_ns = 0;

    while (!worker->stopped) {
        uint64_t now_ns = clock_now_ns();
        uint64_t cpu_ns = clock_read_ns(worker->cpu_clock);
        if (cpu_ns != last_cpu_ns)
            alive_ns = now_ns;
        last_cpu_ns = cpu_ns;

        if (now_ns - alive_ns > EXIT_PATIENCE_NS || now_ns - began_ns > EXIT_LIMIT_NS)
            return false;
        monitor_wait_until(&worker->monitor, now_ns + ROUND_NS);
    }
    return true;
}

bool worker_stop(struct worker *worker, bool interrupted) {
    monitor_lock(&worker->monitor);
    bool is_first = !worker->stopping;
    worker->stopping = true;
    if (!interrupted)
        journals_wake(&worker->tracer->journals);

    bool gives_up = !worker->is_given_up && !await_stop(worker);
    if (gives_up)
        worker->is_given_up = true;
    monitor_unlock(&worker->monitor);

    if (gives_up)
        log_message("CUPTI or the disk does not answer, so there is no table; 'gpuprof report' "
                    "reads what was saved");
    return is_first;
}
