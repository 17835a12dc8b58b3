#include "core/resolve/resolver.h"

#include <string.h>

/* No kernel lasts for days, so a longer gpu__time_duration is damage. */
#define LONGEST_MEASURED_NS 1e15
/* Sorting takes as long for each launch as about this many look-ups. */
#define LOOK_UPS_PER_SORTED_LAUNCH 16

void resolver_init(struct resolver *resolver, const struct resolver_owner *owner) {
    *resolver = (struct resolver){
        .owner = *owner,
        .launches.value_size = owner->launch_size,
        .unseen_launch.kind = CALL_OTHER,
    };

    definitions_init(&resolver->definitions, owner->selection, owner->strings, owner->failed);
    work_times_init(&resolver->work_times, owner->failed);
    models_init(&resolver->models, owner->failed);
    placement_init(&resolver->placement, owner->failed);
    attribution_init(&resolver->attribution, owner->selection, owner->strings);
    resolver->attribution.listener = owner->listener;
    carried_init(&resolver->carried, &resolver->attribution, &resolver->definitions);
}

void resolver_free(struct resolver *resolver) {
    map_free(&resolver->launches);
    carried_free(&resolver->carried);
    frames_free(&resolver->frames);
    attribution_free(&resolver->attribution);
    placement_free(&resolver->placement);
    models_free(&resolver->models);
    work_times_free(&resolver->work_times);
    definitions_free(&resolver->definitions);
}

struct defined_stream *resolver_add_stream(struct resolver *resolver,
                                           const struct event_stream *stream) {
    placement_forget_stream(&resolver->placement, stream->id);
    struct defined_stream *defined = definitions_add_stream(&resolver->definitions, stream);
    if (defined)
        defined->times = work_times_add_stream(&resolver->work_times, stream);
    return defined;
}

/* What a trace says of a range counts for more than its name, unless that names a step. */
static enum range_part part_by_source(enum range_part part, uint32_t source) {
    if (source == RANGE_PYTHON && part != PART_STEP)
        return PART_PYTHON;
    if (source == RANGE_ANNOTATION && (part == PART_OPERATOR || part == PART_FRAMEWORK))
        return PART_ANNOTATION;
    return part;
}

static bool is_inside_step(const struct instance *instance) {
    for (const struct instance *outer = instance->parent; outer; outer = outer->parent)
        if (outer->is_step)
            return true;
    return false;
}

/* A step whose name has no number, or is the last step's name again, follows the last step. */
static void begin_step(struct resolver *resolver, struct instance *instance) {
    struct range_name *meaning = &instance->meaning;
    if (meaning->number == STEP_UNNUMBERED || instance->given_name == resolver->latest_step_name)
        meaning->number = resolver->next_step_number;

    instance->is_step = true;
    resolver->latest_step_name = instance->given_name;
    resolver->next_step_number = meaning->number + 1;
}

struct instance *resolver_open_range(struct resolver *resolver, const struct event *event) {
    struct attribution *attribution = &resolver->attribution;
    uint32_t domain = resolver_string(resolver, event->range.domain);
    uint32_t name = resolver_string(resolver, event->range.name);

    bool fine;
    attribution->opens_in_capture = event->range.attributes.flags & RANGE_IN_CAPTURE;
    if (event->type == EVENT_PUSH)
        fine = attribution_push(attribution, event->thread, domain, name, event->time_ns);
    else
        fine = attribution_start(attribution, event->thread, domain, name, event->range.id,
                                 event->time_ns);
    if (!resolver_check(resolver, fine) || !attribution->just_opened)
        return NULL;

    struct instance *instance = attribution->just_opened;
    instance->may_capture = event->range.attributes.flags & RANGE_BESIDE_CAPTURE;
    instance->meaning.part = part_by_source(instance->meaning.part, event->range.kind);
    if (instance->meaning.part == PART_STEP && !instance->only_captures &&
        !is_inside_step(instance))
        begin_step(resolver, instance);
    return instance;
}

const struct defined_set *resolver_read_values(struct resolver *resolver,
                                               const struct event_values *event,
                                               double values[METRIC_SET_MAX]) {
    const struct defined_set *defined = definitions_set(&resolver->definitions, event->set);
    size_t size = event->values.size;
    if (!defined || !size || size != defined->set.entries.count * sizeof *values)
        return NULL;

    memcpy(values, event->values.data, size);
    if (!metric_set_values_are_possible(&defined->set, values)) {
        resolver->gaps.lost[LOSS_IMPOSSIBLE_VALUES]++;
        return NULL;
    }
    return defined;
}

static double measured_duration_ns(const struct metric_set *set, const double *values) {
    double roles[ROLE_COUNT];
    metric_set_roles(set, values, roles);

    double duration_ns = roles[ROLE_DURATION];
    return duration_ns >= 1 && duration_ns < LONGEST_MEASURED_NS ? duration_ns : 0;
}

/* NULL if the event has no possible values. */
static struct launch_counters *read_counters(struct resolver *resolver,
                                             const struct event_values *event) {
    double values[METRIC_SET_MAX];
    const struct defined_set *set = resolver_read_values(resolver, event, values);
    if (!set)
        return NULL;

    struct launch_counters *counters = malloc(sizeof *counters + event->values.size);
    if (!resolver_check(resolver, counters))
        return NULL;

    counters->set = set;
    counters->duration_ns = measured_duration_ns(&set->set, values);
    memcpy(counters->values, values, event->values.size);
    return counters;
}

void resolver_add_counters(struct resolver *resolver, const struct event_values *counters) {
    struct launch *launch = resolver_launch(resolver, counters->launch);
    if (!launch->measured || launch->has_counters)
        return;

    launch->has_counters = true;
    launch->counters = read_counters(resolver, counters);
    resolver_end_if_whole(resolver, launch);
}

static void tell_outcome(struct resolver *resolver, struct launch *launch,
                         enum launch_outcome outcome) {
    if (launch->kind == CALL_KERNEL && !launch->has_work) {
        const struct replica *replica = launch_replica(launch);
        launch->config =
            replica ? replica->work->config : resolver_bare_config(resolver, launch->symbol);
        if (!launch->config)
            return;
    }

    if (outcome == OUTCOME_GRAPH_UNREPORTED && launch->origin.scope->selected)
        resolver->gaps.unreported_graphs++;
    resolver->owner.launch_ended(resolver->owner.listener.context, launch, outcome);
}

/* A graph can be empty, and a copy have no bytes, but a kernel's launch always has work. */
static bool lacks_its_model(const struct resolver *resolver, const struct launch *launch) {
    if (!launch_is_estimated(launch) || launch->has_work || launch_replica(launch))
        return false;
    return !launch->model || launch->kind == CALL_KERNEL || resolver->gaps.lost[LOSS_GPU_RECORDS];
}

void resolver_end_launch(struct resolver *resolver, struct launch *launch) {
    if (lacks_its_model(resolver, launch))
        resolver->gaps.lost[LOSS_GPU_RECORDS]++;

    enum launch_outcome outcome = launch_outcome(launch);
    if (outcome != OUTCOME_TRACED)
        tell_outcome(resolver, launch, outcome);

    free(launch->counters);
    resolver_forget_launch(resolver, launch);
}

static int compare_launches(const void *a, const void *b) {
    return COMPARE(map_key_of(*(struct launch *const *)a), map_key_of(*(struct launch *const *)b));
}

static void sort_and_end_launches(struct resolver *resolver, uint64_t last) {
    VECTOR(struct launch *) ending = {0};
    MAP_FOR_EACH (struct launch, launch, &resolver->launches)
        if (map_key_of(launch) <= last && !resolver_check(resolver, vector_push(&ending, launch)))
            resolver_end_launch(resolver, launch);

    vector_sort(&ending, compare_launches);
    VECTOR_FOR_EACH (launch, &ending)
        resolver_end_launch(resolver, *launch);
    vector_free(&ending);
}

/* An untraced launch depends on those before it, so launches end in their order. This goes through
 * the ids, or sorts the table if that is quicker. */
static void end_launches_up_to(struct resolver *resolver, uint64_t last) {
    const struct map *launches = &resolver->launches;
    uint64_t first = resolver->oldest_launch;
    last = MIN(last, resolver->newest_launch);
    if (last < first)
        return;

    if (last - first > launches->bucket_count + LOOK_UPS_PER_SORTED_LAUNCH * launches->count) {
        sort_and_end_launches(resolver, last);
        return;
    }

    for (uint64_t offset = 0; offset <= last - first && launches->count; offset++) {
        struct launch *launch = map_find(launches, first + offset);
        if (launch)
            resolver_end_launch(resolver, launch);
    }
}

static void end_launches_below(struct resolver *resolver, uint64_t below) {
    if (below <= resolver->oldest_launch)
        return;

    end_launches_up_to(resolver, below - 1);
    resolver->oldest_launch = below;
}

static void name_thread(struct resolver *resolver, const struct event *event) {
    uint32_t name = resolver_string(resolver, event->thread_info.name);
    resolver_check(resolver,
                   attribution_name_thread(&resolver->attribution, event->thread,
                                           string_table_text(resolver->owner.strings, name),
                                           event->thread_info.is_main));
}

static void change_window(struct resolver *resolver, bool opens) {
    /* A range that straddles the window's edge is only partly known. */
    attribution_disturb(&resolver->attribution);
    if (!opens)
        return;

    resolver->window++;
    resolver->unseen_launch.origin.window = resolver->window;
}

void resolver_follow(struct resolver *resolver, const struct event *event) {
    struct attribution *attribution = &resolver->attribution;
    switch (event->type) {
    case EVENT_STRING:
        definitions_add_string(&resolver->definitions, &event->string);
        break;
    case EVENT_LAUNCH_CONTEXT:
        resolver_check(resolver, carried_add_context(&resolver->carried, &event->launch_context));
        resolver_check(resolver, frames_add_context(&resolver->frames, &event->launch_context));
        break;
    case EVENT_MODEL_WORK:
        models_inherit_work(&resolver->models, event, &resolver->definitions);
        break;
    case EVENT_MODEL:
        models_inherit(&resolver->models, &event->model);
        break;
    case EVENT_THREAD:
        name_thread(resolver, event);
        break;
    case EVENT_THREAD_RESET:
        attribution_reset_thread(attribution, event->thread, event->time_ns);
        break;

    case EVENT_POP:
        attribution_pop(attribution, event->thread, resolver_string(resolver, event->range.domain),
                        event->time_ns);
        break;
    case EVENT_END:
        attribution_end(attribution, event->range.id, event->time_ns);
        break;
    case EVENT_GRAPH_NODE:
        attribution_note_node(attribution, event->thread);
        break;
    case EVENT_OVERHEAD:
        if (event->overhead.disturbs)
            attribution_disturb(attribution);
        break;

    case EVENT_WINDOW:
        change_window(resolver, event->window_open);
        break;
    case EVENT_WATERMARK:
        end_launches_below(resolver, event->watermark.launch);
        work_times_advance(&resolver->work_times, event->time_ns);
        break;

    case EVENT_LOSS:
        if (event->loss.kind < LOSS_KIND_COUNT)
            resolver->gaps.lost[event->loss.kind] += event->loss.count;
        break;
    case EVENT_AGGREGATES_ONLY:
        resolver->gaps.events_stop = true;
        break;
    case EVENT_FINISH:
        resolver->gaps.has_finished = true;
        break;
    default:
        break;
    }
}

void resolver_finish(struct resolver *resolver, uint64_t end_ns) {
    end_launches_up_to(resolver, UINT64_MAX);

    attribution_drop_caches(&resolver->attribution);
    attribution_close_all(&resolver->attribution, end_ns);
}

bool resolver_is_complete(const struct resolver *resolver) {
    const uint64_t *lost = resolver->gaps.lost;
    return resolver->gaps.has_finished && !lost[LOSS_GPU_RECORDS] && !lost[LOSS_HOST_EVENTS] &&
           !lost[LOSS_TRACING];
}
