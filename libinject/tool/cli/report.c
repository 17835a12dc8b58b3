/* gpuprof report: the figures of a run or a sweep, from its recordings. */
#include "base/log.h"
#include "base/text.h"
#include "core/config/selection.h"
#include "core/report/csv.h"
#include "core/report/json.h"
#include "core/report/sections.h"
#include "core/report/tables.h"
#include "tool/cli/tabulate.h"
#include "tool/command/period_flags.h"
#include "tool/command/verb.h"
#include "tool/html/html.h"
#include "tool/runs/newest_sweep.h"
#include "tool/runs/summarised_run.h"
#include "tool/runs/sweep_directory.h"

enum {
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_TOP,
    OPTION_SHOW,
    OPTION_SOURCE,
    OPTION_UNFOLD,
    OPTION_ALL,
    OPTION_FROM,
    OPTION_TO,
    OPTION_LAST
};

struct request {
    const char *path;
    const char *output;
    enum format format;
    struct text_options text;
    const char *csv_table; /* that of --show, for CSV; NULL for ranges and kernels */
    unsigned sections;     /* those of --show; 0 for the usual report */
    bool has_source;
    struct period_request period;
    struct load_options load;
};

/* CSV has no place for warnings, so they go to standard error. */
static void write_csv(const struct summary *summary, const char *table, struct buffer *out) {
    if (table && text_equal_ignoring_case(table, "collectives"))
        collectives_to_csv(summary, out);
    else if (table)
        code_to_csv(summary, text_equal_ignoring_case(table, "modules"), out);
    else
        report_csv(summary, out);
    VECTOR_FOR_EACH (warning, &summary->warnings)
        log_message("warning: %s", warning->text);
}

static void write_summary(const struct request *request, const struct summary *summary,
                          struct buffer *out) {
    struct page page = result_page(out, request->format, request->output);
    if (request->format == FORMAT_JSON)
        report_json(summary, out);
    else if (request->format == FORMAT_CSV)
        write_csv(summary, request->csv_table, out);
    else if (request->sections)
        report_sections(summary, request->sections, &request->text, &page);
    else
        report_text(summary, &request->text, &page);
}

static int report_run(const struct request *request, const char *run, struct buffer *out,
                      struct error *error) {
    if (request->format == FORMAT_HTML)
        return report_html(run, &request->load, request->has_source, out, error);

    struct summarised_run loaded;
    int code = summarised_run_load(&loaded, run, &request->load, error);
    if (!code)
        write_summary(request, &loaded.summary, out);

    summarised_run_free(&loaded);
    return code;
}

static int report_points(const struct request *request, const char *path, struct buffer *out,
                         struct error *error) {
    if (request->sections)
        return error_set(error, EINVAL, "--show is for one run; name one of those in %s", path);

    struct page page = result_page(out, request->format, request->output);
    return tabulate(path, &request->load, request->format, request->text.range_rows, &page, error);
}

static int report_newest(const struct request *request, struct buffer *out, struct error *error) {
    char sweep[PATH_MAX];
    size_t older_count;
    if (newest_sweep_find(request->path, sweep, &older_count)) {
        if (older_count)
            log_message("showing the newest of %zu runs and sweeps, %s", older_count + 1, sweep);
        return report_points(request, sweep, out, error);
    }

    path_list runs = {0};
    int code = runs_find(request->path, &runs, error);
    if (!code && runs.count > 1)
        log_message("showing the newest of %zu runs, %s", runs.count, *vector_last(&runs));
    if (!code)
        code = report_run(request, *vector_last(&runs), out, error);
    path_list_free(&runs);
    return code;
}

static int report_all(const struct request *request, struct buffer *out, struct error *error) {
    char sweep[PATH_MAX];
    size_t older_count;
    if (newest_sweep_find(request->path, sweep, &older_count))
        log_message("--all shows runs, and leaves out the newer sweep %s; name it to see it",
                    sweep);
    return report_points(request, request->path, out, error);
}

static int choose_rows(struct request *request, const char *top, struct error *error) {
    if (!top)
        return 0;

    int code = result_parse_top(top, &request->text.range_rows, error);
    request->text.kernel_rows = request->text.range_rows;
    return code;
}

static int choose_sections(struct request *request, const char *list, struct error *error) {
    if (!list)
        return 0;

    bool has_csv = text_equal_ignoring_case(list, "code") ||
                   text_equal_ignoring_case(list, "modules") ||
                   text_equal_ignoring_case(list, "collectives");
    if (request->format == FORMAT_CSV && has_csv)
        request->csv_table = list;
    else if (request->format != FORMAT_TEXT && request->format != FORMAT_MARKDOWN)
        return error_set(error, EINVAL,
                         "--show is for text and Markdown; JSON holds every table, and CSV "
                         "takes one of code, modules and collectives");
    return sections_parse(list, &request->sections, error);
}

static int parse_request(const struct arguments *arguments, struct request *request,
                         struct error *error) {
    const struct options *options = &arguments->options;
    *request = (struct request){
        .path = arguments_path(arguments),
        .output = options_value(options, OPTION_OUTPUT),
        .text.range_rows = (size_t)2 * TEXT_RANGE_ROWS,
        .text.kernel_rows = (size_t)2 * TEXT_KERNEL_ROWS,
        .text.unfolds = options_has(options, OPTION_UNFOLD),
        .has_source = options_has(options, OPTION_SOURCE),
        .load.filters = &arguments->settings,
    };

    int code = selection_check(&arguments->settings, error);
    if (code)
        return code;
    code = period_flags_read(options, OPTION_FROM, OPTION_TO, OPTION_LAST, &request->period, error);
    if (code)
        return code;
    request->load.period = period_if_any(&request->period);

    code = result_choose_format(options_value(options, OPTION_FORMAT), request->output,
                                &request->format, error);
    if (code)
        return code;
    if (request->has_source && request->format != FORMAT_HTML)
        return error_set(error, EINVAL,
                         "--source is for HTML; gpuprof explain shows source as text");
    code = result_check_destination(request->format, request->output, error);
    if (code)
        return code;

    code = choose_rows(request, options_value(options, OPTION_TOP), error);
    if (code)
        return code;
    return choose_sections(request, options_value(options, OPTION_SHOW), error);
}

static int report(struct arguments *arguments, struct error *error) {
    struct request request;
    int code = parse_request(arguments, &request, error);
    if (code)
        return code;

    struct buffer out = {0};
    if (options_has(&arguments->options, OPTION_ALL) || sweep_directory_is(request.path))
        code = report_all(&request, &out, error);
    else
        code = report_newest(&request, &out, error);

    if (!code)
        code = result_write(request.output, &out, error);
    buffer_free(&out);
    return code;
}

const struct verb verb_report = {
    .name = "report",
    .operands = "[PATH]",
    .help = "show the figures of a run or a sweep\nPATH is a run, finished or live, a directory of "
            "runs, a sweep, one recording,\na trace of PyTorch, JAX or TensorFlow, or an SQLite "
            "export of nsys; gpuprof-out by default.\nA filter replaces the one that the run had; "
            "an empty one lifts it.\n"
            "TABLES are " SECTION_NAMES("\n") ".\n" PERIOD_HELP,
    .most_operands = 1,
    .settings = FILTER_SETTINGS,
    .run = report,
    .options =
        {
            [OPTION_FORMAT] = {"format", 'f', FORMAT_CHOICES,
                               "text, or as the output file's suffix says"},
            [OPTION_OUTPUT] = {"output", 'o', "FILE", "write here, not to standard output"},
            [OPTION_TOP] = {"top", 0, "N", "rows in each table of text; 0 for all"},
            [OPTION_SHOW] = {"show", 0, "TABLES",
                             "other tables, such as steps,operators, or all; see above"},
            [OPTION_UNFOLD] = {"unfold", 0, NULL,
                               "a row of text for each of layer0, layer1 and so on"},
            [OPTION_SOURCE] = {"source", 0, NULL,
                               "put the text of sampled source lines into a run's HTML"},
            [OPTION_ALL] = {"all", 0, NULL, "one table of all runs in PATH, by their tags"},
            [OPTION_FROM] = FROM_OPTION,
            [OPTION_TO] = TO_OPTION,
            [OPTION_LAST] = LAST_OPTION,
        },
};
