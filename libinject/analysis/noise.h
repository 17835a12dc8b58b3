/* Whether two measured levels differ by more than their noise. docs/diff.md explains the method.
 * Any thread. */
#pragma once

#include "analysis/estimate.h"

/* A figure, and how well it is known. NaN stands for unknown. */
struct level {
    double value;
    double error;      /* its standard error */
    double freedom;    /* the degrees of freedom of that error */
    double resolution; /* how far rounding alone may have moved it */
    size_t run_count;
    double least; /* among the runs */
    double most;
};

/* The median of one value for each run, with the noise among them. Sorts the values. */
struct level level_of_runs(double *values, size_t count);

/* The median of one run's instances, with the noise that their spread implies. */
struct level level_of_instances(const struct distribution *instances);

/* How far the sketch's bins may have moved this median. */
double median_resolution_ns(const struct distribution *instances);

/* The size of a difference that noise explains, at 95%. */
double noise_between(const struct level *first, const struct level *second);

/* The same, were the errors known exactly and not estimated from a few values. */
double noise_if_well_known(const struct level *first, const struct level *second);
