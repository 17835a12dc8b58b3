/* A run's profile with its summary. One thread per call. */
#pragma once

#include "core/summary/summary.h"
#include "tool/runs/load.h"

/* It must not move. */
struct summarised_run {
    struct profile profile;
    struct summary summary;
};

/* Free it after a failure too. */
int summarised_run_load(struct summarised_run *loaded, const char *run,
                        const struct load_options *options, struct error *error);
void summarised_run_free(struct summarised_run *loaded);
