#include "tool/html/html.h"

#include <string.h>
#include <zlib.h>

#include "base/version.h"
#include "core/report/json.h"
#include "tool/diff/diff_data.h"
#include "tool/explain/explain.h"
#include "tool/html/assets.h"
#include "tool/html/flame.h"
#include "tool/html/lanes.h"
#include "tool/runs/points.h"
#include "tool/runs/summarised_run.h"

/* Compressed sizes. In base 64 and with the assets they come to 4.9 MB at most. */
#define REPORT_BYTES 1400000
#define TIMELINE_BYTES 2000000
#define FLAME_BYTES 100000

#define MOST_FLAME_NODES 16384

/* The browser holds all of a block's JSON, and parses it before the page shows. */
#define UNPACKED_BYTES 24000000

#define MOST_POINTS (1 << 22) /* so many that a sweep's points are the last rows to be cut */
#define ALL SIZE_MAX

static const struct json_rule run_rules[] = {
    {"ranges", "kernels", 64}, {"folded_ranges", "kernels", 64},
    {"", "devices", 128},      {"", "processes", 65536}, /* other rows refer to these */
    {NULL, NULL, 8192},
};

static const struct json_rule points_rules[] = {
    {"", "points", MOST_POINTS},
    {"points", "params", ALL},
    {"points", "runs", 1024},
    {"points", "warnings", 128},
    {"points", "ranges", 1024},
    {"points", "kernels", 1024},

    /* The page shows nothing else of a point. */
    {"points", NULL, 0},
    {"ranges", "kernels", 0},
    {NULL, NULL, ALL},
};

static const struct json_rule diff_rules[] = {
    {"", "points", MOST_POINTS},
    {"points", "job", ALL},
    {NULL, NULL, 8192},
};

static const struct json_rule timeline_rules[] = {{NULL, NULL, ALL}};

/* A script element that holds compressed JSON. The JSON is written within limits, and for as long
 * as it is too large it is written again with the limits halved. */
struct block {
    const char *id;
    const struct json_rule *rules;
    size_t most_packed_bytes;

    unsigned halvings;
    struct json_limits limits;
    struct json_writer json;
    struct buffer text;
};

static struct json_writer *block_begin_try(struct block *block) {
    block->limits = (struct json_limits){block->rules, block->halvings, UNPACKED_BYTES};
    block->json = (struct json_writer){&block->text, &block->limits};
    return &block->json;
}

/* False if the text does not come to `most_bytes` or fewer. */
static bool compress_within(const struct buffer *text, size_t most_bytes, struct buffer *packed) {
    char *room = buffer_reserve(packed, most_bytes);
    if (!room || text->failed) {
        packed->failed = true;
        return true;
    }

    uLongf size = most_bytes;
    int status = compress((Bytef *)room, &size, (const Bytef *)text->data, text->size);
    if (status == Z_OK)
        buffer_commit(packed, size);
    packed->failed |= status == Z_MEM_ERROR;
    return status != Z_BUF_ERROR;
}

static void append_base64(struct buffer *out, const unsigned char *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        size_t count = MIN(size - i, 3);
        uint32_t group = 0;
        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)bytes[i + j] << (16 - 8 * j);

        char text[] = "====";
        for (size_t j = 0; j <= count; j++)
            text[j] = digits[group >> (18 - 6 * j) & 63];
        buffer_append(out, text, 4);
    }
}

/* Appends the block to `out` if it fits. Returns whether to try again. */
static bool block_end_try(struct block *block, struct buffer *out) {
    struct buffer packed = {0};
    bool fits = !json_is_too_large(&block->json) &&
                compress_within(&block->text, block->most_packed_bytes, &packed);
    if (fits) {
        buffer_printf(out, "<script type=\"application/octet-stream\" id=\"%s\">", block->id);
        append_base64(out, (const unsigned char *)packed.data, packed.size);
        buffer_append_text(out, "</script>\n");
    }

    out->failed |= packed.failed;
    buffer_free(&packed);
    buffer_free(&block->text);

    block->halvings++;
    return !fits && block->halvings <= JSON_MOST_HALVINGS;
}

/* Each further try has shorter names, and room for a quarter fewer spans. */
static void add_timeline(struct buffer *data, struct lanes *lanes) {
    struct block block = {"timeline-data", timeline_rules, TIMELINE_BYTES};
    lanes_write_json(lanes, block_begin_try(&block));
    while (block_end_try(&block, data)) {
        lanes->spans.capacity = lanes->spans.list.count;
        spans_compact(&lanes->spans);
        lanes_write_json(lanes, block_begin_try(&block));
    }
}

/* Fills in the template, whose fields read {{name}} and come in this order. Frees `data`. */
static void write_page(struct buffer *out, const char *kind, struct buffer *data) {
    const char *const fields[][2] = {
        {"{{version}}", GPUPROF_VERSION_TEXT}, {"{{style}}", html_style},   {"{{kind}}", kind},
        {"{{data}}", buffer_text(data)},       {"{{script}}", html_script},
    };

    const char *rest = html_template;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const char *field = strstr(rest, fields[i][0]);
        buffer_append(out, rest, (size_t)(field - rest));
        buffer_append_text(out, fields[i][1]);
        rest = field + strlen(fields[i][0]);
    }
    buffer_append_text(out, rest);

    out->failed |= data->failed;
    buffer_free(data);
}

static void write_report(const struct summary *summary, bool has_source, struct json_writer *json) {
    json_open(json, NULL, '{');
    json_integer(json, "schema", JSON_SCHEMA);
    report_json_members(summary, json);
    if (has_source)
        explain_source_to_json(summary, json);
    json_close(json, '}');
}

static void add_report(struct buffer *data, const struct summary *summary, bool has_source) {
    struct block block = {"report-data", run_rules, REPORT_BYTES};
    do
        write_report(summary, has_source, block_begin_try(&block));
    while (block_end_try(&block, data));
}

static void add_flame(struct buffer *data, const struct summary *summary) {
    struct block block = {"flame-data", timeline_rules, FLAME_BYTES};
    do
        flame_write_json(summary, (size_t)MOST_FLAME_NODES >> block.halvings,
                         block_begin_try(&block));
    while (block_end_try(&block, data));
}

/* Takes from the run's summary all that the page needs. The summary and its profile are then freed,
 * so that they and the walk for the timeline are never in memory together. */
static int summarise(const char *run, const struct load_options *options, bool has_source,
                     struct buffer *data, struct lanes *lanes, struct kernel_labels *labels,
                     struct error *error) {
    struct summarised_run loaded;
    int code = summarised_run_load(&loaded, run, options, error);
    if (!code) {
        add_report(data, &loaded.summary, has_source);
        if (loaded.summary.code.lines.count)
            add_flame(data, &loaded.summary);
        lanes_plan(lanes, &loaded.summary);
        *labels = loaded.summary.labels;
        loaded.summary.labels = (struct kernel_labels){0};
    }

    summarised_run_free(&loaded);
    return code;
}

int report_html(const char *run, const struct load_options *options, bool has_source,
                struct buffer *out, struct error *error) {
    struct buffer data = {0};
    struct lanes lanes;
    struct kernel_labels labels;
    int code = summarise(run, options, has_source, &data, &lanes, &labels, error);
    if (code)
        return code;

    code = lanes_read(&lanes, run, &labels, options, error);
    kernel_labels_free(&labels);
    if (!code)
        add_timeline(&data, &lanes);
    lanes_free(&lanes);

    write_page(out, "run", &data);
    return code;
}

void report_summary_html(const struct summary *summary, struct buffer *out) {
    struct buffer data = {0};
    add_report(&data, summary, false);
    if (summary->code.lines.count)
        add_flame(&data, summary);

    struct lanes lanes;
    lanes_plan(&lanes, summary);
    lanes_note(&lanes, "this page was made without reading the events; for a timeline, run "
                       "'gpuprof report --format html'");
    add_timeline(&data, &lanes);
    lanes_free(&lanes);

    write_page(out, "run", &data);
}

/* Memory holds one point at a time, so a further try reads the points again. */
int report_points_html(const struct collection *collection, const struct load_options *options,
                       struct buffer *out, struct error *error) {
    struct buffer data = {0};
    struct block block = {"report-data", points_rules, REPORT_BYTES + TIMELINE_BYTES};
    int code;
    do
        code = report_points_json_to(collection, options, block_begin_try(&block), error);
    while (block_end_try(&block, &data) && !code);

    write_page(out, collection->is_sweep ? "sweep" : "runs", &data);
    return code;
}

void report_diff_html(const struct comparison *comparison, struct buffer *out) {
    struct buffer data = {0};
    struct block block = {"report-data", diff_rules, REPORT_BYTES + TIMELINE_BYTES};
    do
        report_diff_json_to(comparison, block_begin_try(&block));
    while (block_end_try(&block, &data));

    write_page(out, "diff", &data);
}
