"""The range profiler: replay, and what rotate shares with it."""

import pytest
from fake_machine import START, STOP, too_big_for_tsan
from scripts import loop


def replay(machine, script, env=None, **settings):
    return machine.profile(script, env, **{"counters": "auto"} | settings)


def test_a_selected_range_has_each_distinct_launch_replayed_once(machine):
    report = replay(machine, loop(10), ranges="step").report()
    step = report.range("step")
    assert (step["sm_pct"], step["memory_pct"], step["dram_pct"]) == (34.6, 69, 63)
    assert (step["counters"]["method"], step["counters"]["coverage"]) == ("replay", 1)
    assert step["counters"]["measured"] == 0.1
    assert [report.range(f"step/{name}")["limit"] for name in ("copy", "math")] == ["DRAM", "SM"]
    assert (step["count"], step["disturbed_count"], step["wall_time"]["count"]) == (10, 1, 9)
    assert (step["gpu_time_ns"], report.kernel("copy")["gpu_time"]["count"]) == (10e6, 9)
    assert report.kernel("copy")["dram_gb_per_s"] == 2700


def test_each_input_of_a_param_benchmark_gets_counters_and_warmup_none(machine):
    script = "init ; " + " ; ".join(
        f"""start {phase} domain=param_bench ; start 0:{n} domain=op slot=1 as=registered
        launch add us={10 * n} dram={20 * n} ; sync ; end slot=1 ; end"""
        for n in (1, 2)
        for phase in ("warmup", "measure")
    )
    run = replay(machine, script, {"FAKE_LOG": "calls"}, ranges="param_bench@measure")
    report = run.report()
    assert report.paths == ["0:1", "0:2", "measure"]
    row = report.range("0:2", "op")
    assert (row["count"], row["dram_pct"], row["gpu_time_ns"], row["limit"]) == (
        1,
        40,
        20e3,
        "latency",
    )
    assert (row["time_source"], row["wall_time_ns"], row["busy_pct"]) == (
        "gpu__time_duration",
        None,
        None,
    )
    assert machine.calls().count(("cuptiRangeProfilerStart", 0)) == 2
    assert run.report("--ranges", "").range("warmup", "param_bench")["sm_pct"] is None


def test_position_and_shape_make_a_launch_new(machine):
    script = """init ; repeat 3 ; push r ; launch k us=50 sm=20 ; launch k us=50 sm=80 ; pop ; done
    push r ; launch k us=50 sm=50 grid=1 ; pop ; sync"""
    report = replay(machine, script, ranges="r").report()
    assert report.kernel("k", grid=[132, 1, 1])["disturbed_count"] == 2
    assert report.kernel("k", grid=[1, 1, 1])["disturbed_count"] == 1
    assert report.range("r")["sm_pct"] == 50


def test_a_launch_whose_duration_changed_is_replayed_again(machine):
    phase = "repeat 30 ; push r ; launch k us={} sm={} ; pop ; sync ; sleep 10 ; done"
    report = replay(
        machine, f"init ; {phase.format(100, 10)} ; {phase.format(300, 90)}", ranges="r"
    ).report()
    row = report.range("r")
    assert (row["disturbed_count"], row["sm_pct"], row["counters"]["coverage"]) == (2, 70, 1)


def test_a_measurement_does_not_stand_for_a_launch_of_another_duration(machine):
    script = (
        "init ; push r ; launch k us=100 sm=10 ; pop ; push r ; launch k us=300 sm=90 ; pop ; sync"
    )
    run = replay(machine, script, ranges="r")
    row = run.report().range("r")
    assert (row["sm_pct"], row["counters"]["coverage"]) == (
        10,
        0.25,
    ) and "replayed 25%" in run.stderr


def test_a_run_that_is_killed_after_replay_keeps_its_counters_and_later_times(machine):
    run = replay(machine, f"{loop(5)} ; sleep 1000 ; signal 9", ranges="step", status=-9)
    step = run.report().range("step")
    assert (step["sm_pct"], step["gpu_time_ns"], step["untimed_count"]) == (34.6, 5e6, 0)


def test_replay_on_one_gpu_does_not_void_a_kernel_that_runs_on_another(machine):
    script = "init ; launch long us=900000 ; init device=1 ; push r ; launch k us=9 ; pop ; sync"
    run = replay(machine, script, {"FAKE_DEVICES": 2}, ranges="r")
    assert run.report("--ranges=").kernel("long")["gpu_time_ns"] == 900e6


def test_kernels_and_warmup_choose_what_is_replayed(machine):
    report = replay(machine, loop(5), kernels="^ma", warmup=2).report()
    assert [kernel["short_name"] for kernel in report["kernels"]] == ["math"]
    assert (report.range("step")["count"], report.kernel("math")["disturbed_count"]) == (3, 1)


def test_counts_are_per_launch_for_kernels_and_per_instance_for_ranges(machine):
    run = replay(
        machine, loop(4), ranges="step", metrics="dram_read_bytes, sm__inst_executed, Occupancy"
    )
    report = run.report()
    assert report.kernel("copy")["metrics"]["dram__bytes_read.sum"] == pytest.approx(1.89e9)
    assert report.range("step")["metrics"]["sm__inst_executed.sum"] == pytest.approx(42 * 1000)
    assert (
        report.range("step")["metrics"]["sm__warps_active.avg.pct_of_peak_sustained_active"] == 42
    )
    assert "dram__bytes_read.sum" in run.stderr
    assert "dram__bytes_read.sum" in run.files(".csv")[0].read_text().splitlines()[0]


def test_a_misspelt_metric_gets_the_nearest_name_and_the_rest_arrive(machine):
    report = replay(
        machine, loop(2), ranges="step", metrics="dram__byte_read.sum,dram__bytes.summ"
    ).report()
    assert report.warns("GPUPROF_METRICS", "'dram__bytes_read'") and report.warns(
        "'dram__bytes.sum'"
    )
    assert report.range("step")["sm_pct"] == 34.6


def test_past_the_budget_auto_samples_and_shows_progress_before(machine):
    script = "init ; push r ; launch k us=3000 sm=50 growing=1 times=9 ; pop ; sync"
    run = replay(machine, script, {"FAKE_REPLAY_MS": 500}, ranges="r", replay_budget="2.9s")
    methods = [kernel["counters"]["method"] for kernel in run.report()["kernels"]]
    assert 1 <= methods.count("replay") <= 6 and "sample" in methods
    assert "replaying kernels" in run.stderr and run.stderr.count("spent its budget") == 1


def test_communication_kernels_are_never_replayed_and_stay_out_of_the_mean(machine):
    script = """init ; push r ; launch ncclDevKernel_AllReduce us=400000 sm=2 stream=1
        launch early us=100 sm=30
    sync ; launch late us=100 sm=80 ; pop ; sync"""
    report = replay(machine, script, ranges="r", counters="replay").report()
    assert report.warns("communication kernel was in flight")
    assert report.kernel("early")["sm_pct"] is None and report.kernel("late")["sm_pct"] == 80
    assert (report.range("r")["communication_time_ns"], report.range("r")["sm_pct"]) == (400e6, 80)


@pytest.mark.parametrize("counters", ["replay", "rotate"])
def test_nothing_is_measured_during_stream_capture(machine, counters):
    script = """init ; begin_capture stream=1 ; repeat 3 ; push r ; launch k us=5 stream=1
        launch eager us=5
    pop ; done ; end_capture stream=1 ; sync"""
    report = replay(machine, script, ranges="r", counters=counters).report()
    assert report.range("r")["sm_pct"] is None and report.warns("being captured")


def beside_a_long_copy(work):
    return f"""init ; thread other ; launch long us=7000000 ; touch began ; download 8 ; say copied
    done ; await began ; sleep 500 ; {work} ; say worked ; join"""


@pytest.mark.parametrize("counters", ["replay", "rotate"])
def test_stream_capture_does_not_wait_for_another_threads_copy(machine, counters):
    capture = "begin_capture stream=1 ; launch k us=5 stream=1 ; end_capture stream=1"
    run = replay(machine, beside_a_long_copy(capture), ranges="r", counters=counters)
    assert run.stdout.split() == ["worked", "copied"]


@pytest.mark.parametrize("counters", ["replay", "rotate"])
def test_only_one_launch_waits_for_another_threads_copy(machine, counters):
    launches = "repeat 20 ; push r ; launch k us=5 sm=40 stream=1 ; pop ; done"
    script = f"{beside_a_long_copy(launches)} ; {launches} ; sync"
    run = replay(machine, script, ranges="r", counters=counters)
    assert run.stdout.split() == ["worked", "copied"]
    assert run.report().warns("stayed inside a copy")
    assert run.report().kernel("k")["count"] == 40 and run.report().kernel("k")["sm_pct"] == 40


def test_other_threads_launches_are_held_during_a_replay(machine):
    script = """init ; thread other ; repeat 300 ; push x ; launch noise us=1 stream=1 ; pop
        sleep 1 ; done
    done ; push r ; launch k us=100 sm=66 growing=1 times=8 ; pop ; join ; sync"""
    run = replay(machine, script, {"FAKE_REPLAY_MS": 20}, ranges="r")
    assert run.report().range("r")["sm_pct"] == 66 and not run.report()["warnings"]
    assert run.report("--ranges", "x").kernel("noise")["gpu_time"]["count"] == 300


def test_launches_are_held_even_if_the_window_closes_during_a_replay(machine):
    script = f"""init ; {START} ; push r ; launch first us=100 sm=66
    thread other ; sleep 200 ; {STOP} ; launch noise us=1 stream=1 ; done
    launch second us=100 sm=66 ; pop ; join ; sync"""
    run = replay(machine, script, {"FAKE_REPLAY_MS": 600}, ranges="r", capture="cudaProfilerApi")
    assert {kernel["sm_pct"] for kernel in run.report()["kernels"]} == {66}
    assert not run.report().warns("discarded")


def test_replay_goes_on_after_a_device_reset_and_on_every_gpu(machine):
    work = "push r{0} ; launch k us=50 sm={0} ; pop ; sync"
    script = (
        f"init ; {work.format(10)} ; reset ; init ; {work.format(20)} ; "
        f"init device=1 ; {work.format(30)}"
    )
    report = replay(machine, script, {"FAKE_DEVICES": 2}, counters="replay").report()
    assert [report.range(f"r{n}")["sm_pct"] for n in (10, 20, 30)] == [10, 20, 30]


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("cuptiProfilerInitialize:35", "NVreg_RestrictProfilingToAdminUsers"),
        ("cupti{}SetConfig:26", "dcgmi profile --pause"),
    ],
)
@pytest.mark.parametrize("counters", ["auto", "sample", "rotate"])
def test_without_counters_timing_arrives_with_one_remedy(machine, failure, remedy, counters):
    api = "PmSampling" if counters == "sample" else "RangeProfiler"
    run = replay(
        machine, loop(4), {"FAKE_FAIL": failure.format(api)}, ranges="step", counters=counters
    )
    row = run.report().range("step")
    assert run.stderr.count(remedy) == 1 and row["gpu_time_ns"] == 4e6
    assert row["sm_pct"] is None or counters == "auto"


def test_a_stalled_replay_is_explained(machine):
    script = "init ; push r ; launch spin us=11000000 ; pop"
    assert "GPUPROF_COUNTERS=sample" in replay(machine, script, ranges="r").stderr


@pytest.mark.parametrize("counters", ["auto", "rotate"])
def test_a_range_of_graph_launches_is_sampled(machine, counters):
    script = """init ; begin_capture stream=1 ; launch k us=500 sm=60 stream=1 times=2
        end_capture stream=1
    repeat 20 ; push r ; graph stream=1 ; pop ; sync ; done"""
    report = replay(machine, script, ranges="r", counters=counters).report()
    assert report.range("r")["sm_pct"] == pytest.approx(60, abs=0.1)
    assert report.range("r")["counters"]["method"] == "sample"
    assert bool(report.warns("graph launches")) == (counters == "rotate")


def test_the_arbiter_passes_the_counters_back_and_forth(machine):
    graph = "push g ; graph stream=1 ; pop ; sync"
    script = f"""init ; begin_capture stream=1 ; launch k us=2000 sm=60 stream=1
        end_capture stream=1
    {graph} ; push e ; launch eager us=50 sm=30 ; pop ; {graph} ; sleep 50"""
    report = replay(machine, script, ranges="g;e").report()
    assert [report.range(name)["counters"]["method"] for name in "ge"] == ["sample", "replay"]


@pytest.mark.parametrize("counters", ["sample", "replay", "rotate"])
@too_big_for_tsan
def test_a_failure_of_any_cupti_call_leaves_the_program_unharmed_and_no_value_wrong(
    machine, counters
):
    script = f"{loop(11)} ; say finished"
    machine.profile(script, {"FAKE_LOG": "calls"}, counters=counters, run_id="count")

    def has_figure_or_warning(function, **settings):
        env = {"FAKE_FAIL": f"{function}:999:1"}
        run = machine.profile(script, env, counters=counters, **settings)
        report = run.report()
        assert run.stdout == "finished\n" and report.range("step")["count"] == 11
        for kernel in report["kernels"]:
            expected = {"copy": 7, "math": 99}[kernel["short_name"]]
            assert kernel["sm_pct"] in (None, pytest.approx(expected, abs=1)), function
        return report["total"]["sm_pct"] is not None or bool(report["warnings"])

    for function in sorted({name for name, _ in machine.calls()}):
        if not has_figure_or_warning(function, run_id=function):
            # On a busy host the bursts can all miss the kernels, unless those wait for them.
            assert counters == "sample", function
            assert has_figure_or_warning(function, run_id=f"{function}-waits", sample_wait="20s")
