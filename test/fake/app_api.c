/* The test program's calls of the public API, for the build of it that links the library. Results
 * and errors go to standard output. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "app.h"
#include "gpuprof.h"

#define API(function) ((__typeof__(&gpuprof_##function))dlsym(RTLD_DEFAULT, "gpuprof_" #function))

static bool succeeded(int code) {
    if (code < 0)
        printf("error %d: %s\n", -code, API(error)());
    return code >= 0;
}

static int run_measured(void *argument) {
    struct command *command = argument;
    run_block(command + 1);
    return (int)strtol(option(command, "returns", "0"), NULL, 10);
}

static void print_result(gpuprof_result *result, const char *metric) {
    const struct gpuprof_range *range;
    const struct gpuprof_kernel *kernel;
    const char *warning;
    for (size_t i = 0; (range = API(result_range)(result, i)); i++)
        printf("range %s@%s %lu %.0f\n", range->domain, range->path, range->figures->count,
               range->figures->total_ns);
    for (size_t i = 0; (kernel = API(result_kernel)(result, i)); i++)
        printf("kernel %s %u %lu %.0f %.0f %.0f\n", kernel->short_name, kernel->grid[0],
               kernel->figures->count, kernel->figures->median_ns, kernel->figures->sm_pct,
               API(metric_value)(kernel->figures, metric));
    for (size_t i = 0; (warning = API(result_warning)(result, i)); i++)
        printf("warning %s\n", warning);
    API(result_free)(result);
}

static void do_measure(struct command *command) {
    struct {
        struct gpuprof_measure_options known;
        uint64_t newer;
    } options = {GPUPROF_MEASURE_DEFAULTS, option(command, "newer", NULL) != NULL};
    gpuprof_result *result;
    options.known.size = option(command, "size", NULL)
                             ? strtoul(option(command, "size", ""), NULL, 10)
                             : sizeof options;
    options.known.metrics = option(command, "metrics", NULL);
    options.known.cache = option(command, "cache", NULL) != NULL;
    if (succeeded(API(measure)(run_measured, command, &options.known, &result)))
        print_result(result, options.known.metrics);
}

bool do_api(struct command *command) {
    gpuprof_result *result;
    if (is(command, "measure"))
        do_measure(command);
    else if (is(command, "api_start")) /* NAME VALUE... */
        succeeded(API(start)(&(struct gpuprof_options){sizeof(struct gpuprof_options),
                                                       (const char **)command->words + 1}));
    else if (is(command, "api_pause"))
        succeeded(API(pause)());
    else if (is(command, "api_resume"))
        succeeded(API(resume)());
    else if (is(command, "api_push"))
        succeeded(API(range_push)(option(command, "domain", NULL), command->words[1]));
    else if (is(command, "api_pop"))
        succeeded(API(range_pop)(option(command, "domain", NULL)));
    else if (is(command, "api_tag"))
        succeeded(API(tag)(command->words[1], command->words[2]));
    else if (is(command, "api_flush"))
        succeeded(API(flush)());
    else if (!is(command, "api_read"))
        return false;
    else if (succeeded(API(read)(&result)))
        print_result(result, NULL);
    return true;
}
