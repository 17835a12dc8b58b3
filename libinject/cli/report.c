/* gpuprof report: the figures of a run, from its recordings. */
#include <unistd.h>

#include "analysis/load.h"
#include "base/log.h"
#include "cli/verb.h"
#include "config/selection.h"
#include "config/value.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/text.h"

enum { OPTION_FORMAT, OPTION_OUTPUT, OPTION_TOP };

struct request {
    const char *path;
    const char *output;
    enum format format;
    struct text_options text;
    struct load_options load;
};

static int parse_top(const char *text, struct text_options *options, struct error *error) {
    uint64_t rows = 0;
    if (text && value_parse_count(text, &rows, error))
        return error_set(error, EINVAL, "--top: %s", error->message);
    options->range_rows = !text ? (size_t)2 * TEXT_RANGE_ROWS : rows ? rows : SIZE_MAX;
    options->kernel_rows = !text ? (size_t)2 * TEXT_KERNEL_ROWS : options->range_rows;
    return 0;
}

static struct page page_for(const struct request *request, struct buffer *out) {
    bool for_terminal = !request->output && (isatty(STDOUT_FILENO) || getenv("COLUMNS"));
    return (struct page){out, request->format == FORMAT_MARKDOWN,
                         for_terminal ? log_terminal_width(STDOUT_FILENO) : 160};
}

static int report_run(const struct request *request, const char *run, struct buffer *out,
                      struct error *error) {
    struct profile profile;
    struct summary summary = {0};
    struct page page = page_for(request, out);
    profile_init(&profile);
    int code = load_run(&profile, run, &request->load, error);
    if (!code && summary_build(&summary, &profile))
        code = error_out_of_memory(error);
    if (!code && request->format == FORMAT_JSON) {
        report_json(&summary, out);
    } else if (!code && request->format == FORMAT_CSV) {
        report_csv(&summary, out);
        VECTOR_FOR_EACH (warning, &summary.warnings) /* CSV has no place for them */
            log_message("warning: %s", warning->text);
    } else if (!code) {
        report_text(&summary, &request->text, &page);
    }
    summary_free(&summary);
    profile_free(&profile);
    return code;
}

static int report_newest(const struct request *request, struct buffer *out, struct error *error) {
    path_list runs = {0};
    int code = load_find_runs(request->path, &runs, error);
    if (!code && runs.count > 1)
        log_message("showing the newest of %zu runs, %s", runs.count, *vector_last(&runs));
    if (!code)
        code = report_run(request, *vector_last(&runs), out, error);
    path_list_free(&runs);
    return code;
}

static int report(struct arguments *arguments) {
    struct request request = {
        .path = arguments->operand_count ? arguments->operands[0]
                                         : setting_table[SETTING_OUTPUT].default_text,
        .output = arguments->options[OPTION_OUTPUT],
        .load.filters = &arguments->settings,
    };
    struct selection checked;
    struct buffer out = {0};
    struct error error;
    int code = selection_compile(&checked, &arguments->settings, &error);
    if (!code)
        selection_free(&checked);
    if (!code)
        code = verb_choose_format(arguments->options[OPTION_FORMAT], request.output,
                                  &request.format, &error);
    if (!code)
        code = parse_top(arguments->options[OPTION_TOP], &request.text, &error);
    if (!code)
        code = report_newest(&request, &out, &error);
    if (!code)
        code = verb_write_result(request.output, &out, &error);
    buffer_free(&out);
    return code ? verb_fail(code, &error) : EXIT_DONE;
}

const struct verb verb_report = {
    .name = "report",
    .operands = "[PATH]",
    .help =
        "show the figures of a run\nPATH is a run, finished or live, a directory of runs, or one "
        "recording; gpuprof-out by\ndefault. A filter replaces the one that the run had; an "
        "empty one lifts it.",
    .most_operands = 1,
    .settings = FILTER_SETTINGS,
    .run = report,
    .options =
        {
            [OPTION_FORMAT] = {"format", 'f', FORMAT_CHOICES,
                               "text, or as the output file's suffix says"},
            [OPTION_OUTPUT] = {"output", 'o', "FILE", "write here, not to standard output"},
            [OPTION_TOP] = {"top", 0, "N", "rows in each table of text; 0 for all"},
        },
};
