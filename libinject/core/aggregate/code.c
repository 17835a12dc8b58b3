#include "core/aggregate/code.h"

#include <string.h>

/* A sampler that stalled must not outweigh all the other samples of a pause. */
#define LONGEST_SAMPLE_PERIOD_NS (60 * SECOND_NS)

void code_init(struct code *code, struct profile *profile, struct frames *frames) {
    *code = (struct code){.profile = profile, .frames = frames, .counter.profile = profile};
    stack_guesses_init(&code->guesses, frames, &profile->failed);
    idle_causes_init(&code->idle, &code->counter);
}

void code_free(struct code *code) {
    idle_causes_free(&code->idle);
    stack_guesses_free(&code->guesses);
    stack_counter_free(&code->counter);
}

/* The profile's stack for one in the events. */
static uint32_t stack_of(const struct code *code, uint32_t id) {
    const struct defined_frame *frame = frames_find(code->frames, id);
    return frame ? frame->row : 0;
}

void code_add_frame(struct code *code, struct defined_frame *frame) {
    struct frame key = frame->frame;
    key.parent = stack_of(code, key.parent);
    frame->row = profile_stack(code->profile, &key);
}

static void add_wait(struct code *code, const struct call_place *place, bool is_copy,
                     uint64_t time_ns) {
    struct stack_key key = {place->stack, STACK_WAIT, is_copy ? 1 : 0, place->group};
    if (place->stack && place->is_selected)
        stack_counter_add(&code->counter, key, place->step, &(struct stack_sums){1, time_ns});
}

void code_add_call(struct code *code, const struct event *event, const char *name,
                   struct call_place place, struct launch_code *launch) {
    const struct event_call *call = &event->call;
    bool has_returned = event->type == EVENT_CALL;
    bool uses_gpu = call_launches_work(call->kind) || call->kind == CALL_WAIT;
    struct stack_use stack = call->stack;
    if (!uses_gpu && !stack.id)
        return;
    if (uses_gpu && has_returned)
        stack = stack_guesses_take(&code->guesses, event->thread, call);

    const struct defined_frame *frame = frames_find(code->frames, stack.id);
    if (frame) {
        place.stack = frame->row;
        place.is_backward = frame->is_backward;
    }

    idle_causes_add_call(&code->idle, event, place);
    if (call->flags & CALL_MEASURED)
        idle_causes_add_unknown(&code->idle, event->time_ns);
    if (has_returned && call->kind == CALL_WAIT)
        add_wait(code, &place, false, call->duration_ns);
    if (!launch)
        return;

    launch->stack = stack;
    if (call->kind == CALL_COPY) {
        launch->blocked_ns = call->duration_ns;
        launch->is_asynchronous = strstr(name, "Async") != NULL;
    }
}

/* A copy to or from the host returns only when it is done, unless it is asynchronous and the host's
 * memory is pinned. */
static void add_blocking_copy(struct code *code, const struct coded_work *copy, uint32_t stack) {
    struct launch_code *launch = copy->launch;
    bool is_pageable = copy->item != 0;
    if (!launch->blocked_ns || !copy->involves_host || (launch->is_asynchronous && !is_pageable))
        return;

    struct call_place place = {stack, copy->group, copy->step, .is_selected = true};
    add_wait(code, &place, true, launch->blocked_ns);
    launch->blocked_ns = 0;
}

void code_add_work(struct code *code, const struct coded_work *work) {
    struct stack_use use =
        frames_stack_of_work(code->frames, work->launch_context, work->launch->stack);
    uint32_t stack = stack_of(code, use.id);
    if (!stack)
        return;

    uint32_t step = work->step;
    struct stack_key key = {stack, work->kind, work->item, work->group};
    stack_counter_add(&code->counter, key, step, &work->sums);
    if (work->kind == STACK_COPY)
        add_blocking_copy(code, work, stack);
    if (!use.new_operators)
        return;

    key = (struct stack_key){stack, STACK_OPERATORS, MIN(use.new_operators, STACK_MAX_DEPTH),
                             work->group};
    stack_counter_add(&code->counter, key, step, &(struct stack_sums){.count = 1});

    /* One call can give rise to several pieces of work. */
    work->launch->stack.new_operators = 0;
}

void code_add_sample(struct code *code, const struct event *event) {
    const struct event_stack_sample *sample = &event->stack_sample;
    uint32_t stack = stack_of(code, sample->stack);
    if (stack)
        idle_causes_add_sample(&code->idle, event->thread, event->time_ns, stack,
                               MIN(sample->period_ns, LONGEST_SAMPLE_PERIOD_NS));
}

void code_end_thread(struct code *code, uint32_t thread) {
    stack_guesses_forget_thread(&code->guesses, thread);
    idle_causes_end_thread(&code->idle, thread);
}
