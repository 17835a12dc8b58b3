#include "inject/live_snapshot.h"

#include "base/clock.h"
#include "base/text.h"
#include "core/recording/layout.h"

/* The worker looks every 0.1 s, so this comes to a second. */
#define PERIOD_NS (950 * MILLISECOND_NS)

/* Snapshots take at most one part in this many of a core. On a slow disk, they take at most one
 * part in the second number of the worker's time. */
#define PERIODS_PER_CPU_TIME 100
#define PERIODS_PER_WALL_TIME 10

/* Urgent ones take at most one part in this many of the worker's time. */
#define URGENT_PERIODS_PER_WALL_TIME 20

bool snapshot_pace_begin(struct snapshot_pace *pace, bool is_urgent) {
    uint64_t now_ns = clock_now_ns();
    if (!pace->due_ns)
        pace->due_ns = now_ns + PERIOD_NS;

    bool is_due = now_ns >= pace->due_ns || (is_urgent && now_ns >= pace->urgent_due_ns);
    if (!is_due)
        return false;

    pace->began_ns = now_ns;
    pace->began_cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return true;
}

void snapshot_pace_end(struct snapshot_pace *pace) {
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - pace->began_cpu_ns;
    uint64_t wall_ns = clock_now_ns() - pace->began_ns;

    uint64_t rest_ns = MAX(cpu_ns * PERIODS_PER_CPU_TIME, wall_ns * PERIODS_PER_WALL_TIME);
    pace->due_ns = pace->began_ns + MAX(rest_ns, PERIOD_NS);
    pace->urgent_due_ns = pace->began_ns + wall_ns * URGENT_PERIODS_PER_WALL_TIME;
}

int live_snapshot_write(struct aggregator *aggregator, const struct recording_writer *writer,
                        struct error *error) {
    char time[24];
    text_format(time, sizeof time, "%lu", clock_now_ns());

    struct buffer bytes = {0};
    int code = 0;
    if (!aggregator_snapshot(aggregator, &bytes)) {
        const struct event events[] = {
            {.type = EVENT_INFO, .info = {event_text(SNAPSHOT_TIME_FACT), event_text(time)}},
            {.type = EVENT_SNAPSHOT, .bytes = {bytes.data, bytes.size}},
        };
        code = recording_set_snapshot(writer, events, ARRAY_SIZE(events), error);
    }

    buffer_free(&bytes);
    return code;
}
