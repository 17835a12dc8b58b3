/* CUPTI's records find their launches, and watermarks claim no more than is known. */
#include "sequencer_rig.h"

#define GRAPH 7
#define NODE(number) ((uint64_t)GRAPH << 32 | (number))

static void launch(struct rig *rig, enum call_kind kind, uint32_t correlation, uint64_t time_ns) {
    give_call(rig,
              (struct call_entry){.start_ns = time_ns, .correlation = correlation, .kind = kind});
}

static cupti_kernel_record kernel_record(const struct rig *rig, uint32_t correlation,
                                         uint64_t start_ns, uint64_t end_ns) {
    return (cupti_kernel_record){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                 .start = start_ns + rig->offset_ns,
                                 .end = end_ns + rig->offset_ns,
                                 .correlationId = correlation,
                                 .name = "k"};
}

static cupti_kernel_record node_record(const struct rig *rig, uint32_t correlation, uint32_t node,
                                       uint64_t start_ns) {
    cupti_kernel_record record = kernel_record(rig, correlation, start_ns, start_ns + 1000);
    record.graphId = GRAPH;
    record.graphNodeId = NODE(node);
    return record;
}

/* A round that brings these records. */
static void give_kernels(struct rig *rig, uint64_t now_ns, const cupti_kernel_record *records,
                         size_t count) {
    join_check_clock(rig->join, rig->offset_ns);
    join_begin_records(rig->join, now_ns);
    for (size_t i = 0; i < count; i++)
        join_take_record(rig->join, (const void *)&records[i]);
    join_end_records(rig->join);
}

static void give_kernel(struct rig *rig, uint64_t now_ns, cupti_kernel_record record) {
    give_kernels(rig, now_ns, &record, 1);
}

static void give_copy(struct rig *rig, uint32_t correlation, uint32_t runtime_correlation,
                      uint64_t start_ns) {
    cupti_copy_record copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                              .start = start_ns + rig->offset_ns,
                              .end = start_ns + rig->offset_ns + 1000,
                              .correlationId = correlation,
                              .runtimeCorrelationId = runtime_correlation};
    join_begin_records(rig->join, start_ns + MILLISECOND_NS);
    join_take_record(rig->join, (const void *)&copy);
    join_end_records(rig->join);
}

/* The end of a round in which CUPTI has handed over all that it has. */
static const struct event *settle(struct rig *rig, uint64_t now_ns) {
    sequencer_end_round(&rig->sequencer, now_ns, now_ns, now_ns);
    return last(rig, EVENT_WATERMARK);
}

static void begin_call(struct rig *rig, uint32_t correlation, uint64_t time_ns) {
    assert_true(vector_push(&rig->join->calls.correlations, correlation));
    rig->join->calls.earliest_ns = time_ns;
}

static void end_calls(struct rig *rig) {
    rig->join->calls.correlations.count = 0;
    rig->join->calls.earliest_ns = UINT64_MAX;
}

static void a_later_record_does_not_move_the_watermark_past_an_earlier_launch(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_KERNEL, 11, AT(1));
    launch(rig, CALL_KERNEL, 12, AT(2));

    give_kernel(rig, AT(100), kernel_record(rig, 12, AT(3), AT(5)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 2);
    assert_int_equal(last(rig, EVENT_KERNEL)->time_ns, AT(3));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.duration_ns, 2 * MILLISECOND_NS);
    assert_int_equal(settle(rig, AT(100))->watermark.launch, 1);
    assert_in_range(last(rig, EVENT_WATERMARK)->time_ns, AT(0), AT(1));
    assert_false(join_is_idle(rig->join));

    give_kernel(rig, AT(200), kernel_record(rig, 11, AT(2), AT(150)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 1);
    assert_int_equal(settle(rig, AT(200))->watermark.launch, 3);
    assert_in_range(last(rig, EVENT_WATERMARK)->time_ns, AT(199), AT(200));
    assert_true(join_is_idle(rig->join) && join_has_all_records(rig->join));
}

/* Launch N is made at N ms, and its kernel takes N ns. */
static void check_stream(const struct rig *rig, size_t launch_count) {
    struct event watermark = {.watermark.launch = 1};
    VECTOR_FOR_EACH (event, &rig->events) {
        if (event->type == EVENT_WATERMARK) {
            assert_true(event->time_ns >= watermark.time_ns);
            assert_true(event->watermark.launch >= watermark.watermark.launch);
            watermark = *event;
        } else if (event->type == EVENT_KERNEL) {
            assert_int_equal(event->work.launch, event->work.duration_ns);
            assert_true(event->work.launch >= watermark.watermark.launch);
            assert_true(event->time_ns >= watermark.time_ns);
        }
    }

    assert_int_equal(count_of(rig, EVENT_KERNEL), launch_count);
    assert_int_equal(watermark.watermark.launch, launch_count + 1);
}

static void records_in_any_order_stay_behind_no_watermark_while_ids_wrap(void **state) {
    enum { LAUNCHES = 300, LONGEST_DELAY = 40 };
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct rig *rig = rig_create(true);
        uint32_t first_correlation = UINT32_MAX - LAUNCHES / 2;

        for (uint32_t now = 1; now <= LAUNCHES + LONGEST_DELAY; now++) {
            if (now <= LAUNCHES)
                launch(rig, CALL_KERNEL, first_correlation + now, AT(now));
            for (uint32_t id = MIN(now, LAUNCHES); id; id--)
                if (id + hash_combine(seed, id) % LONGEST_DELAY == now)
                    give_kernel(rig, AT(now + 0.5),
                                kernel_record(rig, first_correlation + id, AT(id), AT(id) + id));
            settle(rig, AT(now + 0.5));
        }

        check_stream(rig, LAUNCHES);
        assert_int_equal(rig->join->pending.by_correlation.count, 0);
    }
}

static void an_id_that_comes_round_again_belongs_to_the_newer_launch(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_KERNEL, 5, AT(1));
    give_kernel(rig, AT(3), kernel_record(rig, 5, AT(1), AT(2)));
    launch(rig, CALL_KERNEL, 5, AT(4));
    assert_int_equal(settle(rig, AT(5))->watermark.launch, 2);

    give_kernel(rig, AT(7), kernel_record(rig, 5, AT(5), AT(6)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 2);
}

static void of_calls_that_share_an_id_the_kernels_gets_the_record(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_MEMORY, 5, AT(1));
    launch(rig, CALL_KERNEL, 5, AT(2));
    launch(rig, CALL_COPY, 5, AT(3));

    give_kernel(rig, AT(10), kernel_record(rig, 5, AT(4), AT(5)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 2);
}

static void a_copy_is_also_found_by_its_runtime_calls_id(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_COPY, 5, AT(1));
    give_copy(rig, 6, 5, AT(2));
    assert_int_equal(last(rig, EVENT_COPY)->work.launch, 1);
}

static void a_record_that_overtakes_its_call_waits_for_it(void **state) {
    struct rig *rig = rig_create(true);
    begin_call(rig, 9, AT(1));
    give_kernel(rig, AT(100), kernel_record(rig, 9, AT(2), AT(3)));
    assert_int_equal(count_of(rig, EVENT_KERNEL), 0);
    assert_true(settle(rig, AT(100))->time_ns < AT(1));
    assert_false(join_has_all_records(rig->join));

    end_calls(rig);
    launch(rig, CALL_KERNEL, 9, AT(1));
    give_kernels(rig, AT(200), NULL, 0);
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 1);
    assert_int_equal(last(rig, EVENT_KERNEL)->time_ns, AT(2));
}

static void a_record_that_waited_has_the_configuration_of_one_that_did_not(void **state) {
    struct rig *rig = rig_create(true);
    struct entry head = {.type = ENTRY_CALL, .small = 64}; /* bytes of local memory */
    struct call_entry call = {.start_ns = AT(1), .name = "cuLaunchKernel", .correlation = 8};
    give_entry(rig, THREAD, AT(2), head, &call, sizeof call);
    give_kernel(rig, AT(10), kernel_record(rig, 8, AT(2), AT(3)));

    begin_call(rig, 9, AT(11));
    char name[] = "k";
    cupti_kernel_record early = kernel_record(rig, 9, AT(12), AT(13));
    early.name = name;
    give_kernel(rig, AT(100), early);
    *name = '?'; /* CUPTI's names do not outlast CUPTI */

    end_calls(rig);
    call.start_ns = AT(11);
    call.correlation = 9;
    give_entry(rig, THREAD, AT(101), head, &call, sizeof call);
    give_kernels(rig, AT(200), NULL, 0);

    assert_int_equal(count_of(rig, EVENT_KERNEL), 2);
    assert_int_equal(count_of(rig, EVENT_LAUNCH_CONFIG), 1);
    assert_int_equal(last(rig, EVENT_LAUNCH_CONFIG)->config.config.local_bytes_per_thread, 64);
}

static void in_the_last_round_no_record_waits(void **state) {
    struct rig *rig = rig_create(true);
    begin_call(rig, 9, AT(1));
    give_kernel(rig, AT(100), kernel_record(rig, 9, AT(2), AT(3)));

    sequencer_close(&rig->sequencer, AT(101));
    rig->join->is_ending = true;
    give_kernels(rig, AT(102), NULL, 0);
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 0);
    assert_int_equal(last(rig, EVENT_KERNEL)->work.duration_ns, MILLISECOND_NS);
}

static void a_kernel_without_a_record_is_given_up_10_s_after_it_was_due(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_COPY, 1, AT(1)); /* of no bytes, say */
    launch(rig, CALL_KERNEL, 2, AT(2));
    assert_int_equal(settle(rig, AT(3))->watermark.launch, 2);
    assert_int_equal(settle(rig, AT(10002))->watermark.launch, 2);

    assert_int_equal(settle(rig, AT(10003))->watermark.launch, 3);
    assert_true(join_is_idle(rig->join));
    assert_int_equal(count_of(rig, EVENT_KERNEL), 0);
}

static void a_kernel_whose_buffer_is_withheld_is_awaited_for_as_long_as_it_runs(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_KERNEL, 1, AT(1));
    sequencer_end_round(&rig->sequencer, AT(1), AT(3600000), AT(3600000));
    assert_int_equal(last(rig, EVENT_WATERMARK)->watermark.launch, 1);

    give_kernel(rig, AT(3600100), kernel_record(rig, 1, AT(2), AT(3600002)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 1);
    assert_int_equal(last(rig, EVENT_KERNEL)->work.duration_ns, 3600 * SECOND_NS);
}

static void watermarks_begin_with_the_first_event_and_stop_once_past_the_last(void **state) {
    struct rig *rig = rig_create(true);
    sequencer_end_round(&rig->sequencer, AT(0), AT(0), AT(0));
    assert_int_equal(rig->events.count, 0);

    launch(rig, CALL_OTHER, 1, AT(1));
    for (int round = 1; round < 50; round++)
        settle(rig, AT(100 * round));
    assert_int_equal(count_of(rig, EVENT_WATERMARK), 2);
    assert_true(last(rig, EVENT_WATERMARK)->time_ns > AT(100));
}

static void the_watermark_stays_behind_samples_that_are_still_to_come(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_OTHER, 1, AT(1));
    sequencer_end_round(&rig->sequencer, AT(100), AT(20), AT(100));
    assert_in_range(last(rig, EVENT_WATERMARK)->time_ns, AT(19), AT(20));
}

static void a_graph_takes_records_until_cupti_has_handed_all_over(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_GRAPH, 1, AT(1));
    give_kernel(rig, AT(100), node_record(rig, 1, 0, AT(2)));
    sequencer_end_round(&rig->sequencer, AT(1), AT(100), AT(100));
    assert_int_equal(last(rig, EVENT_WATERMARK)->watermark.launch, 1);
    assert_false(join_has_all_records(rig->join));

    give_kernel(rig, AT(200), node_record(rig, 1, 1, AT(150)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.launch, 1);
    assert_int_equal(last(rig, EVENT_KERNEL)->work.graph_node, 1);
    assert_int_equal(settle(rig, AT(200))->watermark.launch, 2);
}

static void a_conditions_body_belongs_to_the_launch_that_was_running(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_GRAPH, 1, AT(1));
    launch(rig, CALL_GRAPH, 2, AT(2));
    const cupti_kernel_record bodies[] = {node_record(rig, 0, 9, AT(21)),
                                          node_record(rig, 0, 9, AT(11))};
    give_kernels(rig, AT(100), bodies, ARRAY_SIZE(bodies));
    assert_int_equal(count_of(rig, EVENT_KERNEL), 0);

    const cupti_kernel_record firsts[] = {node_record(rig, 1, 0, AT(10)),
                                          node_record(rig, 2, 0, AT(20))};
    give_kernels(rig, AT(200), firsts, ARRAY_SIZE(firsts));
    assert_int_equal(nth(rig, EVENT_KERNEL, 2)->time_ns, AT(21));
    assert_int_equal(nth(rig, EVENT_KERNEL, 2)->work.launch, 2);
    assert_int_equal(nth(rig, EVENT_KERNEL, 3)->work.launch, 1);
}

static void name_node(struct rig *rig, uint64_t time_ns, const char *name, uint32_t local_bytes) {
    struct graph_node_entry node = {NODE(0), symbol_intern(name)->id, local_bytes};
    give_entry(rig, THREAD, time_ns, (struct entry){.type = ENTRY_GRAPH_NODE}, &node, sizeof node);
}

static void a_node_has_the_kernel_that_it_had_at_each_launch(void **state) {
    struct rig *rig = rig_create(true);
    name_node(rig, AT(1), "before", 16);
    launch(rig, CALL_GRAPH, 1, AT(2));
    name_node(rig, AT(3), "after", 32);
    launch(rig, CALL_GRAPH, 2, AT(4));
    give_entry(rig, THREAD, AT(5), (struct entry){.type = ENTRY_GRAPH_GONE, .small = GRAPH}, "", 0);
    sequencer_end_round(&rig->sequencer, AT(0), AT(6), AT(6));

    give_kernel(rig, AT(100), node_record(rig, 2, 0, AT(8)));
    give_kernel(rig, AT(100), node_record(rig, 1, 0, AT(7)));
    const struct launch_config *second = &nth(rig, EVENT_LAUNCH_CONFIG, 0)->config.config;
    const struct launch_config *first = &nth(rig, EVENT_LAUNCH_CONFIG, 1)->config.config;
    assert_string_equal(text_of(rig, first->symbol), "before");
    assert_int_equal(first->local_bytes_per_thread, 16);
    assert_string_equal(text_of(rig, second->symbol), "after");
    assert_int_equal(second->local_bytes_per_thread, 32);
}

static void only_kernels_from_before_the_first_pause_count_without_a_launch(void **state) {
    struct rig *rig = rig_create(true);
    give_window(rig, AT(10), false);
    give_window(rig, AT(20), true);

    give_copy(rig, 1, 1, AT(1));
    give_kernel(rig, AT(100), kernel_record(rig, 2, AT(2), AT(3)));
    give_kernel(rig, AT(100), kernel_record(rig, 3, AT(15), AT(16)));
    give_kernel(rig, AT(100), kernel_record(rig, 4, AT(25), AT(26)));
    assert_int_equal(count_of(rig, EVENT_COPY), 0);
    assert_int_equal(count_of(rig, EVENT_KERNEL), 1);
    assert_int_equal(last(rig, EVENT_KERNEL)->time_ns, AT(2));
}

static void work_that_runs_on_after_the_window_closes_is_kept(void **state) {
    struct rig *rig = rig_create(false);
    give_kernel(rig, AT(5), kernel_record(rig, 1, AT(1), AT(2)));
    assert_int_equal(rig->events.count, 0);

    give_window(rig, AT(10), true);
    launch(rig, CALL_KERNEL, 2, AT(11));
    give_window(rig, AT(12), false);
    give_kernel(rig, AT(100), kernel_record(rig, 2, AT(50), AT(60)));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.duration_ns, 10 * MILLISECOND_NS);
}

static void kernels_on_either_side_of_a_clock_step_keep_their_times(void **state) {
    const int64_t steps_ns[] = {3600 * SECOND_NS, -3600 * (int64_t)SECOND_NS};
    for (size_t i = 0; i < ARRAY_SIZE(steps_ns); i++) {
        struct rig *rig = rig_create(true);
        for (uint32_t id = 1; id <= 3; id++)
            launch(rig, CALL_KERNEL, id, AT(id));

        cupti_kernel_record records[] = {
            kernel_record(rig, 1, AT(10), AT(11)), kernel_record(rig, 2, AT(20), AT(21)), {0}};
        rig->offset_ns += (uint64_t)steps_ns[i];
        records[1].end += (uint64_t)steps_ns[i];
        records[2] = kernel_record(rig, 3, AT(30), AT(31));
        give_kernels(rig, AT(100), records, ARRAY_SIZE(records));

        assert_int_equal(nth(rig, EVENT_KERNEL, 0)->time_ns, AT(10));
        assert_int_equal(nth(rig, EVENT_KERNEL, 1)->work.duration_ns, 0);
        assert_int_equal(nth(rig, EVENT_KERNEL, 2)->time_ns, AT(30));
        assert_int_equal(count_of(rig, EVENT_WARNING), 1);
        assert_non_null(strstr(rig->warning, "3600.000 s"));
    }
}

static void a_voided_record_counts_as_untimed_at_its_launch(void **state) {
    struct rig *rig = rig_create(true);
    launch(rig, CALL_KERNEL, 1, AT(1));
    cupti_kernel_record record = kernel_record(rig, 1, AT(2), AT(3));
    record.end = 0;

    give_kernel(rig, AT(100), record);
    assert_int_equal(last(rig, EVENT_KERNEL)->time_ns, AT(1));
    assert_int_equal(last(rig, EVENT_KERNEL)->work.duration_ns, 0);
}

static void a_measured_launch_is_one_kernel_and_waits_for_its_counters(void **state) {
    struct rig *rig = rig_create(true);
    give_call(rig, (struct call_entry){.start_ns = AT(1),
                                       .kernel = symbol_intern("k"),
                                       .correlation = 1,
                                       .kind = CALL_KERNEL,
                                       .flags = CALL_MEASURED});

    cupti_kernel_record cuptis = kernel_record(rig, 1, AT(2), AT(3));
    cuptis.name = "WaitNs";
    give_kernel(rig, AT(100), cuptis);
    give_copy(rig, 1, 1, AT(4));
    give_kernel(rig, AT(100), kernel_record(rig, 1, AT(5), AT(6)));
    give_kernel(rig, AT(100), kernel_record(rig, 1, AT(7), AT(8)));
    assert_int_equal(count_of(rig, EVENT_COPY), 0);
    assert_int_equal(count_of(rig, EVENT_KERNEL), 1);
    assert_int_equal(last(rig, EVENT_KERNEL)->time_ns, AT(5));
    assert_int_equal(settle(rig, AT(60000))->watermark.launch, 1);

    struct values_entry values = {.correlation = 1};
    give_entry(rig, THREAD, AT(60001), (struct entry){.type = ENTRY_COUNTERS}, &values,
               sizeof values);
    assert_int_equal(last(rig, EVENT_COUNTERS)->values.launch, 1);
    assert_int_equal(settle(rig, AT(60002))->watermark.launch, 2);
}

static void an_untraced_launch_becomes_a_kernel_like_its_model(void **state) {
    struct rig *rig = rig_create(true);
    struct call_entry call = {.start_ns = AT(1), .watch_key = 77, .correlation = 1};
    call.tracing = LAUNCH_MODEL;
    give_call(rig, call);
    call.start_ns = AT(2);
    call.correlation = 2;
    call.tracing = LAUNCH_UNTRACED;
    give_call(rig, call);
    give_kernels(rig, AT(3), NULL, 0);
    assert_int_equal(count_of(rig, EVENT_KERNEL), 0);

    give_kernel(rig, AT(100), kernel_record(rig, 1, AT(4), AT(5)));
    const struct event_work *model = &nth(rig, EVENT_KERNEL, 0)->work;
    const struct event_work *untraced = &nth(rig, EVENT_KERNEL, 1)->work;
    assert_int_equal(untraced->launch, 2);
    assert_int_equal(untraced->duration_ns, 0);
    assert_int_equal(untraced->config, model->config);
    assert_int_equal(untraced->stream, model->stream);
    assert_true(join_is_idle(rig->join));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_later_record_does_not_move_the_watermark_past_an_earlier_launch),
        cmocka_unit_test(records_in_any_order_stay_behind_no_watermark_while_ids_wrap),
        cmocka_unit_test(an_id_that_comes_round_again_belongs_to_the_newer_launch),
        cmocka_unit_test(of_calls_that_share_an_id_the_kernels_gets_the_record),
        cmocka_unit_test(a_copy_is_also_found_by_its_runtime_calls_id),
        cmocka_unit_test(a_record_that_overtakes_its_call_waits_for_it),
        cmocka_unit_test(a_record_that_waited_has_the_configuration_of_one_that_did_not),
        cmocka_unit_test(in_the_last_round_no_record_waits),
        cmocka_unit_test(a_kernel_without_a_record_is_given_up_10_s_after_it_was_due),
        cmocka_unit_test(a_kernel_whose_buffer_is_withheld_is_awaited_for_as_long_as_it_runs),
        cmocka_unit_test(watermarks_begin_with_the_first_event_and_stop_once_past_the_last),
        cmocka_unit_test(the_watermark_stays_behind_samples_that_are_still_to_come),
        cmocka_unit_test(a_graph_takes_records_until_cupti_has_handed_all_over),
        cmocka_unit_test(a_conditions_body_belongs_to_the_launch_that_was_running),
        cmocka_unit_test(a_node_has_the_kernel_that_it_had_at_each_launch),
        cmocka_unit_test(only_kernels_from_before_the_first_pause_count_without_a_launch),
        cmocka_unit_test(work_that_runs_on_after_the_window_closes_is_kept),
        cmocka_unit_test(kernels_on_either_side_of_a_clock_step_keep_their_times),
        cmocka_unit_test(a_voided_record_counts_as_untimed_at_its_launch),
        cmocka_unit_test(a_measured_launch_is_one_kernel_and_waits_for_its_counters),
        cmocka_unit_test(an_untraced_launch_becomes_a_kernel_like_its_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
