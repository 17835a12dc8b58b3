#include "inject/sass/ptx_calls.h"

#include "base/ascii.h"
#include "base/file.h"
#include "base/text.h"
#include "base/text_span.h"
#include "inject/sass/ownership.h"

#define BLANKS " \t"
#define CALLER_MARK " @[ "

/* Real kernels have a few of each. */
#define MAX_FILES 256
#define MAX_CALLERS 64

struct ptx_file {
    uint32_t number;
    uint32_t path;
    const char *name; /* without its directory, as the comments have it */
    enum ownership ownership;
};

struct frame {
    const struct ptx_file *file; /* NULL if it is unknown */
    uint32_t line;
};

struct reading {
    struct ptx_calls *calls;
    struct ptx_file files[MAX_FILES];
    size_t file_count;
};

/* Moves past blanks and a number. 0 if there is none, or it is too large. */
static uint32_t read_number(const char **text) {
    uint64_t number = 0;
    for (*text += strspn(*text, BLANKS); ascii_is_digit(**text); (*text)++) {
        number = number * 10 + (uint64_t)(**text - '0');
        if (number > UINT32_MAX)
            return 0;
    }
    return (uint32_t)number;
}

/* NULL unless the line is such a directive. */
static const char *operands_of(const char *line, const char *directive) {
    line += strspn(line, BLANKS);
    if (!text_starts_with(line, directive))
        return NULL;

    line += strlen(directive);
    return ascii_is_one_of(*line, BLANKS) ? line : NULL;
}

static bool is_octal_escape(const char *text) {
    return *text == '\\' && strspn(text + 1, "01234567") >= 3;
}

/* Reads a quoted path into PATH_MAX bytes. Bytes beyond ASCII are written as octal escapes. */
static bool read_path(const char *text, char *path) {
    text += strspn(text, BLANKS);
    if (*text != '"')
        return false;

    size_t size = 0;
    for (text++; *text && *text != '"' && size + 1 < PATH_MAX; size++) {
        if (is_octal_escape(text)) {
            path[size] = (char)((text[1] - '0') * 64 + (text[2] - '0') * 8 + (text[3] - '0'));
            text += 4;
            continue;
        }

        if (*text == '\\' && text[1])
            text++;
        path[size] = *text++;
    }

    path[size] = '\0';
    return *text == '"' && *path;
}

/* False if the file cannot be added. */
static bool read_file(struct reading *reading, const char *operands) {
    char path[PATH_MAX];
    uint32_t number = read_number(&operands);
    if (reading->file_count == MAX_FILES || !read_path(operands, path))
        return false;

    uint32_t id = string_table_add_text(&reading->calls->files, path);
    if (id == STRING_NONE)
        return false;

    const char *name = file_base_name(string_table_text(&reading->calls->files, id));
    reading->files[reading->file_count++] = (struct ptx_file){number, id, name, ownership_of(path)};
    return true;
}

static const struct ptx_file *file_numbered(const struct reading *reading, uint32_t number) {
    for (size_t i = 0; i < reading->file_count; i++)
        if (reading->files[i].number == number)
            return &reading->files[i];
    return NULL;
}

/* NULL unless just one file has the name. */
static const struct ptx_file *file_named(const struct reading *reading, struct text_span name) {
    const struct ptx_file *found = NULL;
    for (size_t i = 0; i < reading->file_count; i++) {
        const struct ptx_file *file = &reading->files[i];
        if (!span_is(name, file->name))
            continue;
        if (found && found->path != file->path)
            return NULL;
        found = file;
    }
    return found;
}

/* Reads NAME:LINE:COLUMN, whose column may be missing. */
static struct frame read_caller(const struct reading *reading, const char *text) {
    struct text_span name = {text, strchrnul(text, ':')};
    if (!*name.end)
        return (struct frame){0};

    const char *number = name.end + 1;
    return (struct frame){file_named(reading, name), read_number(&number)};
}

/* The frame that the code counts for. A caller whose file cannot be told is passed over. */
static struct frame charged_frame(const struct reading *reading, struct frame innermost,
                                  const char *comment) {
    struct frame frames[1 + MAX_CALLERS] = {innermost};
    size_t count = 1;
    for (const char *mark = strstr(comment, CALLER_MARK); mark && count < ARRAY_SIZE(frames);
         mark = strstr(mark + 1, CALLER_MARK)) {
        struct frame caller = read_caller(reading, mark + strlen(CALLER_MARK));
        if (caller.file && caller.line)
            frames[count++] = caller;
    }

    struct frame charged = frames[count - 1];
    for (size_t i = count - 1; i > 0; i--)
        if (!yields_to_caller(frames[i - 1].file->ownership, charged.file->ownership))
            charged = frames[i - 1];
    return charged;
}

static void read_location(struct reading *reading, const char *operands, uint32_t ptx_line) {
    struct ptx_calls *calls = reading->calls;
    if (calls->calls.count && vector_last(&calls->calls)->end_ptx_line == UINT32_MAX)
        vector_last(&calls->calls)->end_ptx_line = ptx_line;

    struct frame innermost = {file_numbered(reading, read_number(&operands))};
    innermost.line = read_number(&operands);
    if (!innermost.file || !innermost.line)
        return;

    struct frame charged = charged_frame(reading, innermost, operands);
    if (charged.file == innermost.file && charged.line == innermost.line)
        return;

    struct ptx_call call = {
        .first_ptx_line = ptx_line,
        .end_ptx_line = UINT32_MAX,
        .lines.source = {charged.file->path, charged.line},
        .lines.innermost = {innermost.file->path, innermost.line},
    };
    (void)vector_push(&calls->calls, call);
}

void ptx_calls_read(struct ptx_calls *calls, char *text) {
    *calls = (struct ptx_calls){0};
    struct reading reading = {calls};

    const char *end = text + strlen(text);
    for (char *newline = strchr(text, '\n'); newline; newline = strchr(newline + 1, '\n'))
        *newline = '\0';

    /* The files are listed last. Without one of them, a name could be taken for another's. */
    for (const char *line = text; line < end; line += strlen(line) + 1) {
        const char *operands = operands_of(line, ".file");
        if (operands && !read_file(&reading, operands))
            return;
    }

    uint32_t ptx_line = 1;
    for (const char *line = text; line < end; line += strlen(line) + 1, ptx_line++) {
        const char *operands = operands_of(line, ".loc");
        if (operands)
            read_location(&reading, operands, ptx_line);
    }
}

void ptx_calls_free(struct ptx_calls *calls) {
    vector_free(&calls->calls);
    string_table_free(&calls->files);
}

static int compare_line_to_call(const void *key, const void *item) {
    uint32_t ptx_line = *(const uint32_t *)key;
    const struct ptx_call *call = item;
    if (ptx_line < call->first_ptx_line)
        return -1;
    return ptx_line < call->end_ptx_line ? 0 : 1;
}

static void give_to_caller(const struct ptx_calls *calls, uint32_t ptx_line,
                           struct instruction_lines *lines, struct string_table *files) {
    const struct ptx_call *call = bsearch(&ptx_line, calls->calls.items, calls->calls.count,
                                          sizeof *call, compare_line_to_call);
    if (!call || call->lines.innermost.line != lines->innermost.line ||
        !text_equal(string_table_text(&calls->files, call->lines.innermost.file),
                    string_table_text(files, lines->innermost.file)))
        return;

    const char *path = string_table_text(&calls->files, call->lines.source.file);
    uint32_t file = string_table_add_text(files, path);
    if (file != STRING_NONE)
        lines->source = (struct source_line){file, call->lines.source.line};
}

void ptx_calls_apply(const struct ptx_calls *calls, const struct cubin *cubin, size_t section,
                     struct kernel_code *code) {
    if (!calls->calls.count || !code->count)
        return;

    struct instruction_lines *in_ptx = calloc(code->count, sizeof *in_ptx);
    if (in_ptx && line_table_read_ptx(cubin, section, in_ptx, code->count))
        for (uint32_t i = 0; i < code->count; i++)
            give_to_caller(calls, in_ptx[i].innermost.line, &code->lines[i], &code->files);
    free(in_ptx);
}
