/* The fake CUPTI's counter data, and the values of metrics that come from it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cupti.h"

#define PEAK_BYTES_PER_SECOND 3e12

size_t fake_image_size(size_t rows) {
    return sizeof(struct fake_image) + rows * sizeof(struct fake_row);
}

void fake_image_clear(uint8_t *image, size_t size) {
    memset(image, 0, size);
    ((struct fake_image *)image)->capacity =
        (size - sizeof(struct fake_image)) / sizeof(struct fake_row);
}

/* A sampled part of SM throughput. The group's own decides it, unless FAKE_LSU says that loads and
 * stores do, or FAKE_MIO that the MIO queue does. */
static double sm_part(const struct fake_rates *rates, const char *part) {
    const char *deciding = "group";
    if (getenv("FAKE_LSU"))
        deciding = "lsu";
    if (getenv("FAKE_MIO"))
        deciding = "mio";
    return strcmp(part, deciding) == 0 ? rates->sm : rates->sm / 3;
}

/* FAKE_VALUES_<KERNEL> gives a replayed kernel's own values, as " METRIC=VALUE METRIC=VALUE". */
static bool find_given_value(const char *kernel, const char *metric, double *value) {
    char key[512];
    (void)snprintf(key, sizeof key, "FAKE_VALUES_%s", kernel);
    const char *values = getenv(key);

    int size = snprintf(key, sizeof key, " %s=", metric);
    const char *found = values ? strstr(values, key) : NULL;
    if (found)
        *value = strtod(found + size, NULL);
    return found;
}

static double metric_value(const struct fake_row *row, const char *metric) {
    if (row->is_unpatched && strstr(metric, "_sass_"))
        return 0;

    double given;
    if (row->kernel_name && find_given_value(row->kernel_name, metric, &given))
        return given;

    const struct fake_rates *rates = &row->rates;
    double duration_ns = (double)(row->end_ns - row->start_ns);
    double bytes_per_second = rates->dram / 100 * PEAK_BYTES_PER_SECOND;
    double group_pct = MIN(sm_part(rates, "group") + row->tracing_pct, 100);
    double cache_pct = MAX(rates->l2, rates->l1);

    /* The first row whose text is part of the metric's name gives its value. Any other metric reads
     * 42, which one that counts does per microsecond. */
    const struct {
        const char *part;
        double value;
    } values[] = {
        {"gpu__time_duration", duration_ns},
        {"sm__throughput", strstr(metric, "Triage") ? group_pct : rates->sm},
        {"pipe_lsu.", sm_part(rates, "lsu")},
        {"pipe_fmaheavy_cycles", rates->sm / 4},
        {"sm__mio_pq_", sm_part(rates, "mio")},
        {"compute_memory_throughput", MAX(rates->dram, cache_pct)},
        {"dram__bytes.sum.per_second", bytes_per_second},
        {"dram__bytes_read.sum", bytes_per_second * duration_ns / 1e9},
        {"dram_throughput", rates->dram},
        {"dram__throughput", rates->dram},
        {"dramc__throughput", rates->dram},
        {"lts__t", rates->l2},
        {"l1tex__throughput", rates->l1},
        {"l1tex__data_pipe", rates->l1},
        {"pipe_tensor_cycles", rates->tensor},
        {"sm__cycles_active", row->active_pct},
        {"ctxsw", row->context_switch_pct},
        {"_realtime", rates->sm / 2},
        {"sm__pipe_", rates->sm / 2},
        {".sum", 42 * duration_ns / 1000 * row->active_pct / 100},
        {"", 42 * row->active_pct / 100},
    };

    size_t i = 0;
    while (!strstr(metric, values[i].part))
        i++;
    return values[i].value;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *parameters) {
    const struct fake_image *image = (const void *)parameters->pCounterDataImage;

    /* Only an image's first rows are logged and can fail, since there are thousands. */
    if (parameters->rangeIndex < 2)
        ENTER(0);
    if (parameters->rangeIndex >= image->count)
        return CUPTI_ERROR_INVALID_PARAMETER;

    for (size_t i = 0; i < parameters->numMetrics; i++)
        parameters->pMetricValues[i] =
            metric_value(&image->rows[parameters->rangeIndex], parameters->ppMetricNames[i]);
    return CUPTI_SUCCESS;
}
