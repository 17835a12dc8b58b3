/* Finds the recordings of a run, and reads them into one profile. One thread per call. */
#pragma once

#include "analysis/profile.h"
#include "base/file.h"
#include "config/settings.h"

struct load_options {
    /* Filter settings that replace the recorded ones. May be NULL. */
    const struct settings *filters;
    /* Take the aggregates that a process wrote as it ended, and skip its events. */
    bool trust_ending;
};

bool load_changes_filters(const struct load_options *options);

/* Lists the runs at a path, oldest first. A recording or a directory of them is one run. */
int load_find_runs(const char *path, path_list *runs, struct error *error);

/* Adds every process of a run to the profile. */
int load_run(struct profile *profile, const char *run, const struct load_options *options,
             struct error *error);
