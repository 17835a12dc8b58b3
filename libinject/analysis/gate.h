/* The regression gate: which of a comparison's findings fail it. It passes only on evidence.
 * One thread at a time. */
#pragma once

#include "analysis/comparison.h"

/* Fills the comparison's failures, a sentence each. With a limit of NaN there is no gate, and
 * points that could not be compared become warnings. False when memory ran out. */
bool gate_apply(struct comparison *comparison, double limit_pct);
