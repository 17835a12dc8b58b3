/* Whether Nsight Compute 2023.1 and 2026.1 profile a launch, given its include and exclude filters
 * and the ranges that are open, outermost first. */
#pragma once

enum verdict { NO, YES, ERROR };

struct opened {
    enum { NONE, PUSH, START, ELSEWHERE /* pushed by another thread */ } kind;
    const char *domain;
    const char *name;
};

struct filter_case {
    enum verdict verdict;
    const char *include;
    const char *exclude;
    struct opened open[5];
};

static const struct filter_case ncu_verdicts[] = {
    {YES, "A/", "", {{PUSH, "", "A"}}},
    {YES, "A/", "", {{PUSH, "", "X"}, {PUSH, "", "A"}, {PUSH, "", "Y"}}},
    {NO, "A/", "", {{PUSH, "", "AB"}}},
    {NO, "A/", "", {{PUSH, "", "a"}}},
    {NO, "A/", "", {{ELSEWHERE, "", "A"}}},
    {NO, "A/", "", {{0}}},
    {YES, "A", "", {{START, "", "A"}}},
    {NO, "A", "", {{START, "D", "A"}}},
    {NO, "D@A/", "", {{PUSH, "", "A"}}},
    {YES, "D@A", "", {{START, "D", "A"}}},
    {YES, "<default domain>@A/", "", {{PUSH, "", "A"}}},
    {YES, "My Dom@B range/", "", {{PUSH, "My Dom", "B range"}}},
    {NO, "[A", "", {{PUSH, "", "B"}, {PUSH, "", "A"}}},
    {YES, "A]", "", {{PUSH, "", "B"}, {PUSH, "", "A"}}},
    {YES, "A]", "", {{PUSH, "", "A"}, {PUSH, "D", "X"}}},
    {NO, "[A]", "", {{PUSH, "", "A"}}},
    {NO, "[A]", "", {{PUSH, "", "A"}, {PUSH, "", "A"}}},
    {NO, "[A]", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "A"}}},
    {YES, "A/B", "", {{PUSH, "", "X"}, {PUSH, "", "A"}, {PUSH, "", "B"}, {PUSH, "", "Y"}}},
    {NO, "A/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "B"}}},
    {YES, "A/B/", "", {{PUSH, "", "A"}, {PUSH, "", "B"}}},
    {YES, "A/B", "", {{PUSH, "", "A"}, {PUSH, "", "A"}, {PUSH, "", "B"}}},
    {NO, "A/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "A"}, {PUSH, "", "B"}}},
    {YES, "A/*/B", "", {{PUSH, "", "A"}, {PUSH, "", "B"}}},
    {YES, "A/*/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "Y"}, {PUSH, "", "B"}}},
    {NO, "A/*/B]", "", {{PUSH, "", "A"}, {PUSH, "", "B"}, {PUSH, "", "X"}, {PUSH, "", "B"}}},
    {NO, "A/*/B]", "", {{PUSH, "", "A"}, {PUSH, "", "B"}, {PUSH, "", "X"}}},
    {YES, "A/+/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "B"}}},
    {NO, "A/+/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "Y"}, {PUSH, "", "B"}}},
    {NO, "A/+/+/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "Y"}, {PUSH, "", "B"}}},
    {NO, "[A/+/B", "", {{PUSH, "", "X"}, {PUSH, "", "A"}, {PUSH, "", "Y"}, {PUSH, "", "B"}}},
    {YES, "[A/*/B]", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "B"}}},
    {YES, "A/*", "", {{PUSH, "", "A"}, {PUSH, "", "X"}}},
    {NO, "A/+", "", {{PUSH, "", "A"}}},
    {ERROR, "*/", "", {{PUSH, "", "A"}}},
    {NO, "A*/", "", {{PUSH, "", "AB"}}},
    {NO, "A/\\*/B", "", {{PUSH, "", "A"}, {PUSH, "", "X"}, {PUSH, "", "B"}}},
    {YES, "A/\\*/B", "", {{PUSH, "", "A"}, {PUSH, "", "*"}, {PUSH, "", "B"}}},
    {YES, "/A", "", {{PUSH, "", "A"}}},
    {YES, "A,B", "", {{START, "", "B"}, {START, "", "X"}, {START, "", "A"}}},
    {NO, "A,B", "", {{START, "", "A"}}},
    {YES, "A;B", "", {{START, "", "B"}}},
    {YES, "D@A,B", "", {{START, "D", "A"}, {START, "D", "B"}}},
    {ERROR, "D@A,E@B", "", {{START, "D", "A"}, {START, "E", "B"}}},
    {NO, "A,B/", "", {{START, "", "A"}, {PUSH, "", "B"}}},
    {YES, "", "A", {{0}}},
    {NO, "", "A", {{START, "", "A"}}},
    {YES, "", "A/", {{PUSH, "", "B"}}},
    {NO, "B", "A", {{START, "", "A"}, {START, "", "B"}}},
    {YES, "A/", "B]", {{PUSH, "", "A"}, {PUSH, "", "B"}, {PUSH, "", "X"}}},
    {NO, "A/", "B", {{PUSH, "", "A"}, {START, "", "B"}}},
    {YES, "A\\[i\\]", "", {{START, "", "A[i]"}}},
    {YES, "A\\[i\\]/", "", {{PUSH, "", "A[i]"}}},
    {YES, "a\\/b/", "", {{PUSH, "", "a/b"}}},
    {YES, "a\\@b", "", {{START, "", "a@b"}}},
    {YES, "a\\+b/", "", {{PUSH, "", "a+b"}}},
    {YES, "a+b/", "", {{PUSH, "", "a+b"}}},
    {NO, "a\\\\b", "", {{START, "", "a\\b"}}},
    {NO, "a\\\\\\\\b", "", {{START, "", "a\\b"}}},
    {YES, "regex:Dom[A-Z]@R[0-9]/", "", {{PUSH, "DomQ", "R7"}}},
    {YES, "regex:step/", "", {{PUSH, "", "my_step_1"}}},
    {YES, "regex:step.*/", "", {{PUSH, "", "step_1"}}},
    {NO, "regex:.*/", "", {{PUSH, "D", "X"}}},
    {YES, "regex:.*@.*/", "", {{PUSH, "D", "X"}}},
    {YES, "regex:A|B", "", {{START, "", "B"}}},
    {YES, "regex:R[0-9]+/", "", {{PUSH, "", "R77"}}},
    {ERROR, "regex:R[0-9]", "", {{START, "", "R7"}}},
    {YES, "regex:R[0-9/]", "", {{START, "", "R7"}}},
    {YES, "regex:[0-9]d@/[0-9]a,C[0-9/]", "", {{START, "3d", "1a"}, {START, "3d", "C2"}}},
    {NO, "R./", "", {{PUSH, "", "R7"}}},
    {ERROR, "regex:(/", "", {{PUSH, "", "A"}}},
    {YES,
     "param_bench@measure",
     "",
     {{START, "param_bench", "measure"}, {START, "torch.add", "0:0:0:forward"}}},
    {NO, "param_bench@measure", "", {{START, "param_bench", "warmup"}}},
    {NO,
     "param_bench:measure",
     "",
     {{START, "", "[param|measure]"}, {START, "", "[param|torch.add|0|0|0|measure|forward]"}}},
    {YES, "\\[param|measure\\]", "", {{START, "", "[param|measure]"}}},
    {NO, "[param|measure]", "", {{START, "", "[param|measure]"}}},
};
