#include "tool/stacks/stack_export.h"

#include "base/log.h"
#include "tool/runs/summarised_run.h"

uint64_t stack_cost_weight_ns(const struct stack_cost *cost, enum stack_weight weight) {
    if (weight == WEIGHT_GPU)
        return stack_cost_device_ns(cost);

    enum stack_kind kind = weight == WEIGHT_IDLE ? STACK_IDLE : STACK_WAIT;
    return cost->kind == kind ? cost->all.time_ns : 0;
}

static int write_file(const struct export_request *request, const struct summary *summary,
                      stack_writer *write, struct error *error) {
    struct export_file file;
    int code = export_file_open(&file, request->output, error);
    if (!code)
        code = write(summary, request->weight, &file, error);
    if (!code)
        code = export_file_close(&file, error);
    if (!code)
        code = export_file_publish(&file, request->output, error);
    export_file_free(&file);
    return code;
}

static int write_summary(const struct export_request *request, const struct summary *summary,
                         stack_writer *write, struct error *error) {
    if (!summary->code.costs.count)
        return error_set(error, ENODATA, "%s has no stacks; " CODE_MISSING_ADVICE, request->run);

    VECTOR_FOR_EACH (warning, &summary->warnings)
        log_message("warning: %s", warning->text);

    int code = write_file(request, summary, write, error);
    if (!code)
        log_message("wrote %s", export_destination_label(request->output));
    return code;
}

int stack_export(const struct export_request *request, stack_writer *write, struct error *error) {
    const struct walk_options *walk = &request->walk;
    if (walk->from_ns || walk->to_ns || walk->rank_count)
        return error_set(error, EINVAL,
                         "this format holds the totals of a whole run, so --from, --to and --rank "
                         "do not apply; for one rank, name its recording");

    struct load_options options = {.filters = walk->filters, .trust_ending = true};
    struct summarised_run loaded;
    int code = summarised_run_load(&loaded, request->run, &options, error);
    if (!code)
        code = write_summary(request, &loaded.summary, write, error);

    summarised_run_free(&loaded);
    return code;
}
