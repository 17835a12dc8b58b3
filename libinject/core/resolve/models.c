#include "core/resolve/models.h"

void models_init(struct models *models, bool *failed) {
    *models = (struct models){
        .by_id = MAP_OF(struct model *),
        .pending = MAP_OF(struct model *),
        .failed = failed,
    };
}

static void release(struct model *model) {
    if (!model)
        return;

    model->references--;
    if (model->references)
        return;

    free(model->replica);
    free(model->next);
    free(model);
}

void models_free(struct models *models) {
    MAP_FOR_EACH (struct model *, slot, &models->by_id)
        release(*slot);
    map_free(&models->by_id);

    MAP_FOR_EACH (struct model *, slot, &models->pending)
        release(*slot);
    map_free(&models->pending);
    free(models->inherited.next);
}

static struct model *define(struct models *models, uint32_t id, uint32_t kind) {
    struct model **slot = map_insert(&models->by_id, id);
    struct model *model = slot ? malloc(sizeof *model) : NULL;
    if (!model) {
        *models->failed = true;
        return NULL;
    }

    models->serial++;
    *model =
        (struct model){.serial = models->serial, .id = id, .references = 1, .kind = (uint8_t)kind};
    release(*slot);
    *slot = model;
    return model;
}

static struct model *find(const struct models *models, const struct event_call *call) {
    struct model **slot = map_find(&models->by_id, call->model);
    if (!slot || !*slot || (*slot)->kind != call->kind)
        return NULL;
    return *slot;
}

bool models_have(const struct models *models, uint32_t id, uint64_t serial) {
    struct model **slot = map_find(&models->by_id, id);
    return slot && *slot && (*slot)->serial == serial;
}

struct model *models_take_call(struct models *models, const struct event_call *call) {
    bool is_traced = !(call->flags & CALL_UNTRACED);
    bool defines = is_traced && call->flags & CALL_DEFINES_MODEL;
    struct model *model = defines ? define(models, call->model, call->kind) : find(models, call);
    if (!model)
        return NULL;

    if (is_traced && !model->next_launch)
        model->next_launch = call->launch;
    model->references++;
    return model;
}

/* Most replicas hold one piece of work, and there can be very many, so they start with no spare. */
static bool make_room(struct model *model) {
    struct replica *old = model->next;
    if (old && old->count < old->capacity)
        return true;

    size_t capacity = old ? 2 * old->capacity : 1;
    struct replica *grown = realloc(old, sizeof *grown + capacity * sizeof *grown->work);
    if (!grown)
        return false;

    if (!model->next)
        *grown = (struct replica){0};
    grown->capacity = capacity;
    model->next = grown;
    return true;
}

/* A first launch can also load code or upload its graph, which later ones do not. */
static bool recurs(const struct model *model, const struct replica_work *work) {
    if (work->type == EVENT_KERNEL || !call_launches_kernels(model->kind))
        return true;
    return model->kind == CALL_GRAPH && work->record.graph;
}

static void gather(struct models *models, struct model *model, const struct replica_work *work) {
    if (!make_room(model)) {
        *models->failed = true;
        return;
    }

    model->next->work[model->next->count] = *work;
    model->next->count++;
}

void models_add_work(struct models *models, struct model *model, const struct replica_work *work) {
    if (recurs(model, work))
        gather(models, model, work);
}

static int compare_starts(const void *a, const void *b) {
    const struct replica_work *first = a;
    const struct replica_work *second = b;
    if (first->ran.start_ns != second->ran.start_ns)
        return COMPARE(first->ran.start_ns, second->ran.start_ns);
    return COMPARE(first->record.graph_node, second->record.graph_node);
}

static void lay_out(struct replica *replica) {
    if (replica->count > 1)
        qsort(replica->work, replica->count, sizeof *replica->work, compare_starts);

    struct interval span = {0};
    for (size_t i = 0; i < replica->count; i++) {
        struct replica_work *work = &replica->work[i];
        if (!work->ran.end_ns) {
            replica->untimed_count++;
            continue;
        }

        if (span.end_ns)
            replica->idle_ns += subtract_or_zero(work->ran.start_ns, span.end_ns);
        else
            span.start_ns = work->ran.start_ns;
        span.end_ns = MAX(span.end_ns, work->ran.end_ns);

        work->idle_before_ns = replica->idle_ns;
        work->busy_before_ns = work->ran.start_ns - span.start_ns - replica->idle_ns;
    }
    replica->busy_ns = span.end_ns - span.start_ns - replica->idle_ns;
}

static bool is_as_good(const struct replica *next, const struct replica *old, bool may_lack_work) {
    if (!old || next->count > old->count)
        return true;
    if (next->count < old->count && may_lack_work)
        return false;
    return next->untimed_count <= old->untimed_count;
}

static struct replica *without_spare_room(struct replica *replica) {
    struct replica *shrunk =
        realloc(replica, sizeof *replica + replica->count * sizeof *replica->work);
    if (!shrunk)
        return replica;

    shrunk->capacity = shrunk->count;
    return shrunk;
}

static void adopt_next(struct model *model, bool may_lack_work) {
    struct replica *next = model->next;
    model->next = NULL;
    model->next_launch = 0;
    if (!next)
        return;

    lay_out(next);
    if (!is_as_good(next, model->replica, may_lack_work)) {
        free(next);
        return;
    }

    free(model->replica);
    model->replica = without_spare_room(next);
}

void model_end_launch(struct model *model, uint64_t launch, bool may_lack_work) {
    if (launch == model->next_launch)
        adopt_next(model, may_lack_work);
    release(model);
}

void models_inherit_work(struct models *models, const struct event *event,
                         struct definitions *definitions) {
    const struct event_work *record = &event->model_work.record;
    struct replica_work work = {
        .type = event->model_work.type,
        .record = *record,
        .ran = event_work_interval(event->time_ns, record),
    };
    bool is_kernel = work.type == EVENT_KERNEL;
    if (!is_kernel && work.type != EVENT_COPY && work.type != EVENT_MEMSET)
        return;

    if (definitions) {
        work.stream = definitions_stream(definitions, record->stream);
        if (is_kernel)
            work.config = definitions_config(definitions, record->config);
        if (!work.stream || (is_kernel && !work.config))
            return;
    }
    gather(models, &models->inherited, &work);
}

static void take_inherited_work(struct models *models, struct model *model) {
    adopt_next(&models->inherited, false);
    if (model && !model->replica)
        model->replica = models->inherited.replica;
    else
        free(models->inherited.replica);
    models->inherited.replica = NULL;
}

struct model *models_inherit(struct models *models, const struct event_model *event) {
    struct model **pending = map_find(&models->pending, event->awaited_launch);
    if (pending && !event->is_pending) {
        take_inherited_work(models, *pending);
        release(*pending);
        map_remove(&models->pending, event->awaited_launch);
        return NULL;
    }

    struct model *model = define(models, event->id, event->kind);
    take_inherited_work(models, model);
    if (!model || !event->is_pending)
        return model;

    pending = map_insert(&models->pending, event->awaited_launch);
    if (!pending) {
        *models->failed = true;
        return NULL;
    }
    release(*pending);
    *pending = model;
    model->awaited_launch = event->awaited_launch;
    model->references++;
    return model;
}
