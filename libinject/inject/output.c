#include "inject/output.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "core/profile/snapshot.h"
#include "core/recording/facts.h"
#include "core/recording/layout.h"
#include "core/recording/run_directory.h"
#include "core/report/csv.h"
#include "core/report/json.h"
#include "core/report/text.h"
#include "inject/late_rank.h"
#include "inject/process_facts.h"

void output_init(struct output *output, const struct settings *settings,
                 const struct selection *selection, const struct run_identity *identity,
                 const char *root) {
    /* A literal could be built on the stack, and the program's thread may have a small one. */
    memset(output, 0, sizeof *output);
    output->settings = settings;
    output->identity = identity;
    output->root = root;
    output->keeps_events = true;
    output->has_rank = identity->may_have_peers;
    output->exit_status = -1;

    aggregator_init(&output->aggregator, selection);
    trimmer_init(&output->trimmer, settings);
    output->aggregator.steps.slow = &output->trimmer.slow_steps;
}

/* Says it now, and in the table at exit. */
static void warn_of_recording(struct output *output, const char *text) {
    log_message("%s", text);
    aggregator_accept(&output->aggregator,
                      &(struct event){.type = EVENT_WARNING, .bytes = event_text(text)});
    output->changed = true;
}

static void give_up_saving(struct output *output, const struct error *error) {
    char text[sizeof error->message + 128];
    text_format(text, sizeof text,
                "the recording stops here, though the table at exit is whole: %s; set output to a "
                "writable directory with room",
                error->message);
    warn_of_recording(output, text);

    output->saves = false;
    trimmer_stop(&output->trimmer);
    recording_close(&output->writer);
}

static void save(struct output *output, const struct event *event) {
    struct error error;
    if (output->saves && recording_append(&output->writer, event, &error))
        give_up_saving(output, &error);
}

static void write_buffered(struct output *output) {
    struct error error;
    if (output->saves && recording_flush(&output->writer, &error))
        give_up_saving(output, &error);
}

static int accept_fact(void *context, const struct event *event) {
    struct output *output = context;
    save(output, event);
    aggregator_accept(&output->aggregator, event);
    return 0;
}

/* Facts are saved even when other events are not. */
static struct event_sink fact_sink(struct output *output) {
    return (struct event_sink){accept_fact, output};
}

static void stop_keeping_events(struct output *output) {
    save(output, &(struct event){.type = EVENT_AGGREGATES_ONLY});
    output->keeps_events = false;
    trimmer_stop(&output->trimmer);
}

static int join_run(struct output *output, struct error *error) {
    struct buffer notice = {0};
    int code =
        run_directory_join(output->root, output->identity, output->directory, &notice, error);
    if (notice.size)
        log_message("%s", notice.data);
    buffer_free(&notice);
    return code;
}

static int create_recording(struct output *output, const char *host, struct error *error) {
    int code = join_run(output, error);
    if (code)
        return code;

    char stem[PATH_MAX];
    code = file_path(stem, error, "%s/%s-%d", output->directory, host, getpid());
    if (code)
        return code;

    /* The file can exist though writing its header failed. */
    code = recording_create(&output->writer, stem, error);
    if (output->writer.identity.open)
        memcpy(output->handover.recording, output->writer.path, PATH_MAX);
    if (code)
        return code;

    if (output->identity->starting_peer)
        late_rank_tell(output->directory, host, output->identity);
    return 0;
}

/* Returns whether a `gpuprof run` took it. */
static bool hand_over(struct output *output, const struct buffer *snapshot, bool is_last) {
    if (!output->root || output->identity->listener == LISTENER_NONE || snapshot->failed)
        return false;

    output->handover.is_saved = output->saves;
    output->handover.is_last = is_last;
    return handover_send(output->identity->launch, &output->handover, snapshot);
}

static bool is_table_handed_over(const struct output *output) {
    return output->root && output->identity->listener == LISTENER_FOR_TABLE;
}

static const char *run_id_of(const struct output *output) {
    if (*output->directory)
        return file_base_name(output->directory);
    return output->identity->run_id;
}

static void output_open(struct output *output) {
    char host[HOST_NAME_MAX + 1];
    recording_host_name(host);
    output->opened = true;

    struct error error;
    output->saves = output->root != NULL;
    if (output->saves && create_recording(output, host, &error))
        give_up_saving(output, &error);

    process_facts_send(fact_sink(output), output->settings, output->identity, run_id_of(output),
                       host);
    if (settings_number(output->settings, SETTING_TRACE) == TRACE_SUMMARY)
        stop_keeping_events(output);

    /* An empty snapshot tells `gpuprof run` that this process exists. */
    output->handover.process = hash_combine((uint64_t)getpid(), clock_now_ns()) | 1;
    hand_over(output, &(struct buffer){0}, false);
}

/* Whether snapshots must stand in for the events, should the process be killed. */
static bool relies_on_snapshots(const struct output *output) {
    if (output->saves)
        return !output->keeps_events || output->is_trimmed;
    return is_table_handed_over(output);
}

static void hand_over_snapshot(struct output *output) {
    struct buffer bytes = {0};
    if (!aggregator_snapshot(&output->aggregator, &bytes))
        hand_over(output, &bytes, false);
    buffer_free(&bytes);
}

/* Takes one if it is due. Fails only for want of a descriptor, and an urgent one then stays due. */
static int take_snapshot(struct output *output, bool is_urgent, struct error *error) {
    if (!(output->saves || is_urgent) || !snapshot_pace_begin(&output->snapshots, is_urgent))
        return 0;

    int code = 0;
    if (output->saves)
        code = live_snapshot_write(&output->aggregator, &output->writer, error);
    else
        hand_over_snapshot(output);
    snapshot_pace_end(&output->snapshots);

    /* A watcher can do without one. */
    if (!is_urgent)
        return 0;
    if (file_lacks_descriptor(code))
        return code;

    output->changed = false;
    if (code)
        give_up_saving(output, error);
    return 0;
}

static void stop_at_limit(struct output *output, const struct error *why) {
    char text[sizeof why->message + 128];
    text_format(text, sizeof text,
                "the recording has reached its limit (keep or max_size), and keeps only aggregates "
                "from here on: %s",
                why->message);

    stop_keeping_events(output);
    warn_of_recording(output, text);
}

/* The totals must be on the disk before the events that make them up are gone. */
static int put_successor_in_place(struct output *output, struct error *error) {
    if (!output->is_trimmed)
        output->snapshots.urgent_due_ns = 0;
    int code = take_snapshot(output, output->changed || !output->is_trimmed, error);
    if (code || !output->saves)
        return code;

    if (!output->is_trimmed && !settings_has(output->settings, SETTING_KEEP))
        log_message("the recording has reached max_size (%.20s), so its oldest detail gives way; "
                    "the totals stay whole",
                    settings_text(output->settings, SETTING_MAX_SIZE));
    output->is_trimmed = true;
    return trimmer_finish(&output->trimmer, &output->writer, error);
}

static void trim(struct output *output) {
    if (!output->saves || !output->keeps_events)
        return;

    struct error error;
    int code = trimmer_work(&output->trimmer, &output->writer, &error);
    if (code == TRIMMER_CAUGHT_UP)
        code = put_successor_in_place(output, &error);
    if (code && !trimmer_puts_off(&output->trimmer, &output->writer, code))
        stop_at_limit(output, &error);
}

static int accept_model(void *output, const struct event *event) {
    save(output, event);
    return 0;
}

static void save_detail(struct output *output, const struct event *event) {
    struct model_heritage *late_models = &output->trimmer.late_models;
    if (UNLIKELY(late_models->gathering.count))
        model_heritage_await_work(late_models, event, (struct event_sink){accept_model, output});
    if (!trimmer_has_dropped(&output->trimmer, event))
        save(output, event);
}

int output_accept(void *context, const struct event *event) {
    struct output *output = context;
    if (UNLIKELY(!output->opened))
        output_open(output);

    if (output->keeps_events)
        save_detail(output, event);
    output->changed = true;

    /* If the aggregates run out of memory, the recording can still go on. */
    aggregator_accept(&output->aggregator, event);
    if (output->tap.accept)
        output->tap.accept(output->tap.context, event);

    if (UNLIKELY(trimmer_is_due(&output->trimmer, &output->writer)))
        trim(output);
    return 0;
}

static void look_for_late_rank(struct output *output) {
    output->next_rank_check_ns = clock_now_ns() + SECOND_NS;
    if (output->has_rank || !output->saves)
        return;

    int rank;
    int rank_count;
    if (!late_rank_take(output->writer.path, &rank, &rank_count))
        return;

    process_facts_send_rank(fact_sink(output), rank, rank_count);
    output->has_rank = true;
    output->changed = true;
}

void output_flush(struct output *output) {
    if (clock_now_ns() >= output->next_rank_check_ns)
        look_for_late_rank(output);

    struct error error;
    if (output->saves && recording_check(&output->writer, &error))
        give_up_saving(output, &error);
    write_buffered(output);
    trim(output);

    take_snapshot(output, output->changed && relies_on_snapshots(output), &error);
}

void output_flush_with_snapshot(struct output *output) {
    output->snapshots.urgent_due_ns = 0;
    output_flush(output);
}

static void save_ending(struct output *output, struct event *finish,
                        const struct buffer *snapshot) {
    if (output->saves && snapshot->size && !snapshot->failed) {
        finish->snapshot_offset = output->writer.size_bytes;
        save(output,
             &(struct event){.type = EVENT_SNAPSHOT, .bytes = {snapshot->data, snapshot->size}});
        write_buffered(output);
    }

    /* Without events or a final snapshot, what can be read is not the whole run. */
    if ((output->keeps_events && !output->is_trimmed) || finish->snapshot_offset)
        save(output, finish);
    write_buffered(output);

    /* The final snapshot replaces the live one beside the recording. */
    if (output->saves && finish->snapshot_offset)
        recording_set_snapshot(&output->writer, NULL, 0, &(struct error){0});
}

/* Returns whether the figures are lost unless this process prints them itself. */
static bool deliver_ending(struct output *output, struct event *finish) {
    struct buffer snapshot = {0};
    write_buffered(output);
    if (output->root && !output->aggregator.profile.failed)
        snapshot_encode(&output->aggregator.profile, &snapshot);
    save_ending(output, finish, &snapshot);

    bool is_wanted = is_table_handed_over(output);
    bool is_taken = is_wanted && snapshot.size && hand_over(output, &snapshot, true);
    buffer_free(&snapshot);

    if (!output->root || output->saves || is_taken)
        return false;
    return is_wanted || !settings_number(output->settings, SETTING_QUIET);
}

static void save_report(struct output *output, const struct summary *summary, const char *suffix,
                        void (*write)(const struct summary *, struct buffer *)) {
    struct buffer contents = {0};
    write(summary, &contents);

    char path[PATH_MAX];
    struct error error;
    int stem_size = (int)(strlen(output->writer.path) - strlen(RECORDING_SUFFIX));
    if (file_path(path, &error, "%.*s%s", stem_size, output->writer.path, suffix) ||
        file_replace(path, &contents, &error))
        log_message("%s; 'gpuprof report' can make it from the recording", error.message);
    buffer_free(&contents);
}

static void print_table(const struct output *output, const struct summary *summary) {
    struct text_options options = {
        .range_rows = TEXT_RANGE_ROWS,
        .kernel_rows = TEXT_KERNEL_ROWS,
        .at_exit = true,
        .saved_to = output->saves ? output->directory : NULL,
    };
    struct buffer text = {0};
    struct page page = {.out = &text, .width = log_terminal_width(STDERR_FILENO)};

    report_text(summary, &options, &page);
    log_write(buffer_text(&text), text.size);
    buffer_free(&text);
}

static bool has_news(const struct summary *summary) {
    bool has_unprinted_warning =
        summary->warnings.count && !vector_last(&summary->warnings)->printed;
    return summary->ranges.count || summary->hangs.count || has_unprinted_warning;
}

static void make_reports(struct output *output, bool prints) {
    struct summary summary;
    if (summary_build(&summary, &output->aggregator.profile)) {
        log_message("out of memory for the table; 'gpuprof report' can make it from the recording");
        summary_free(&summary);
        return;
    }

    if (output->saves) {
        save_report(output, &summary, JSON_REPORT_SUFFIX, report_json);
        save_report(output, &summary, CSV_REPORT_SUFFIX, report_csv);
    }
    if (prints && has_news(&summary))
        print_table(output, &summary);
    summary_free(&summary);
}

bool output_prints_table(const struct output *output) {
    return output->root && !settings_number(output->settings, SETTING_QUIET) &&
           output->identity->rank <= 0;
}

void output_finish(struct output *output) {
    if (!output->opened)
        return;

    trimmer_stop(&output->trimmer);
    look_for_late_rank(output);
    int exit_status = output->exit_status;
    if (exit_status >= 0)
        process_facts_send_number(fact_sink(output), FACT_EXIT_STATUS, (uint64_t)exit_status);

    /* Only an event with a thread counts for the process's span, so this gets a made-up one. */
    struct event finish = {.type = EVENT_FINISH, .thread = UINT32_MAX, .time_ns = clock_now_ns()};
    aggregator_accept(&output->aggregator, &finish);
    aggregator_finish(&output->aggregator);

    bool must_print = deliver_ending(output, &finish);
    make_reports(output, must_print || output_prints_table(output));
    recording_close(&output->writer);
}
