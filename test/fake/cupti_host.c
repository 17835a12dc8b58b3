/* The fake CUPTI's host API. The real one needs no GPU, so names, passes and config images are its
 * own. It is asked only what cupti_answers.c has no answer to. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cupti.h"

#define REAL(name) ((__typeof__(&(name)))real_function(#name))

/* Opens a function of the host API. */
#define ENTER_HOST()                                                                               \
    do {                                                                                           \
        ENTER(0);                                                                                  \
        clear_later_field(parameters + 1);                                                         \
    } while (0)

/* A question is a hash that starts so, and goes on with the function's inputs. */
#define QUESTION with_number(with_text(0, __func__), parameters->structSize)

/* An answer lasts as long as the object that it is about. */
struct reply {
    struct fake_answer answer;
    const char **texts; /* into the answer, if that is a list of texts */
    size_t text_count;
    struct reply *next;
};

struct CUpti_Profiler_Host_Object {
    uint64_t history; /* a hash of how the object was made, and of the metrics added since */
    struct reply *replies;

    /* The real object is made when it is first needed, and only then told of added metrics. */
    CUpti_Profiler_Host_Object *real;
    CUpti_ProfilerType type;
    char *chip;
    const struct reply *untold_metrics;
};

/* Calls the real library, under the mutex, and writes what it gives into `out`. */
typedef CUptiResult ask_function(void *parameters, FILE *out);

/* Calls go to the real library one at a time, since the sanitizers cannot see its own locking. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Holds the answers that are about no object. */
static CUpti_Profiler_Host_Object no_host;

static void *load_real_cupti(void) {
    const char *path = getenv("FAKE_HOST_CUPTI");
    const char *last_slash = path ? strrchr(path, '/') : NULL;
    if (!last_slash)
        return NULL;

    /* A wheel's CUPTI has its metric library on no search path. */
    char beside[PATH_MAX];
    (void)snprintf(beside, sizeof beside, "%.*s/libnvperf_host.so", (int)(last_slash - path), path);
    (void)dlopen(beside, RTLD_LAZY | RTLD_LOCAL);
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *real_function(const char *name) {
    static void *library;
    if (!library)
        library = load_real_cupti();
    if (!library)
        fake_violation("FAKE_HOST_CUPTI does not name the real CUPTI");
    return dlsym(library, name);
}

static CUpti_Profiler_Host_Object *real_object(CUpti_Profiler_Host_Object *host) {
    if (!host->real) {
        CUPTI_PARAMS(open, Profiler_Host_Initialize, .pChipName = host->chip,
                     .profilerType = host->type);
        if (REAL(cuptiProfilerHostInitialize)(open) != CUPTI_SUCCESS)
            fake_violation("the real CUPTI refuses a chip that it has taken before");
        host->real = open->pHostObject;
    }

    const struct reply *untold = host->untold_metrics;
    host->untold_metrics = NULL;
    if (untold) {
        CUPTI_PARAMS(add, Profiler_Host_ConfigAddMetrics, .pHostObject = host->real,
                     .ppMetricNames = untold->texts, .numMetrics = untold->text_count);
        if (REAL(cuptiProfilerHostConfigAddMetrics)(add) != untold->answer.result)
            fake_violation("the real CUPTI has changed its answer about some metrics");
    }
    return host->real;
}

/* CUPTI 13.2 and later do this in cuptiProfilerHostInitialize, whatever structSize says. */
static void clear_later_field(void *end_of_parameters) {
    *(void **)end_of_parameters = NULL;
}

static void *allocated(void *memory) {
    if (!memory)
        fake_violation("the fake is out of memory");
    return memory;
}

static uint64_t with_text(uint64_t hash, const char *text) {
    return fake_hash(hash, text, strlen(text) + 1);
}

static uint64_t with_number(uint64_t hash, uint64_t number) {
    return fake_hash(hash, &number, sizeof number);
}

static struct reply *reply_to(CUpti_Profiler_Host_Object *host, uint64_t question,
                              ask_function *ask, void *parameters) {
    struct reply *reply = allocated(calloc(1, sizeof *reply));
    struct fake_answer *answer = &reply->answer;

    pthread_mutex_lock(&mutex);
    question = with_number(question, host->history);
    if (!fake_recall_answer(question, answer)) {
        FILE *out = allocated(open_memstream(&answer->bytes, &answer->size));
        answer->result = ask(parameters, out);
        (void)fclose(out);
        fake_keep_answer(question, answer);
    }

    reply->next = host->replies;
    host->replies = reply;
    pthread_mutex_unlock(&mutex);
    return reply;
}

/* A first byte tells a text from NULL. */
static void write_texts(FILE *out, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++)
        (void)fprintf(out, "%c%s%c", texts[i] ? '+' : '-', texts[i] ? texts[i] : "", '\0');
}

static struct reply *texts_in_reply_to(CUpti_Profiler_Host_Object *host, uint64_t question,
                                       ask_function *ask, void *parameters) {
    struct reply *reply = reply_to(host, question, ask, parameters);
    const char *end = reply->answer.bytes + reply->answer.size;
    for (const char *text = reply->answer.bytes; text < end; text += strlen(text) + 1)
        reply->text_count++;
    if (!reply->text_count)
        return reply;

    const char **next = reply->texts = allocated(calloc(reply->text_count, sizeof *next));
    for (const char *text = reply->answer.bytes; text < end; text += strlen(text) + 1)
        *next++ = *text == '+' ? text + 1 : NULL;
    return reply;
}

static CUptiResult read_size(const struct reply *reply, size_t *size) {
    memcpy(size, reply->answer.bytes, sizeof *size);
    return reply->answer.result;
}

static void free_host(CUpti_Profiler_Host_Object *host) {
    while (host->replies) {
        struct reply *reply = host->replies;
        host->replies = reply->next;
        free(reply->answer.bytes);
        free(reply->texts);
        free(reply);
    }
    free(host->chip);
    free(host);
}

static CUptiResult ask_initialize(void *parameters, FILE *out) {
    CUpti_Profiler_Host_Initialize_Params *open = parameters;
    CUpti_Profiler_Host_Object *host = open->pHostObject;
    open->pHostObject = NULL;

    CUptiResult result = REAL(cuptiProfilerHostInitialize)(open);
    host->real = open->pHostObject;
    return result;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *parameters) {
    ENTER_HOST();
    if (!parameters->pChipName || parameters->pCounterAvailabilityImage)
        fake_violation("the fake knows a chip only by its name");

    CUpti_Profiler_Host_Object *host = allocated(calloc(1, sizeof *host));
    host->type = parameters->profilerType;
    host->chip = allocated(strdup(parameters->pChipName));
    host->history = with_text(with_number(0, host->type), host->chip);

    parameters->pHostObject = host;
    CUptiResult result = reply_to(host, QUESTION, ask_initialize, parameters)->answer.result;
    parameters->pHostObject = result == CUPTI_SUCCESS ? host : NULL;
    if (result != CUPTI_SUCCESS)
        free_host(host);
    return result;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *parameters) {
    ENTER_HOST();
    CUpti_Profiler_Host_Object *real = parameters->pHostObject->real;
    free_host(parameters->pHostObject);
    if (!real)
        return CUPTI_SUCCESS;

    parameters->pHostObject = real;
    pthread_mutex_lock(&mutex);
    CUptiResult result = REAL(cuptiProfilerHostDeinitialize)(parameters);
    pthread_mutex_unlock(&mutex);
    return result;
}

/* Declares a copy of the caller's parameters that names the real object. */
#define FOR_REAL_OBJECT(variable, type)                                                            \
    CUPTI_PARAMS(variable, Profiler_Host_##type);                                                  \
    *(variable) = *(CUpti_Profiler_Host_##type##_Params *)parameters;                              \
    (variable)->pHostObject = real_object((variable)->pHostObject)

static CUptiResult ask_chips(void *parameters, FILE *out) {
    CUpti_Profiler_Host_GetSupportedChips_Params *list = parameters;
    CUptiResult result = REAL(cuptiProfilerHostGetSupportedChips)(list);
    write_texts(out, list->ppChipNames, list->numChips);
    return result;
}

CUptiResult
cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params *parameters) {
    ENTER_HOST();
    struct reply *reply = texts_in_reply_to(&no_host, QUESTION, ask_chips, parameters);
    parameters->ppChipNames = reply->texts;
    parameters->numChips = reply->text_count;
    return reply->answer.result;
}

static CUptiResult ask_bases(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(list, GetBaseMetrics);
    CUptiResult result = REAL(cuptiProfilerHostGetBaseMetrics)(list);
    write_texts(out, list->ppMetricNames, list->numMetrics);
    return result;
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params *parameters) {
    ENTER_HOST();
    uint64_t question = with_number(QUESTION, parameters->metricType);
    struct reply *reply =
        texts_in_reply_to(parameters->pHostObject, question, ask_bases, parameters);
    parameters->ppMetricNames = reply->texts;
    parameters->numMetrics = reply->text_count;
    return reply->answer.result;
}

static CUptiResult ask_suffixes(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(list, GetSubMetrics);
    CUptiResult result = REAL(cuptiProfilerHostGetSubMetrics)(list);
    write_texts(out, list->ppSubMetrics, list->numOfSubmetrics);
    return result;
}

CUptiResult cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params *parameters) {
    ENTER_HOST();
    uint64_t question = with_number(QUESTION, parameters->metricType);
    question = with_text(question, parameters->pMetricName);

    struct reply *reply =
        texts_in_reply_to(parameters->pHostObject, question, ask_suffixes, parameters);
    parameters->ppSubMetrics = reply->texts;
    parameters->numOfSubmetrics = reply->text_count;
    return reply->answer.result;
}

static CUptiResult ask_properties(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(about, GetMetricProperties);
    CUptiResult result = REAL(cuptiProfilerHostGetMetricProperties)(about);

    char type[16];
    (void)snprintf(type, sizeof type, "%d", (int)about->metricType);
    const char *texts[] = {about->pDescription, about->pHwUnit, about->pDimUnit, type};
    write_texts(out, texts, ARRAY_SIZE(texts));
    return result;
}

CUptiResult
cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params *parameters) {
    ENTER_HOST();
    uint64_t question = with_text(QUESTION, parameters->pMetricName);
    struct reply *reply =
        texts_in_reply_to(parameters->pHostObject, question, ask_properties, parameters);
    if (reply->text_count != 4 || !reply->texts[3])
        fake_violation("a file in FAKE_HOST_ANSWERS is not about a metric");

    parameters->pDescription = reply->texts[0];
    parameters->pHwUnit = reply->texts[1];
    parameters->pDimUnit = reply->texts[2];
    parameters->metricType = (CUpti_MetricType)strtol(reply->texts[3], NULL, 10);
    return reply->answer.result;
}

/* The answer repeats the names, so that a real object can be told of them later. */
static CUptiResult ask_to_add(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(add, ConfigAddMetrics);
    write_texts(out, add->ppMetricNames, add->numMetrics);
    return REAL(cuptiProfilerHostConfigAddMetrics)(add);
}

CUptiResult
cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *parameters) {
    ENTER_HOST();
    CUpti_Profiler_Host_Object *host = parameters->pHostObject;
    if (host->untold_metrics)
        fake_violation("the fake takes an object's metrics in one call");

    uint64_t question = QUESTION;
    for (size_t i = 0; i < parameters->numMetrics; i++)
        question = with_text(question, parameters->ppMetricNames[i]);

    struct reply *reply = texts_in_reply_to(host, question, ask_to_add, parameters);
    host->history = with_number(host->history, question);
    if (reply->answer.is_recalled)
        host->untold_metrics = reply;
    return reply->answer.result;
}

static CUptiResult ask_image_size(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(size, GetConfigImageSize);
    CUptiResult result = REAL(cuptiProfilerHostGetConfigImageSize)(size);
    (void)fwrite(&size->configImageSize, sizeof(size_t), 1, out);
    return result;
}

CUptiResult
cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *parameters) {
    ENTER_HOST();
    struct reply *reply = reply_to(parameters->pHostObject, QUESTION, ask_image_size, parameters);
    return read_size(reply, &parameters->configImageSize);
}

static CUptiResult ask_image(void *parameters, FILE *out) {
    FOR_REAL_OBJECT(image, GetConfigImage);
    CUptiResult result = REAL(cuptiProfilerHostGetConfigImage)(image);
    (void)fwrite(image->pConfigImage, 1, image->configImageSize, out);
    return result;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *parameters) {
    ENTER_HOST();
    uint64_t question = with_number(QUESTION, parameters->configImageSize);
    struct reply *reply = reply_to(parameters->pHostObject, question, ask_image, parameters);
    memcpy(parameters->pConfigImage, reply->answer.bytes, reply->answer.size);
    return reply->answer.result;
}

static CUptiResult ask_passes(void *parameters, FILE *out) {
    CUpti_Profiler_Host_GetNumOfPasses_Params *passes = parameters;
    CUptiResult result = REAL(cuptiProfilerHostGetNumOfPasses)(passes);
    (void)fwrite(&passes->numOfPasses, sizeof(size_t), 1, out);
    return result;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *parameters) {
    ENTER_HOST();
    uint64_t question = fake_hash(QUESTION, parameters->pConfigImage, parameters->configImageSize);
    struct reply *reply = reply_to(&no_host, question, ask_passes, parameters);
    return read_size(reply, &parameters->numOfPasses);
}

static CUptiResult ask_result_text(void *parameters, FILE *out) {
    const char *text = NULL;
    CUptiResult result = REAL(cuptiGetResultString)(*(CUptiResult *)parameters, &text);
    write_texts(out, &text, 1);
    return result;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    uint64_t question = with_number(with_text(0, __func__), result);
    struct reply *reply = texts_in_reply_to(&no_host, question, ask_result_text, &result);
    *text = reply->texts ? reply->texts[0] : NULL;
    return reply->answer.result;
}
