#include "tool/runs/summarised_run.h"

int summarised_run_load(struct summarised_run *loaded, const char *run,
                        const struct load_options *options, struct error *error) {
    profile_init(&loaded->profile);
    loaded->summary = (struct summary){0};

    int code = load_run(&loaded->profile, run, options, error);
    if (!code && summary_build(&loaded->summary, &loaded->profile))
        return error_out_of_memory(error);
    return code;
}

void summarised_run_free(struct summarised_run *loaded) {
    summary_free(&loaded->summary);
    profile_free(&loaded->profile);
}
