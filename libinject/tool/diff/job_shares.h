/* What each range and kernel adds to the job's time, which is how a verdict on the job is
 * explained. One thread at a time. */
#pragma once

#include "tool/diff/comparison.h"

/* Sets `job_pct` of every row, and compares its counts. The rows and the job have been judged. */
void job_shares_set(struct compared_point *point);

/* The innermost range, or the kernel, that explains most of what the job's time grew by. NULL if
 * none explains much of it. */
const struct change *job_shares_find_cause(const struct compared_point *point, enum job_time time,
                                           bool among_kernels);

/* Whether the row explains a good part of what the job's time grew by. */
bool job_shares_is_cause(const struct compared_point *point, enum job_time time,
                         const struct change *change);
