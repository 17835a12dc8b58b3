#include "core/recording/facts.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/wire.h"
#include "core/config/command_mask.h"
#include "core/config/settings.h"
#include "core/recording/snapshot_format.h"

static bool bytes_equal(struct event_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

bool fact_is(const struct event *event, const char *key) {
    return event->type == EVENT_INFO && bytes_equal(event->info.key, key);
}

uint64_t fact_as_number(const struct event *event) {
    char digits[24];
    struct event_bytes value = event->info.value;
    text_format(digits, sizeof digits, "%.*s", (int)MIN(value.size, sizeof digits), value.data);
    return strtoull(digits, NULL, 10);
}

/* Reads a snapshot's strings, and the process's row that follows them. False if that is missing. */
static bool take_head(struct wire_reader *rows, struct event_bytes *strings, uint64_t *string_count,
                      struct wire_reader *process) {
    *strings = (struct event_bytes){(const char *)rows->next, 0};
    *string_count = 0;

    while (wire_remaining(rows)) {
        uint64_t type = wire_get(rows);
        *process = wire_take(rows, wire_get(rows));
        if (rows->overrun)
            return false;
        if (type != ROW_STRING)
            return type == ROW_PROCESS;

        strings->size = (size_t)((const char *)rows->next - strings->data);
        (*string_count)++;
    }
    return false;
}

static void put_row(struct buffer *out, enum snapshot_row type, const char *data, size_t size) {
    wire_put(out, type);
    wire_put_bytes(out, data, size);
}

/* A process's row starts with the count of its facts, and two string ids for each. */
static void put_process(struct buffer *out, struct wire_reader process, uint64_t key_id,
                        uint64_t value_id) {
    struct buffer row = {0};
    uint64_t fact_count = wire_get(&process);
    fact_count = MIN(fact_count, wire_remaining(&process));

    wire_put(&row, fact_count + 1);
    for (uint64_t i = 0; i < 2 * fact_count; i++)
        wire_put(&row, wire_get(&process));
    wire_put(&row, key_id);
    wire_put(&row, value_id);
    buffer_append(&row, process.next, wire_remaining(&process));

    put_row(out, ROW_PROCESS, row.data, row.size);
    out->failed |= row.failed;
    buffer_free(&row);
}

/* Appends the snapshot with one more fact, which overrides any with the same key. */
static void add_to_snapshot(struct event_bytes snapshot, const char *key, const char *value,
                            struct buffer *out) {
    struct wire_reader rows = wire_reader_of(snapshot.data, snapshot.size);
    struct wire_reader process;
    struct event_bytes strings;
    uint64_t string_count;
    if (!take_head(&rows, &strings, &string_count, &process)) {
        buffer_append(out, snapshot.data, snapshot.size);
        return;
    }

    buffer_append(out, strings.data, strings.size);
    put_row(out, ROW_STRING, key, strlen(key));
    put_row(out, ROW_STRING, value, strlen(value));
    put_process(out, process, string_count + 1, string_count + 2);
    buffer_append(out, rows.next, wire_remaining(&rows));
}

/* The string with this id, or "". Ids count from 1. */
static struct event_bytes string_at(struct event_bytes strings, uint64_t id) {
    struct wire_reader rows = wire_reader_of(strings.data, strings.size);
    for (uint64_t position = 1; position <= id && wire_remaining(&rows); position++) {
        wire_get(&rows);
        struct wire_reader text = wire_take(&rows, wire_get(&rows));
        if (position == id)
            return (struct event_bytes){(const char *)text.next, wire_remaining(&text)};
    }
    return event_text("");
}

/* Finds a snapshot's command. False if it has none, or one that was masked or kept on purpose. */
static bool find_unmasked_command(struct event_bytes snapshot, struct event_bytes *command) {
    enum { HEAD_MAX_FACTS = 32 };
    struct wire_reader rows = wire_reader_of(snapshot.data, snapshot.size);
    struct wire_reader process;
    struct event_bytes strings;
    uint64_t string_count;
    if (!take_head(&rows, &strings, &string_count, &process))
        return false;

    uint64_t fact_count = wire_get(&process);
    for (uint64_t i = 0; i < MIN(fact_count, HEAD_MAX_FACTS); i++) {
        struct event_bytes key = string_at(strings, wire_get(&process));
        *command = string_at(strings, wire_get(&process));
        if (bytes_equal(key, FACT_COMMAND_LINE))
            return false;
        if (bytes_equal(key, FACT_COMMAND))
            return true;
    }
    return false;
}

static bool reader_wants_whole_commands(void) {
    char variable[SETTING_VARIABLE_BYTES];
    setting_variable(SETTING_COMMAND_LINE, variable);
    const char *choice = getenv(variable);
    return choice && text_equal_ignoring_case(choice, "whole");
}

static void mask(struct event_bytes command, struct buffer *masked) {
    struct buffer text = {0};
    buffer_append(&text, command.data, command.size);
    if (reader_wants_whole_commands())
        buffer_append_text(masked, buffer_text(&text));
    else
        command_mask_text(buffer_text(&text), masked);

    masked->failed |= text.failed;
    buffer_free(&text);
}

static int pass(const struct fact_filter *filter, const struct event *event) {
    return filter->next.accept(filter->next.context, event);
}

static int pass_masked_command(const struct fact_filter *filter, struct event event) {
    struct buffer masked = {0};
    mask(event.info.value, &masked);
    event.info.value = event_text(buffer_text(&masked));

    int code = -ENOMEM;
    if (!masked.failed)
        code = pass(filter, &event);
    buffer_free(&masked);
    return code;
}

static int pass_snapshot(const struct fact_filter *filter, struct event event) {
    struct buffer masked = {0};
    struct buffer with_command = {0};
    struct buffer with_status = {0};
    struct event_bytes command;

    if (find_unmasked_command(event.bytes, &command)) {
        mask(command, &masked);
        add_to_snapshot(event.bytes, FACT_COMMAND, buffer_text(&masked), &with_command);
        event.bytes = (struct event_bytes){buffer_text(&with_command), with_command.size};
    }
    if (*filter->job_status) {
        add_to_snapshot(event.bytes, FACT_JOB_STATUS, filter->job_status, &with_status);
        event.bytes = (struct event_bytes){buffer_text(&with_status), with_status.size};
    }

    int code = -ENOMEM;
    if (!masked.failed && !with_command.failed && !with_status.failed)
        code = pass(filter, &event);

    buffer_free(&masked);
    buffer_free(&with_command);
    buffer_free(&with_status);
    return code;
}

/* Not inline, so that fact_filter_accept needs no stack frame for all the other events. */
__attribute__((noinline)) static int accept_rare(struct fact_filter *filter,
                                                 const struct event *event) {
    if (event->type == EVENT_SNAPSHOT)
        return pass_snapshot(filter, *event);

    if (fact_is(event, FACT_COMMAND_LINE))
        filter->keeps_command = true;
    if (!filter->keeps_command && fact_is(event, FACT_COMMAND))
        return pass_masked_command(filter, *event);
    return pass(filter, event);
}

int fact_filter_accept(void *filter, const struct event *event) {
    if (UNLIKELY(event->type == EVENT_SNAPSHOT || event->type == EVENT_INFO))
        return accept_rare(filter, event);
    return pass(filter, event);
}
