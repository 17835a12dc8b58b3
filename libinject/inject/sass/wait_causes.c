#include "inject/sass/wait_causes.h"

/* A walk that meets more instructions gives up. */
#define MAX_WALK 2048

#define NO_NODE UINT32_MAX

struct search_node {
    uint32_t first_branch; /* starts the list of the branches to this instruction */
    uint32_t next_branch;  /* to the same target as this one's */
    uint32_t walk;         /* that last met it */
};

struct suspects {
    uint32_t indices[MAX_WAIT_CAUSES];
    size_t count;
};

struct inquiry {
    enum stall_reason reason;
    struct suspects for_results;
    struct suspects for_operands;
    bool is_hopeless;

    /* Of the walk for one scoreboard. */
    uint32_t queue[MAX_WALK];
    size_t queued_count;
};

bool wait_search_init(struct wait_search *search, const struct kernel_code *code) {
    *search = (struct wait_search){code, calloc(code->count + 1, sizeof *search->nodes)};
    if (!search->nodes)
        return false;

    for (uint32_t i = 0; i < code->count; i++)
        search->nodes[i].first_branch = NO_NODE;

    for (uint32_t i = 0; i < code->count; i++) {
        uint32_t target = code->instructions[i].target;
        if (target >= code->count)
            continue;
        search->nodes[i].next_branch = search->nodes[target].first_branch;
        search->nodes[target].first_branch = i;
    }
    return true;
}

void wait_search_free(struct wait_search *search) {
    free(search->nodes);
    search->nodes = NULL;
}

static bool goes_through_l1(enum instruction_kind kind) {
    switch (kind) {
    case INSTRUCTION_GLOBAL_LOAD:
    case INSTRUCTION_GLOBAL_STORE:
    case INSTRUCTION_GLOBAL_ATOMIC:
    case INSTRUCTION_LOCAL_LOAD:
    case INSTRUCTION_LOCAL_STORE:
    case INSTRUCTION_GENERIC_LOAD:
    case INSTRUCTION_GENERIC_STORE:
    case INSTRUCTION_TEXTURE:
    case INSTRUCTION_ASYNC_COPY:
        return true;
    default:
        return false;
    }
}

/* An unknown instruction may cause either stall. */
static bool can_cause(enum instruction_kind kind, enum stall_reason reason) {
    return kind == INSTRUCTION_UNKNOWN ||
           goes_through_l1(kind) == (reason == STALL_LONG_SCOREBOARD);
}

static void add_suspect(struct inquiry *inquiry, struct suspects *suspects, uint32_t index) {
    for (size_t i = 0; i < suspects->count; i++)
        if (suspects->indices[i] == index)
            return;

    if (suspects->count == MAX_WAIT_CAUSES)
        inquiry->is_hopeless = true;
    else
        suspects->indices[suspects->count++] = index;
}

static void enqueue(struct wait_search *search, struct inquiry *inquiry, uint32_t index) {
    if (search->nodes[index].walk == search->walk)
        return;
    search->nodes[index].walk = search->walk;

    if (inquiry->queued_count == MAX_WALK)
        inquiry->is_hopeless = true;
    else
        inquiry->queue[inquiry->queued_count++] = index;
}

static void enqueue_predecessors(struct wait_search *search, struct inquiry *inquiry,
                                 uint32_t index) {
    if (index && !search->code->instructions[index - 1].never_falls_through)
        enqueue(search, inquiry, index - 1);

    for (uint32_t branch = search->nodes[index].first_branch;
         branch != NO_NODE && !inquiry->is_hopeless; branch = search->nodes[branch].next_branch)
        enqueue(search, inquiry, branch);
}

static bool writes_global_memory(enum instruction_kind kind) {
    return kind == INSTRUCTION_GLOBAL_STORE || kind == INSTRUCTION_GLOBAL_ATOMIC ||
           kind == INSTRUCTION_GENERIC_STORE;
}

/* With no scoreboard, it goes back to the kernel's start. */
static void walk_back(struct wait_search *search, struct inquiry *inquiry, uint32_t from,
                      unsigned scoreboard_bit) {
    search->walk++;
    inquiry->queued_count = 0;
    enqueue_predecessors(search, inquiry, from);

    for (size_t next = 0; next < inquiry->queued_count && !inquiry->is_hopeless; next++) {
        uint32_t index = inquiry->queue[next];
        const struct sass_instruction *met = &search->code->instructions[index];

        if (inquiry->reason == STALL_DRAIN) {
            if (writes_global_memory(met->kind))
                add_suspect(inquiry, &inquiry->for_results, index);
        } else if (can_cause(met->kind, inquiry->reason)) {
            if (met->raises_for_result & scoreboard_bit)
                add_suspect(inquiry, &inquiry->for_results, index);
            if (met->raises_for_operands & scoreboard_bit)
                add_suspect(inquiry, &inquiry->for_operands, index);
        }
        if (!(met->waits_for & scoreboard_bit))
            enqueue_predecessors(search, inquiry, index);
    }
}

static bool are_alike(const struct kernel_code *code, uint32_t a, uint32_t b) {
    return code->instructions[a].kind == code->instructions[b].kind &&
           code->lines[a].source.file == code->lines[b].source.file &&
           code->lines[a].source.line == code->lines[b].source.line;
}

static size_t evident_causes(const struct kernel_code *code, const struct inquiry *inquiry,
                             uint32_t *causes) {
    if (inquiry->is_hopeless)
        return 0;

    /* Operands are read long before a result arrives. */
    const struct suspects *suspects = &inquiry->for_results;
    if (!suspects->count)
        suspects = &inquiry->for_operands;

    for (size_t i = 0; i < suspects->count; i++) {
        if (!are_alike(code, suspects->indices[0], suspects->indices[i]))
            return 0;
        causes[i] = suspects->indices[i];
    }
    return suspects->count;
}

static size_t scoreboard_causes(struct wait_search *search, uint32_t index,
                                enum stall_reason reason, uint32_t *causes) {
    struct inquiry inquiry = {.reason = reason};
    for (unsigned bit = 1; bit < 1U << SASS_SCOREBOARD_COUNT; bit <<= 1)
        if (search->code->instructions[index].waits_for & bit)
            walk_back(search, &inquiry, index, bit);
    return evident_causes(search->code, &inquiry, causes);
}

/* A warp that exits waits for its stores, and for its atomics that have no result. It has issued
 * the exit, and so stands at the next instruction, to which no path may lead. */
static size_t drain_causes(struct wait_search *search, uint32_t index, uint32_t *causes) {
    if (index && search->code->instructions[index - 1].is_exit)
        index--;

    struct inquiry inquiry = {.reason = STALL_DRAIN};
    walk_back(search, &inquiry, index, 0);
    return evident_causes(search->code, &inquiry, causes);
}

/* A warp that waits at a barrier has issued it, and so stands at the next instruction. */
static size_t barrier_causes(const struct kernel_code *code, uint32_t index, uint32_t *causes) {
    if (!index || code->instructions[index - 1].kind != INSTRUCTION_BARRIER)
        return 0;

    causes[0] = index - 1;
    return 1;
}

size_t wait_search_causes(struct wait_search *search, uint32_t index, enum stall_reason reason,
                          uint32_t causes[MAX_WAIT_CAUSES]) {
    if (index >= search->code->count)
        return 0;

    if (reason == STALL_LONG_SCOREBOARD || reason == STALL_SHORT_SCOREBOARD)
        return scoreboard_causes(search, index, reason, causes);
    if (reason == STALL_DRAIN)
        return drain_causes(search, index, causes);
    if (reason == STALL_BARRIER || reason == STALL_MEMBAR)
        return barrier_causes(search->code, index, causes);
    return 0;
}
