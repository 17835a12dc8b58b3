/* The walk over a run: its files, and the origin that their times share. */
#include <string.h>

#include "core/excerpt/detail_span.h"
#include "tool/runs/period.h"
#include "tool/timeline/walk_state.h"

/* Calls are listed as they return, so the first event need not be the earliest. */
#define ORIGIN_SEARCH_EVENTS 4096

/* What the first events of a file say. GPU work that comes late may start before the span does. */
struct file_head {
    struct detail_span span;
    uint64_t first_ns;
    size_t timed_count;
    bool aggregates_only;
};

struct run_walk {
    struct walker walker; /* what each process's walker starts as */
    struct run_warnings warnings;
    size_t file_count;
    VECTOR(bool) is_walkable; /* in the order of the visits; empty if the heads were not read */
    size_t visit_count;
    bool has_items;
    struct period_of_run period; /* if the options have one */
};

static int take_head_event(void *context, const struct event *event) {
    struct file_head *head = context;
    if (event->type == EVENT_AGGREGATES_ONLY) {
        head->aggregates_only = !head->timed_count;
        return -ECANCELED;
    }

    detail_span_accept(&head->span, event);
    if (event->type == EVENT_TRIMMED) {
        head->first_ns = head->span.first_ns;
        head->timed_count++;
    } else if (walker_event_is_item(event) && event->time_ns) {
        head->first_ns = MIN(head->first_ns, event->time_ns);
        head->timed_count++;
    }
    return head->timed_count < ORIGIN_SEARCH_EVENTS ? 0 : -ECANCELED;
}

/* Lowers the origin to the process's first event. */
static int read_head(const struct run_process *source, const struct period_of_run *period,
                     uint64_t *origin_epoch_ns, struct error *error) {
    if (source->file_process_count && !period) {
        *origin_epoch_ns = MIN(*origin_epoch_ns, source->file_first_ns);
        return 0;
    }

    struct file_head head = {.first_ns = UINT64_MAX};
    struct recording_damage ignored;
    int code =
        period_read(source, period, (struct event_sink){take_head_event, &head}, &ignored, error);
    if (code && code != -ECANCELED)
        return code;

    if (head.aggregates_only)
        return error_set(error, ENODATA,
                         "%s keeps only aggregates (trace=summary), so it has no timeline; run "
                         "again with trace=gpu",
                         source->path);
    if (head.timed_count)
        *origin_epoch_ns = MIN(*origin_epoch_ns, head.first_ns + head.span.epoch_offset_ns);
    return 0;
}

/* Finds the origin, and the files that cannot be walked, which fails if that is all of them. */
static int visit_head(void *context, const struct run_process *source) {
    struct run_walk *run = context;
    struct walker *walker = &run->walker;
    int code = read_head(source, walker->period, &walker->process.origin_epoch_ns, walker->error);
    if (!vector_push(&run->is_walkable, code == 0))
        return error_out_of_memory(walker->error);
    if (!code) {
        walker->process.count++;
        return 0;
    }

    size_t unwalkable_count = run->is_walkable.count - walker->process.count;
    if (code == -ENOMEM || unwalkable_count == run->file_count)
        return code;
    run_warnings_tell(&run->warnings, "%s", walker->error->message);
    return 0;
}

static int visit_process(void *context, const struct run_process *source) {
    struct run_walk *run = context;
    struct walk_process *process = &run->walker.process;
    size_t visit = run->visit_count;
    run->visit_count++;
    if (visit < run->is_walkable.count && !run->is_walkable.items[visit])
        return 0;

    process->path = source->path;
    if (!run->is_walkable.count && source->file_process_count) {
        process->count = source->file_process_count;
        process->origin_epoch_ns = source->file_first_ns;
    }

    struct walker walker = run->walker;
    int code = walker_walk_process(&walker, source, &run->warnings);
    if (walk_has_items(&walker.process))
        run->has_items = true;
    process->index++;
    return code;
}

static int walk_files(struct run_walk *run, const path_list *files) {
    run->file_count = files->count;

    /* An imported file is read whole before its first event, so one alone is its own head. */
    if (files->count > 1 || run->walker.period || !run_file_is_imported(*files->items)) {
        int code = run_processes_visit(files, visit_head, run, run->walker.error);
        if (code)
            return code;
    }
    return run_processes_visit(files, visit_process, run, run->walker.error);
}

static int explain_no_items(const char *run, const struct walk_options *options,
                            struct error *error) {
    if (options->from_ns || options->to_ns)
        return error_set(error, EINVAL,
                         "nothing that the filters select lies in that window of %s; its times "
                         "count from the run's first event",
                         run);
    if (options->rank_count)
        return error_set(error, EINVAL, "%s has no such rank, or the filters select nothing in it",
                         run);
    return error_set(error, EINVAL,
                     "%s has no ranges, calls or GPU work that the filters select; 'gpuprof "
                     "report' with the same filters says why",
                     run);
}

static int walk_listed_run(struct run_walk *walk, const char *run, const path_list *files) {
    const struct walk_options *options = walk->walker.options;
    struct error *error = walk->walker.error;
    if (options->tells_run_warnings) {
        int code = run_warnings_load(&walk->warnings, run, error);
        if (code)
            return code;
    }

    if (options->period) {
        int code = period_find(options->period, run, files, &walk->period, error);
        if (code)
            return code;
        walk->walker.period = &walk->period;
    }

    int code = walk_files(walk, files);
    if (code)
        return code;

    if (options->needs_items && !walk->has_items)
        return explain_no_items(run, options, error);
    return 0;
}

int walk_run(const char *run, const struct walk_options *options,
             const struct walk_visitor *visitor, void *context, struct error *error) {
    struct string_table strings = {0};
    struct run_walk walk = {.warnings = {visitor->warning, context}};
    walk.walker = (struct walker){
        .options = options,
        .visitor = visitor,
        .context = context,
        .error = error,
        .strings = &strings,
        .from_ns = options->from_ns,
        .to_ns = options->to_ns ? options->to_ns : UINT64_MAX,
        .process = {.origin_epoch_ns = WALK_ORIGIN_UNKNOWN, .first_ns = UINT64_MAX},
    };

    path_list files = {0};
    int code = run_list_files(run, &files, error);
    if (!code)
        code = walk_listed_run(&walk, run, &files);

    run_warnings_free(&walk.warnings);
    vector_free(&walk.is_walkable);
    path_list_free(&files);
    string_table_free(&strings);
    return code;
}
