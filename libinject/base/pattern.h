/* Regular expressions that match anywhere in a text: POSIX extended syntax, plus the ECMAScript
 * forms that people type for ncu (\d, \D, \w, \s, \b, (?:...) and lazy quantifiers).
 * Any thread. */
#pragma once

#include <regex.h>

#include "base/error.h"

struct pattern {
    bool compiled;
    regex_t regex;
};

int pattern_compile(struct pattern *pattern, const char *source, struct error *error);
bool pattern_matches(const struct pattern *pattern, const char *text);
void pattern_free(struct pattern *pattern);
