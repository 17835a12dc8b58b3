/* gpuprof explain: why the kernels of a command, or of an earlier run, are slow. */
#include "tool/explain/explain.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "core/config/selection.h"
#include "core/diagnosis/facts.h"
#include "core/report/text.h"
#include "tool/cli/run.h"
#include "tool/command/period_flags.h"
#include "tool/command/result.h"
#include "tool/command/setting_text.h"
#include "tool/runs/summarised_run.h"

enum { OPTION_FORMAT, OPTION_TOP, OPTION_OUTPUT, OPTION_FROM, OPTION_TO, OPTION_LAST };

struct request {
    enum format format;
    size_t count;       /* of kernels; 0 for those that matter */
    const char *output; /* NULL for standard output */

    /* For a command. */
    int results; /* where standard output led at first */
    bool failed; /* the results could not be written */
};

static int parse_request(const struct arguments *arguments, struct request *request,
                         struct error *error) {
    const struct options *options = &arguments->options;
    int code = result_choose_format(options_value(options, OPTION_FORMAT), request->output,
                                    &request->format, error);
    if (code)
        return code;
    if (request->format == FORMAT_CSV || request->format == FORMAT_HTML)
        return error_set(error, EINVAL,
                         "explain writes text, JSON or Markdown; for a page, use 'gpuprof report "
                         "--source -o report.html'");
    return result_parse_top(options_value(options, OPTION_TOP), &request->count, error);
}

static int write_result(const struct request *request, const struct summary *summary, bool at_exit,
                        struct error *error) {
    size_t count = request->count ? request->count : explain_usual_count(summary);
    struct buffer out = {0};
    struct page page = result_page(&out, request->format, request->output);
    if (request->format == FORMAT_JSON)
        explain_json(summary, count, &out);
    else
        explain_text(summary, count, at_exit, &page);

    int code = result_write(request->output, &out, error);
    buffer_free(&out);
    return code;
}

static int choose_counters(struct settings *settings, struct error *error) {
    if (!settings_has(settings, SETTING_COUNTERS)) {
        int code = settings_set(settings, SETTING_COUNTERS, "explain", "gpuprof explain", error);
        if (code)
            return code;
    }

    /* Sampling has no room for the rules' metrics. */
    if (!options_is_among("explain|replay|rotate", settings_text(settings, SETTING_COUNTERS)))
        return 0;

    struct buffer metrics = {0};
    buffer_append_text(&metrics, settings_text(settings, SETTING_METRICS));
    buffer_append_item(&metrics, ",", EXPLAIN_METRIC_SET);
    return settings_take_text(settings, SETTING_METRICS, &metrics, "gpuprof explain", error);
}

static void print_run(void *context, const struct summary *summary, const char *saved_to) {
    struct request *request = context;
    struct error error;
    dup2(request->results, STDOUT_FILENO);
    if (write_result(request, summary, true, &error)) {
        log_message("%s", error.message);
        request->failed = true;
    }

    if (saved_to) {
        struct buffer line = {0};
        text_next_command("explain", saved_to, &(struct page){&line});
        log_write(buffer_text(&line), line.size);
        buffer_free(&line);
    }
}

static int explain_command(struct arguments *arguments, struct error *error) {
    struct request request = {0};
    int code = parse_request(arguments, &request, error);
    if (code)
        return code;

    /* What the command prints would break the JSON, so that goes to standard error. */
    request.results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (request.results < 0)
        return error_from_errno(error, "cannot write to", "standard output");
    if (request.format != FORMAT_TEXT)
        dup2(STDERR_FILENO, STDOUT_FILENO);

    struct run_view view = {choose_counters, print_run, &request};
    int status = run_and_show(arguments, &view, error);
    close(request.results);
    return status == EXIT_DONE && request.failed ? EXIT_FAILED : status;
}

static int explain_run(const struct request *request, const char *run,
                       const struct load_options *options, struct error *error) {
    struct summarised_run loaded;
    int code = summarised_run_load(&loaded, run, options, error);
    if (!code)
        code = write_result(request, &loaded.summary, false, error);

    summarised_run_free(&loaded);
    return code;
}

static int explain_path(struct arguments *arguments, struct error *error) {
    const char *path = arguments_path(arguments);
    if (file_starts_with(path, "\177ELF") || file_starts_with(path, "#!"))
        return error_set(error, EINVAL, "%s is a program; to run it, put -- in front", path);

    struct request request = {.output = options_value(&arguments->options, OPTION_OUTPUT)};
    int code = parse_request(arguments, &request, error);
    if (code)
        return code;
    code = selection_check(&arguments->settings, error);
    if (code)
        return code;

    struct period_request period;
    code =
        period_flags_read(&arguments->options, OPTION_FROM, OPTION_TO, OPTION_LAST, &period, error);
    if (code)
        return code;
    struct load_options options = {&arguments->settings, period_if_any(&period)};

    path_list runs = {0};
    code = runs_find(path, &runs, error);
    if (!code && runs.count > 1)
        log_message("showing the newest of %zu runs, %s", runs.count, *vector_last(&runs));
    if (!code)
        code = explain_run(&request, *vector_last(&runs), &options, error);
    path_list_free(&runs);
    return code;
}

#define OPERANDS "-- COMMAND... | [PATH]"
#define FORMAT_OPTION {"format", 'f', "text|json|markdown", "text by default"}
#define TOP_OPTION {"top", 0, "N", "how many kernels to explain; 0 for all"}

static const struct verb verb_explain_path = {
    .name = "explain",
    .operands = OPERANDS,
    .most_operands = 1,
    .settings = FILTER_SETTINGS,
    .run = explain_path,
    .options =
        {
            [OPTION_FORMAT] = FORMAT_OPTION,
            [OPTION_TOP] = TOP_OPTION,
            [OPTION_OUTPUT] = {"output", 'o', "FILE", "write here, not to standard output"},
            [OPTION_FROM] = FROM_OPTION,
            [OPTION_TO] = TO_OPTION,
            [OPTION_LAST] = LAST_OPTION,
        },
};

const struct verb verb_explain = {
    .name = "explain",
    .operands = OPERANDS,
    .help =
        "say why kernels are slow, at which lines, and what a cure would gain\n"
        "It runs the command once, and replays and samples its kernels; --kernels and --ranges\n"
        "pick some. For source lines, compile with -lineinfo. Without --, it reads the run at\n"
        "PATH, gpuprof-out by default; it then takes only filters, --from, --to and --last,\n"
        "as report does, and -o names a file to write.",
    .least_operands = 1,
    .most_operands = VERB_MANY_OPERANDS,
    .runs_command = true,
    .without_command = &verb_explain_path,
    .settings = ALL_SETTINGS,
    .run = explain_command,
    .options = {[OPTION_FORMAT] = FORMAT_OPTION, [OPTION_TOP] = TOP_OPTION},
};
