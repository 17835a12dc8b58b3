#include "base/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

/* regcomp copies a group for each counted or `+` repeat, and recurses on groups and optional
 * parts, so a short pattern can exhaust memory or the stack. These bound its work. */
#define MAX_EXPANDED_SIZE 4096
#define MAX_GROUP_DEPTH 16
#define MAX_OPTIONAL_PARTS 256

/* Copies the bracket expression at `in`. POSIX has no escapes there: ] goes first and - last. */
static const char *translate_bracket(struct buffer *out, const char *in) {
    struct buffer members = {0};
    bool has_bracket = false;
    bool has_dash = false;
    buffer_append_text(out, in[1] == '^' ? "[^" : "[");
    in += in[1] == '^' ? 2 : 1;
    for (const char *first = in; *in && (*in != ']' || in == first); in++) {
        const char *class_end = text_starts_with(in, "[:") ? strstr(in, ":]") : NULL;
        bool escaped = *in == '\\' && in[1];
        in += escaped;
        if (class_end) {
            buffer_append(&members, in, (size_t)(class_end + 2 - in));
            in = class_end + 1;
        } else if (escaped && strchr("dws", *in)) {
            buffer_append_text(&members, *in == 'd'   ? "0-9"
                                         : *in == 'w' ? "[:alnum:]_"
                                                      : "[:space:]");
        } else if (*in == ']') {
            has_bracket = true;
        } else if (escaped && *in == '-') {
            has_dash = true;
        } else {
            buffer_append_byte(&members, *in);
        }
    }
    buffer_printf(out, "%s%s%s%s", has_bracket ? "]" : "", buffer_text(&members),
                  has_dash ? "-" : "", *in ? "]" : "");
    out->failed |= members.failed;
    buffer_free(&members);
    return *in ? in + 1 : in;
}

/* Copies one atom that is not a group. Returns NULL for a back-reference. */
static const char *translate_atom(struct buffer *out, const char *in) {
    if (*in == '[')
        return translate_bracket(out, in);
    if (*in != '\\' || !in[1]) {
        buffer_append_byte(out, *in);
        return in + 1;
    }
    if (in[1] >= '1' && in[1] <= '9')
        return NULL;
    if (in[1] == 'd' || in[1] == 'D')
        buffer_append_text(out, in[1] == 'd' ? "[0-9]" : "[^0-9]");
    else if (strchr("<>`'", in[1])) /* anchors to glibc, plain characters to everyone else */
        buffer_append_byte(out, in[1]);
    else
        buffer_append(out, in, 2);
    return in + 2;
}

/* Copies a quantifier and gives the number of copies that regcomp makes for it. */
static const char *translate_quantifier(struct buffer *out, const char *in, size_t *copies) {
    size_t size = 1;
    *copies = *in == '+' ? 2 : 1;
    if (*in == '{') {
        char *end;
        size_t least = strtoul(in + 1, &end, 10);
        size_t most = *end == ',' ? strtoul(end + 1, &end, 10) : least;
        *copies = MIN(MAX(least, most), MAX_EXPANDED_SIZE) + 1;
        size = (size_t)(end - in) + (*end == '}');
    }
    buffer_append(out, in, size);
    return in + size + (in[size] == '?'); /* laziness does not change whether there is a match */
}

struct cost {
    size_t size;
    size_t optional_parts;
};

/* Returns NULL, or why the pattern is refused. */
static const char *translate(struct buffer *out, const char *in) {
    struct cost group_starts[MAX_GROUP_DEPTH];
    struct cost total = {0};
    struct cost before_atom = {0};
    size_t depth = 0;
    while (*in) {
        if (strchr("*+?{", *in)) {
            size_t copies;
            in = translate_quantifier(out, in, &copies);
            total.size += (total.size - before_atom.size) * (copies - 1);
            total.optional_parts +=
                (total.optional_parts - before_atom.optional_parts) * (copies - 1) + copies;
        } else if (*in == '(') {
            if (in[1] == '?' && in[2] != ':')
                return "look-ahead and inline flags are not supported";
            if (depth == MAX_GROUP_DEPTH)
                return "groups nest deeper than the limit of 16";
            before_atom = group_starts[depth++] = total;
            total.size++;
            buffer_append_byte(out, '(');
            in += in[1] == '?' ? 3 : 1;
        } else {
            before_atom = *in == ')' && depth ? group_starts[--depth] : total;
            total.size++;
            if (!(in = translate_atom(out, in)))
                return "back-references are not supported";
        }
        if (total.size > MAX_EXPANDED_SIZE || total.optional_parts > MAX_OPTIONAL_PARTS)
            return "it expands past the limit of 4,096 characters or 256 repeats";
    }
    return NULL;
}

int pattern_compile(struct pattern *pattern, const char *source, struct error *error) {
    struct buffer posix = {0};
    char reason[128];
    const char *refusal = translate(&posix, source);
    if (!refusal && posix.failed)
        refusal = "out of memory";
    if (!refusal) {
        locale_t previous = text_use_c_locale();
        int code = regcomp(&pattern->regex, buffer_text(&posix), REG_EXTENDED | REG_NOSUB);
        if (code) {
            regerror(code, &pattern->regex, reason, sizeof reason);
            refusal = reason;
        }
        uselocale(previous);
    }
    buffer_free(&posix);
    pattern->compiled = !refusal;
    if (refusal)
        return error_set(error, EINVAL, "bad regular expression '%.200s': %s", source, refusal);
    return 0;
}

bool pattern_matches(const struct pattern *pattern, const char *text) {
    locale_t previous = text_use_c_locale();
    bool matches = regexec(&pattern->regex, text, 0, NULL, 0) == 0;
    uselocale(previous);
    return matches;
}

void pattern_free(struct pattern *pattern) {
    if (pattern->compiled)
        regfree(&pattern->regex);
    pattern->compiled = false;
}
