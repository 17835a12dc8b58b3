/* Writes a long recording of a training loop, to time the report on.
 *
 * usage: generate STEM KERNELS [RANKS]
 *
 * With RANKS, the events are only aggregated. It then stands for so many running processes, as
 * watchers see them: each second it adds a second's events, publishes a snapshot for every rank,
 * and prints the CPU time of one in nanoseconds. It ends with its standard input. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/recording/writer.h"
#include "inject/live_snapshot.h"

#define STEP_KERNELS 125
#define LAYER_KERNELS 25
#define CONFIGS 60
#define STEPS_PER_ROUND 10 /* between one watermark and the next */
#define KERNEL_PERIOD_NS 70000
#define THREAD 1
#define STREAM 1

enum {
    STEP_RANGE_NAME = 1,
    CALL_NAME,
    FIRST_LAYER_NAME,
    FIRST_SYMBOL = FIRST_LAYER_NAME + STEP_KERNELS / LAYER_KERNELS
};

static struct recording_writer writer;
static struct aggregator aggregator;
static bool only_aggregates;
static struct error error;

static void check(int code) {
    if (!code)
        return;
    (void)fprintf(stderr, "generate: %s\n", error.message);
    exit(1);
}

static void put(const struct event *event) {
    if (only_aggregates)
        check(aggregator_accept(&aggregator, event));
    else
        check(recording_append(&writer, event, &error));
}

#define PUT(...) put(&(struct event){__VA_ARGS__})

static void put_definitions(void) {
    for (uint32_t id = 1; id < FIRST_SYMBOL + CONFIGS; id++) {
        char text[32];
        text_format(text, sizeof text, id < FIRST_SYMBOL ? "range%u" : "kernel%u", id);
        PUT(EVENT_STRING, .string = {id, event_text(text)});
    }

    for (uint32_t id = 1; id <= CONFIGS; id++) {
        struct launch_config config = {
            .symbol = FIRST_SYMBOL + id - 1,
            .grid = {id * 132, 1, 1},
            .block = {256, 1, 1},
            .registers = 32,
        };
        PUT(EVENT_LAUNCH_CONFIG, .config = {id, config});
    }

    PUT(EVENT_THREAD, THREAD, .thread_info = {1, 0, true});
    PUT(EVENT_STREAM, .stream = {STREAM, 0, 1, 7});
}

/* The host's side of a step. Returns the time at its end. */
static uint64_t put_step(uint64_t first_launch, uint64_t time_ns) {
    PUT(EVENT_PUSH, THREAD, time_ns, .range.name = STEP_RANGE_NAME);
    for (uint32_t i = 0; i < STEP_KERNELS; i++) {
        if (i % LAYER_KERNELS == 0)
            PUT(EVENT_PUSH, THREAD, time_ns, .range.name = FIRST_LAYER_NAME + i / LAYER_KERNELS);

        time_ns += KERNEL_PERIOD_NS;
        uint64_t duration_ns = 4000 + hash_combine(time_ns, 0) % 900;
        PUT(EVENT_CALL, THREAD, time_ns,
            .call = {CALL_KERNEL, CALL_NAME, duration_ns, first_launch + i,
                     FIRST_SYMBOL + i % CONFIGS});

        if (i % LAYER_KERNELS == LAYER_KERNELS - 1)
            PUT(EVENT_POP, THREAD, time_ns);
    }
    PUT(EVENT_POP, THREAD, time_ns);
    return time_ns;
}

/* The GPU's side of a round of steps. */
static void put_kernels(uint64_t first_launch, uint64_t time_ns) {
    for (uint32_t i = 0; i < STEPS_PER_ROUND * STEP_KERNELS; i++) {
        uint64_t launch = first_launch + i;
        uint32_t config = i % STEP_KERNELS % CONFIGS + 1;
        uint64_t duration_ns = config * MICROSECOND_NS + hash_combine(launch, 0) % 2000;

        time_ns += KERNEL_PERIOD_NS;
        PUT(EVENT_KERNEL, 0, time_ns, .work = {launch, duration_ns, STREAM, config});
    }
}

static uint64_t run_time_ns = SECOND_NS;
static uint64_t next_launch = 1;

static void put_rounds(uint64_t kernel_count) {
    for (uint64_t end = next_launch + kernel_count; next_launch < end;) {
        uint64_t round_start_ns = run_time_ns;
        for (uint64_t step = 0; step < STEPS_PER_ROUND; step++)
            run_time_ns = put_step(next_launch + step * STEP_KERNELS, run_time_ns);
        put_kernels(next_launch, round_start_ns);

        next_launch += STEPS_PER_ROUND * STEP_KERNELS;
        PUT(EVENT_WATERMARK, 0, run_time_ns, .watermark.launch = next_launch);
    }
}

static void publish_until_told(const struct recording_writer *ranks, size_t rank_count) {
    do {
        put_rounds(SECOND_NS / KERNEL_PERIOD_NS);
        uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        for (size_t rank = 0; rank < rank_count; rank++)
            live_snapshot_write(&aggregator, &ranks[rank], &(struct error){0});

        printf("%lu\n", (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / rank_count);
        (void)fflush(stdout);
    } while (!poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1000));
}

static int run_ranks(const char *stem, uint64_t kernel_count, size_t rank_count) {
    static struct selection selection;
    struct recording_writer *ranks = rank_count ? calloc(rank_count, sizeof *ranks) : NULL;
    if (!ranks)
        return 2;

    check(selection_compile(&selection, &(struct settings){0}, &error));
    aggregator_init(&aggregator, &selection);
    only_aggregates = true;
    put_definitions();
    put_rounds(kernel_count);

    for (size_t rank = 0; rank < rank_count; rank++) {
        char own_stem[PATH_MAX];
        check(file_path(own_stem, &error, "%s-%zu", stem, rank));
        check(recording_create(&ranks[rank], own_stem, &error));
    }
    publish_until_told(ranks, rank_count);
    free(ranks);
    return 0;
}

int main(int count, char **words) {
    if (count != 3 && count != 4)
        return 2;

    uint64_t kernel_count = strtoull(words[2], NULL, 10);
    if (count == 4)
        return run_ranks(words[1], kernel_count, strtoull(words[3], NULL, 10));

    check(recording_create(&writer, words[1], &error));
    put_definitions();
    put_rounds(kernel_count);

    PUT(EVENT_FINISH, THREAD, run_time_ns);
    check(recording_flush(&writer, &error));
    return 0;
}
