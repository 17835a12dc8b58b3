#include "core/aggregate/idle_causes.h"

/* A longer time before a call is a pause. In a shorter one, the program only got there. */
#define LEAST_PAUSE_NS (200 * MICROSECOND_NS)

#define MAX_CALLS 1000000
#define MAX_LANE_SAMPLES 65536
#define MAX_HINDRANCES 4096

struct lane_call {
    struct interval lasted;
    struct call_place place;
    bool launches_graph;
};

struct lane_sample {
    uint64_t time_ns;
    uint64_t period_ns;
    uint32_t stack;
};

/* Those before each `next` lie before any gap that is yet to be charged. */
struct lane {
    VECTOR(struct lane_call) calls;
    VECTOR(struct lane_sample) samples;
    size_t next_call;
    size_t next_sample;
    bool has_ended;
};

/* gpuprof held the program up; or with `hides_work`, the GPU did something at an unknown time. */
struct hindrance {
    struct interval lasted;
    bool hides_work;
};

void idle_causes_init(struct idle_causes *idle, struct stack_counter *counter) {
    *idle = (struct idle_causes){
        .counter = counter,
        .lanes = MAP_OF(struct lane),
        .lane_owners = MAP_OF(uint32_t),
    };
}

static void lane_free(struct lane *lane) {
    vector_free(&lane->calls);
    vector_free(&lane->samples);
}

void idle_causes_free(struct idle_causes *idle) {
    MAP_FOR_EACH (struct lane, lane, &idle->lanes)
        lane_free(lane);
    map_free(&idle->lanes);
    map_free(&idle->lane_owners);
    vector_free(&idle->hindrances);
}

static bool check(const struct idle_causes *idle, bool succeeded) {
    return profile_check(idle->counter->profile, succeeded);
}

static void drop_calls(struct idle_causes *idle, struct lane *lane, size_t count) {
    vector_drop_front(&lane->calls, count);
    lane->next_call = subtract_or_zero(lane->next_call, count);
    idle->call_count -= count;
}

/* A thread that does backward work and nothing else is autograd's. NULL when memory ran out. */
static struct lane *lane_for_call(struct idle_causes *idle, const struct event *call,
                                  bool is_backward) {
    uint32_t thread = call->thread;
    bool is_autograds = map_find(&idle->lane_owners, thread) ||
                        (is_backward && idle->forward_thread && !map_find(&idle->lanes, thread));
    if (!is_autograds) {
        if (call_launches_kernels(call->call.kind))
            idle->forward_thread = thread;
        return map_insert(&idle->lanes, thread);
    }

    uint32_t *owner = map_insert(&idle->lane_owners, thread);
    if (!owner)
        return NULL;
    *owner = idle->forward_thread;
    return map_insert(&idle->lanes, *owner);
}

void idle_causes_add_call(struct idle_causes *idle, const struct event *call,
                          struct call_place place) {
    struct lane *lane = lane_for_call(idle, call, place.is_backward);
    if (!check(idle, lane))
        return;

    if (UNLIKELY(idle->call_count >= MAX_CALLS)) {
        MAP_FOR_EACH (struct lane, each, &idle->lanes)
            drop_calls(idle, each, (each->calls.count + 1) / 2);
    }

    /* Calls that overlap share their time. */
    struct lane_call added = {{call->time_ns, call->time_ns + call->call.duration_ns},
                              place,
                              call->call.kind == CALL_GRAPH};
    if (lane->calls.count)
        added.lasted.start_ns =
            MAX(added.lasted.start_ns, vector_last(&lane->calls)->lasted.end_ns);
    added.lasted.end_ns = MAX(added.lasted.end_ns, added.lasted.start_ns);

    if (check(idle, vector_push(&lane->calls, added)))
        idle->call_count++;
}

/* Keeps every other sample, to stand for both. */
static void thin_samples(struct lane *lane) {
    struct lane_sample *samples = lane->samples.items;
    for (size_t i = 0; i < lane->samples.count / 2; i++) {
        uint64_t period_ns = samples[2 * i].period_ns + samples[2 * i + 1].period_ns;
        samples[i] = samples[2 * i + 1];
        samples[i].period_ns = period_ns;
    }

    lane->samples.count /= 2;
    lane->next_sample /= 2;
}

void idle_causes_add_sample(struct idle_causes *idle, uint32_t thread, uint64_t time_ns,
                            uint32_t stack, uint64_t period_ns) {
    struct lane *lane = map_find(&idle->lanes, thread);
    if (!lane)
        return;

    if (lane->samples.count == MAX_LANE_SAMPLES)
        thin_samples(lane);
    check(idle, vector_push(&lane->samples, (struct lane_sample){time_ns, period_ns, stack}));
}

/* With no room, the last hindrance hides the gaps from its start to this one's end. */
static void add_hindrance(struct idle_causes *idle, struct hindrance added) {
    if (!idle->lanes.count)
        return;
    if (idle->hindrances.count < MAX_HINDRANCES) {
        check(idle, vector_push(&idle->hindrances, added));
        return;
    }

    struct hindrance *last = vector_last(&idle->hindrances);
    last->lasted.start_ns = MIN(last->lasted.start_ns, added.lasted.start_ns);
    last->lasted.end_ns = MAX(last->lasted.end_ns, added.lasted.end_ns);
    last->hides_work = true;
}

void idle_causes_add_overhead(struct idle_causes *idle, struct interval held) {
    add_hindrance(idle, (struct hindrance){held, false});
}

void idle_causes_add_unknown(struct idle_causes *idle, uint64_t time_ns) {
    /* Replay disturbs every launch, and one hindrance can stand for those that follow closely. */
    if (idle->hindrances.count) {
        struct hindrance *last = vector_last(&idle->hindrances);
        if (last->hides_work && time_ns - last->lasted.end_ns < LEAST_PAUSE_NS) {
            last->lasted.end_ns = time_ns;
            return;
        }
    }
    add_hindrance(idle, (struct hindrance){{time_ns, time_ns}, true});
}

void idle_causes_end_thread(struct idle_causes *idle, uint32_t thread) {
    map_remove(&idle->lane_owners, thread);

    struct lane *lane = map_find(&idle->lanes, thread);
    if (lane)
        lane->has_ended = true;
}

static bool hides_work(const struct idle_causes *idle, struct interval gap) {
    VECTOR_FOR_EACH (hindrance, &idle->hindrances)
        if (hindrance->hides_work && hindrance->lasted.end_ns >= gap.start_ns &&
            hindrance->lasted.start_ns < gap.end_ns)
            return true;
    return false;
}

/* The length of the time, less what gpuprof took of it. */
static uint64_t own_length_ns(const struct idle_causes *idle, struct interval time) {
    uint64_t length_ns = subtract_or_zero(time.end_ns, time.start_ns);
    VECTOR_FOR_EACH (hindrance, &idle->hindrances) {
        struct interval held = hindrance->lasted;
        length_ns = subtract_or_zero(
            length_ns, interval_overlap(held.start_ns, held.end_ns, time.start_ns, time.end_ns));
    }
    return length_ns;
}

static void charge(struct idle_causes *idle, const struct call_place *place, enum stack_kind kind,
                   uint32_t item, uint64_t time_ns) {
    if (!time_ns || !place->is_selected)
        return;

    struct stack_key key = {place->stack, kind, item, place->group};
    stack_counter_add(idle->counter, key, place->step, &(struct stack_sums){1, time_ns});
}

/* `time` is the idle part of the pause before a call. */
static void charge_pause(struct idle_causes *idle, struct lane *lane,
                         const struct call_place *place, struct interval time) {
    charge(idle, place, STACK_PAUSE, 0, own_length_ns(idle, time));

    for (; lane->next_sample < lane->samples.count; lane->next_sample++) {
        const struct lane_sample *sample = &lane->samples.items[lane->next_sample];
        struct interval moment = {sample->time_ns, sample->time_ns + 1};
        if (moment.start_ns >= time.end_ns)
            break;
        if (moment.start_ns >= time.start_ns && own_length_ns(idle, moment))
            charge(idle, place, STACK_PAUSE_SAMPLE, sample->stack, sample->period_ns);
    }
}

/* Between two calls of backward work, samples only show the line that called backward(). */
static bool follows_pause(const struct lane *lane, size_t index) {
    if (!index)
        return true;

    const struct lane_call *call = &lane->calls.items[index];
    const struct lane_call *previous = call - 1;
    if (call->place.is_backward && previous->place.is_backward)
        return false;
    return call->lasted.start_ns - previous->lasted.end_ns >= LEAST_PAUSE_NS;
}

/* Launching a graph takes a few microseconds. The rest of that call is CUPTI's, traced or not. */
static uint64_t own_idle_ns(const struct idle_causes *idle, const struct lane_call *call,
                            struct interval time) {
    uint64_t own_ns = own_length_ns(idle, time);
    if (!call->launches_graph)
        return own_ns;
    return subtract_or_zero(own_ns, interval_overlap(call->lasted.start_ns, call->lasted.end_ns,
                                                     time.start_ns, time.end_ns));
}

/* Charges the gap from its start to the end of the lane's next call, and takes that part off. The
 * last call that began in the gap gets the rest, in which its work was on its way to the GPU. That
 * may be at the gap's very end, since an untraced copy is taken to start with its call. */
static void charge_next_call(struct idle_causes *idle, struct lane *lane, struct interval *gap) {
    size_t index = lane->next_call;
    const struct lane_call *call = &lane->calls.items[index];
    if (call->lasted.start_ns > gap->start_ns && follows_pause(lane, index)) {
        charge_pause(idle, lane, &call->place,
                     (struct interval){gap->start_ns, call->lasted.start_ns});
        gap->start_ns = call->lasted.start_ns;
    }

    bool is_last = index + 1 == lane->calls.count || call[1].lasted.start_ns > gap->end_ns;
    uint64_t end_ns = is_last ? gap->end_ns : MIN(call->lasted.end_ns, gap->end_ns);
    if (end_ns > gap->start_ns) {
        charge(idle, &call->place, STACK_IDLE, call->place.is_slowed ? 1 : 0,
               own_idle_ns(idle, call, (struct interval){gap->start_ns, end_ns}));
        gap->start_ns = end_ns;
    }

    if (!is_last)
        lane->next_call++;
}

void idle_causes_charge(struct idle_causes *idle, uint32_t thread, struct interval gap) {
    const uint32_t *owner = map_find(&idle->lane_owners, thread);
    struct lane *lane = map_find(&idle->lanes, owner ? *owner : thread);
    if (!lane || hides_work(idle, gap))
        return;

    while (gap.start_ns < gap.end_ns && lane->next_call < lane->calls.count &&
           lane->calls.items[lane->next_call].lasted.start_ns <= gap.end_ns)
        charge_next_call(idle, lane, &gap);
}

/* Keeps the last call that began before the time, and the one before it, which tells a pause. */
static void tidy_lane(struct idle_causes *idle, struct lane *lane, uint64_t until_ns) {
    while (lane->next_call + 1 < lane->calls.count &&
           lane->calls.items[lane->next_call + 1].lasted.start_ns <= until_ns)
        lane->next_call++;
    if (lane->next_call > lane->calls.count / 2)
        drop_calls(idle, lane, lane->next_call - 1);

    while (lane->next_sample < lane->samples.count &&
           lane->samples.items[lane->next_sample].time_ns < until_ns)
        lane->next_sample++;
    vector_drop_front(&lane->samples, lane->next_sample);
    lane->next_sample = 0;
}

static bool is_spent(const struct lane *lane, uint64_t until_ns) {
    return lane->has_ended &&
           (!lane->calls.count || vector_last(&lane->calls)->lasted.end_ns < until_ns);
}

void idle_causes_tidy(struct idle_causes *idle, uint64_t watermark_ns) {
    uint64_t until_ns = idle->busy_until_ns ? idle->busy_until_ns : watermark_ns;
    MAP_FOR_EACH (struct lane, lane, &idle->lanes) {
        tidy_lane(idle, lane, until_ns);
        if (!is_spent(lane, MAX(until_ns, subtract_or_zero(watermark_ns, SECOND_NS))))
            continue;

        idle->call_count -= lane->calls.count;
        lane_free(lane);
        map_remove(&idle->lanes, map_key_of(lane));
    }

    size_t kept = 0;
    VECTOR_FOR_EACH (hindrance, &idle->hindrances)
        if (hindrance->lasted.end_ns >= until_ns)
            idle->hindrances.items[kept++] = *hindrance;
    idle->hindrances.count = kept;
}
