/* What the worker keeps of captured graphs goes away with them. */
#include "sequencer_rig.h"

#define NODE_COUNT 3
#define NODE_ID(graph, number) ((uint64_t)(graph) << 32 | (number))

/* Only their addresses matter. */
static const char stream;
static const char sources[NODE_COUNT];
static const char clones[NODE_COUNT];

static void give_step(struct rig *rig, struct lineage_entry step) {
    give_entry(rig, THREAD, AT(1), (struct entry){.type = ENTRY_LINEAGE}, &step, sizeof step);
}

/* Each node lies in a range of its own, with this name. */
static void capture(struct rig *rig, uint32_t graph, const char *name) {
    give_step(rig, (struct lineage_entry){LINEAGE_CAPTURE_BEGUN, .handle = &stream});
    for (size_t i = 0; i < NODE_COUNT; i++) {
        give_entry(rig, THREAD, AT(1), (struct entry){.type = ENTRY_PUSH}, name, strlen(name) + 1);
        give_step(rig, (struct lineage_entry){LINEAGE_NODE_MADE, .handle = &sources[i],
                                              .id = NODE_ID(graph, i)});
        give_entry(rig, THREAD, AT(1), (struct entry){.type = ENTRY_POP}, "", 0);
    }
    give_step(rig, (struct lineage_entry){LINEAGE_CAPTURE_ENDED, .handle = &stream});
}

static void instantiate(struct rig *rig, uint32_t graph) {
    for (size_t i = 0; i < NODE_COUNT; i++) {
        give_step(rig, (struct lineage_entry){LINEAGE_NODE_CLONED_IN_CALL, .handle = &clones[i],
                                              .original = &sources[i]});
        give_step(rig, (struct lineage_entry){LINEAGE_NODE_INSTANTIATED, .handle = &clones[i],
                                              .id = NODE_ID(graph, i)});
        give_step(rig, (struct lineage_entry){LINEAGE_NODE_GONE, .handle = &clones[i]});
    }
    give_step(rig, (struct lineage_entry){LINEAGE_GRAPH_MADE, .id = graph});
}

static void destroy(struct rig *rig, uint32_t graph) {
    for (size_t i = 0; i < NODE_COUNT; i++)
        give_step(rig, (struct lineage_entry){LINEAGE_NODE_GONE, .handle = &sources[i]});
    give_entry(rig, THREAD, AT(1), (struct entry){.type = ENTRY_GRAPH_GONE, .small = graph}, "", 0);
    sequencer_end_round(&rig->sequencer, AT(2), AT(2), AT(2));
}

static void assert_nothing_is_kept(const struct rig *rig) {
    const struct lineage *lineage = &rig->sequencer.lineage;
    assert_int_equal(lineage->nodes.count + lineage->calls.count, 0);
    assert_int_equal(lineage->captures.list.count + lineage->captures.threads.count, 0);

    const struct node_contexts *contexts = lineage->contexts;
    assert_int_equal(contexts->nodes.count + contexts->graphs.count + contexts->gone.count, 0);
}

static void like_graphs_share_their_contexts(void **state) {
    struct rig *rig = rig_create(true);
    for (uint32_t graph = 1; graph < 100; graph += 2) {
        capture(rig, graph, "layer");
        instantiate(rig, graph + 1);
        for (uint32_t i = 0; i < NODE_COUNT; i++)
            assert_int_equal(node_contexts_define(&rig->join->contexts, NODE_ID(graph + 1, i), 1),
                             i + 1);

        destroy(rig, graph + 1);
        assert_nothing_is_kept(rig);
    }
    assert_int_equal(count_of(rig, EVENT_LAUNCH_CONTEXT), NODE_COUNT);
}

static void a_process_that_has_recorded_nothing_keeps_nothing(void **state) {
    struct rig *rig = rig_create(false);
    capture(rig, 1, "layer");
    instantiate(rig, 2);
    destroy(rig, 2);

    assert_nothing_is_kept(rig);
    assert_int_equal(rig->events.count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_graphs_share_their_contexts),
        cmocka_unit_test(a_process_that_has_recorded_nothing_keeps_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
