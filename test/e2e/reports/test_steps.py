"""Where the time goes: steps, GPUs, operators, memory and findings. Traces give exact times."""

import json
import re

import pytest
import recording
import traces
from fake_machine import STOP, word
from harness import Report
from traces import call, kernel, launch, operator, span

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


@pytest.fixture
def analyse(machine):
    """Reports on a trace of these events."""

    def run(events, *flags, **members):
        path = traces.write(machine.directory / "a.pt.trace.json", events, **members)
        return Report(json.loads(machine.gpuprof("report", path, "-f", "json", *flags).stdout))

    return run


def step(number, start, duration):
    return span("user_annotation", f"ProfilerStep#{number}", start, duration)


def shaped(name, start, duration, correlation, **args):
    first, second = launch(name, start, duration, correlation)
    return [first, second | {"args": second["args"] | args}]


def us(times_ns):
    return {key: ns / 1000 for key, ns in times_ns.items() if ns}


def step_totals(report):
    return {row["number"]: row["time_ns"]["total"] / 1000 for row in report["overview"]["steps"]}


def by_name(rows):
    return {row["name"]: row for row in rows}


def findings(report):
    return {finding["kind"]: finding["evidence"] for finding in report["findings"]}


def test_each_instant_of_a_step_goes_to_the_first_class_that_is_active(analyse):
    events = [step(1, 0, 1000), operator("aten::op", 100, 700), operator(LOADER, 100, 600, tid=2)]
    events += [call("cudaGraphLaunch", 100, 1, duration=500), kernel("k", 100, 100, 1)]
    events += [traces.work("gpu_memcpy", "Memcpy DtoD", 100, 210, 1, {"bytes": 1})]
    events += [traces.work("gpu_memset", "Memset (Device)", 100, 330, 1, {"bytes": 1})]
    events += [kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 150, 410, 1)]
    events[-1]["args"]["stream"] = 8
    overview = analyse(events)["overview"]
    assert list(us(overview["mean_step_ns"]).values()) == [
        100,
        110,
        120,
        130,
        40,
        100,
        100,
        300,
        1e3,
    ]
    assert list(us(overview["mean_overlap_ns"]).values()) == [100, 410, 50, 540]
    assert overview["communication_libraries"] == ["nccl"]


def test_a_step_lasts_until_its_work_ends_and_the_next_starts_no_sooner(analyse):
    events = [kernel("earlier", 0, 30, 9), step(1, 10, 100), step(2, 110, 100), step(3, 900, 100)]
    events += [*launch("k", 50, 245, 1), call("cudaLaunchKernel", 120, 2), kernel("k", 300, 50, 2)]
    report = analyse(events + launch("k", 910, 10, 3))
    assert step_totals(report) == {1: 300 - 30, 2: 50, 3: 100}
    (device,) = report["overview"]["devices"]
    assert (device["window_ns"], device["utilization"]) == (970e3, round(305 / 970, 6))
    assert report.range("ProfilerStep#N")["count"] == 3


def test_a_tail_that_the_profiler_cut_short_is_left_out(analyse):
    events = [step(number, 100 * number, 100) for number in range(5)]
    for correlation, start in enumerate([110, 120, 210, 220, 310], 1):
        events += launch("k", start, 5, correlation)
    report = analyse(events)
    assert list(step_totals(report)) == [0, 1, 2]
    assert report["overview"]["steps_left_out"] == {"warmup": 0, "disturbed": 0, "trailing": 2}
    assert report["overview"]["devices"][0]["window_ns"] == 300e3


def test_without_steps_the_whole_run_is_one_and_without_kernels_the_host_computes(analyse):
    overview = analyse([operator("aten::mm", 100, 50), *launch("k", 110, 85, 1)])["overview"]
    assert (overview["step_name"], overview["step_count"]) == (None, 1)
    assert us(overview["mean_step_ns"]) == {"kernel": 85, "runtime": 2, "cpu": 13, "total": 100}
    events = [operator("aten::mm", 0, 50), operator("gloo:all_reduce", 40, 60, tid=2)]
    overlap = us(analyse(events)["overview"]["mean_overlap_ns"])
    assert overlap == {"computation": 50, "communication": 60, "overlap": 10}


@pytest.mark.parametrize(
    ("setting", "names", "row", "numbers"),
    [
        ("step", ["step"] * 3, "step", [0, 1, 2]),
        ("iter", ["iter 7", "iter 8"], "iter N", [7, 8]),
        ("batch", ["batch_9/20", "batch_10/20"], "batch_N/N", [9, 10]),
        ("epoch N step N", ["epoch 1 step 4", "epoch 1 step 5"], "epoch N step N", [4, 5]),
        (r"regex:^t\d", ["t1 train", "t2 train"], "tN train", [1, 2]),
        ("stage2", ["stage2", "stage21", "stage2"], "stage2", [0, 1]),
        ("", ["ProfilerStep#3, op_id = 9, sizes = []"], "ProfilerStep#N", [3]),
    ],
)
def test_any_range_can_be_the_step_and_numbered_ones_share_a_row(
    machine, setting, names, row, numbers
):
    steps = " ; ".join(f"push {word(name)} ; launch k us=10 ; sync ; pop" for name in names)
    run = machine.profile(f"init ; {steps}", step=setting)
    report = run.report()
    assert report == run.live_report()
    assert (report["overview"]["step_name"], list(step_totals(report))) == (row, numbers)
    assert report.range(row)["count"] == len(numbers)
    assert f"steps: {len(numbers)} of {row}" in run.stderr


def test_the_step_can_be_named_afterwards_and_a_wrong_name_is_reported(machine):
    run = machine.profile(
        "repeat 4 ; start batch domain=app ; push batch ; pop ; end domain=app ; done"
    )
    assert run.report()["overview"]["step_name"] is None and "steps:" not in run.stderr
    assert run.report("--step", "app@batch")["overview"]["step_count"] == 4
    assert run.report("--step", "bacth").warns("no range is the step 'bacth'", "'batch'")
    assert "--step" in run.text("--step", "regex:(", status=2).stderr


def test_filters_see_a_step_by_either_name_and_warmup_counts_them_as_one(analyse):
    events = traces.training(4)
    assert analyse(events, "--ranges", "ProfilerStep#2").range("ProfilerStep#N")["count"] == 1
    assert analyse(events, "--ranges", "ProfilerStep#N").range("ProfilerStep#N")["count"] == 4
    assert analyse(events, "--ranges", "aten::mm")["overview"] == analyse(events)["overview"]
    report = analyse(events, "--warmup", 3)
    assert report.range("ProfilerStep#N")["count"] == 1 and list(step_totals(report)) == [4]


def test_steps_that_replay_disturbed_or_that_never_ended_are_left_out(machine):
    script = "init ; repeat 4 ; push step ; launch k us=50 ; sync ; pop ; done ; push step"
    run = machine.profile(script, counters="replay", step="step")
    overview = run.report()["overview"]
    assert (overview["step_count"], overview["steps_left_out"]["disturbed"]) == (3, 2)
    assert overview["mean_step_ns"]["kernel"] == 50e3
    whole = run.report("--step=")["overview"]
    assert whole["mean_step_ns"]["total"] is None and whole["devices"][0]["utilization"] is None


def test_a_long_run_keeps_every_step_in_a_table_of_bounded_size(machine):
    script = "repeat 120000 ; push ProfilerStep# numbered=1 ; pop ; done ; push late ; pop"
    report = machine.profile(script, trace="summary").report()
    rows = report["overview"]["steps"]
    assert report.paths == ["ProfilerStep#N", "late"] and not report["warnings"]
    assert report["overview"]["step_count"] == sum(row["count"] for row in rows) == 120000
    assert 512 < len(rows) <= 1024 and rows[1]["count"] == 128


def test_sm_efficiency_adds_up_concurrent_kernels_and_occupancy_ignores_idle_time(analyse):
    def filling(blocks_per_sm, occupancy_pct):
        return {"blocks per SM": blocks_per_sm, "est. achieved occupancy %": occupancy_pct}

    events = [step(1, 0, 1000), *shaped("a", 95, 400, 1, **filling(0.25, 10))]
    events += shaped("b", 395, 200, 2, stream=8, **filling(2.5, 70))
    (device,) = analyse(events)["overview"]["devices"]
    assert (device["utilization"], device["sm_efficiency"]) == (0.5, 0.275)
    assert (device["occupancy_pct"], device["blocks_per_sm"]) == (30, 1)


def test_occupancy_is_right_above_48_kb_of_shared_memory(analyse, machine):
    wrong = {"shared memory": 100000, "est. achieved occupancy %": 0, "blocks per SM": 8}
    traced = analyse(shaped("k", 0, 10, 1, grid=[1056, 1, 1], **wrong))
    recorded = machine.profile("init ; launch k us=10 grid=1056 shared=100000 ; sync").report()
    for report in (traced, recorded):
        assert report["overview"]["devices"][0]["occupancy_pct"] == 100 * 2 * 256 / 2048
        assert (report.kernel("k")["occupancy_pct"], report.kernel("k")["blocks_per_sm"]) == (25, 8)


def test_the_longest_idle_gaps_say_what_the_host_was_in(analyse):
    events = [step(1, 0, 9000), operator(LOADER, 10, 3000), operator("aten::cat", 20, 2900)]
    events += [operator("aten::item", 3200, 2000), call("cudaMalloc", 3300, 0, duration=1800)]
    for correlation, start in enumerate([3095, 5295, 5445, 6495], 1):
        events += launch("k", start, 100, correlation)
    gaps = analyse(events)["overview"]["devices"][0]["idle_gaps"]
    assert [(g["start_ns"] / 1e3, g["duration_ns"] / 1e3, g["range"], g["call"]) for g in gaps] == [
        (0, 3100, LOADER, None),
        (3200, 2100, "aten::item", "cudaMalloc"),
        (5550, 950, "ProfilerStep#N", None),
    ]


@pytest.mark.parametrize(
    ("idle", "name", "settings"),
    [
        ("host_function 700 ; sync", "cuCtxSynchronize", {}),
        ("load 700", "cuModuleLoadData", {"trace": "api"}),
    ],
)
def test_a_call_that_outlasts_rounds_of_the_worker_is_all_runtime(machine, idle, name, settings):
    step = f"push step ; launch k us=100 ; sync ; {idle} ; launch k us=100 ; sync ; pop"
    run = machine.profile(f"init ; {step} ; {step}", step="step", **settings)
    events = list(recording.events(run.files(".gpuprof")[0]))
    assert name in {event["name"] for event in events if event["type"] == "call_so_far"}

    calls = [event for event in events if event["type"] == "call" and event["name"] == name]
    long_ns = [call["duration"] for call in calls if call["duration"] > 3e8]
    for report in run.report(), run.live_report():
        steps = report["overview"]["steps"]
        for row, call_ns in zip(steps, long_ns, strict=True):
            assert row["time_ns"]["runtime"] >= call_ns
        assert [row["count"] for row in report["calls"] if row["name"] == name] == [len(calls)]


@pytest.mark.parametrize("step", ["step", None])
@pytest.mark.parametrize(
    ("cause", "counters", "env"),
    [
        ("init device=1", None, {"FAKE_ENABLE_MS": 500, "FAKE_DEVICES": 2}),
        (STOP, "off", {"FAKE_FLUSH_MS": 500}),
    ],
    ids=["set-up", "saving"],
)
def test_a_stall_that_outlasts_rounds_of_the_worker_is_in_no_step(
    machine, cause, counters, env, step
):
    work = "launch k us=100 ; sync"
    script = f"init ; push step ; {work} ; {cause} ; {work} ; pop"
    run = machine.profile(script, env, counters=counters, step=step)
    for report in run.report(), run.live_report():
        overview = report["overview"]
        assert overview["stalled_ns"] > 4.9e8
        wall_ns = report.range("step")["wall_time_ns"]
        assert overview["mean_step_ns"]["total"] == pytest.approx(wall_ns, abs=2e6)


@pytest.mark.parametrize("step", ["step", None])
def test_the_host_does_not_compute_before_a_late_first_kernel(machine, step):
    prepare = "push step ; push prepare ; sleep 150 ; pop ; pop"
    script = f"init ; repeat 3 ; {prepare} ; done ; push step ; launch k us=100 ; sync ; pop"
    run = machine.profile(script, step=step)
    for report in run.report(), run.live_report():
        overview = report["overview"]
        assert overview["mean_overlap_ns"]["computation"] == overview["mean_step_ns"]["kernel"] > 0
        assert sum(row["overlap_ns"]["computation"] for row in overview["steps"]) == 100_000


def test_a_gap_is_put_down_to_another_threads_wait_before_that_returns(machine):
    waiter = "thread waiter ; init ; host_function 1500 stream=1 ; sync stream=1 ; done"
    work = "launch k us=100 stream=2 ; sync stream=2"
    run = machine.profile(f"init ; {waiter} ; sleep 300 ; {work} ; sleep 300 ; {work} ; join")
    gaps = run.report()["overview"]["devices"][0]["idle_gaps"]
    assert gaps[0]["call"] == "cuStreamSynchronize" and gaps[0]["duration_ns"] > 2e8


def test_the_line_on_the_gpu_names_the_time_that_it_covers(machine):
    step = "push step ; launch k us=100 ; sync ; pop"
    run = machine.profile(f"init ; repeat 5 ; {step} ; done", step="step")
    assert re.search(r"GPU 0: utilisation [\d.]+% of [\d.]+ [mu]?s in steps", run.text().stdout)


def test_tensor_cores_are_measured_where_counters_tell_and_else_guessed(machine):
    uses = {
        "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_TNT": True,
        "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32": True,
        "sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_tilesize32x32x8_stage3_warpsize1x2x1_ffma_a": False,
        "triton_matmul": False,
    }
    script = " ; ".join(
        f"launch {name} us=100 tensor={60 * ('f32_nn' not in name)}" for name in uses
    )
    run = machine.profile(f"init ; {script} ; sync")
    assert {k["name"]: k["tensor_cores"] for k in run.report()["kernels"]} == uses
    (device,) = run.report()["overview"]["devices"]
    assert (device["tensor_core_share"], device["tensor_core_source"]) == (0.5, "names")
    assert "Tensor Cores 50% (a guess from names)" in " ".join(run.text().stdout.split())
    script = (
        "init ; repeat 20 ; launch triton_matmul us=900 tensor=60 ; launch add us=300 ; sync ; done"
    )
    (device,) = machine.profile(script, counters="sample").report()["overview"]["devices"]
    assert (device["tensor_core_share"], device["tensor_core_source"]) == (0.75, "counters")


def test_operators_have_self_and_total_time_by_name_shape_and_stack(analyse):
    def linear(start, correlation, rows, line):
        details = {
            "Input Dims": [[rows, 8]],
            "Call stack": f"net.py({line}): forward;main.py(1): f",
        }
        events = [operator("aten::linear", start, 50, details)]
        events += [operator("aten::mm", start + 10, 20, details)]
        return events + launch("h884gemm", start + 12, rows, correlation)

    events = linear(0, 1, 16, 5) + linear(100, 2, 16, 6) + linear(200, 3, 64, 6)
    events += [step(1, 0, 400), operator("Optimizer.step#SGD.step", 300, 50)]
    operators = analyse(events + launch("update", 310, 7, 4))["operators"]
    keys = ["host_time_ns", "self_host_time_ns", "device_time_ns", "self_device_time_ns"]
    assert [[row["name"], *(row[key] / 1e3 for key in keys)] for row in operators["by_name"]] == [
        ["aten::mm", 60, 54, 96, 96],
        ["aten::linear", 150, 90, 96, 0],
    ]
    assert all(row["tensor_core_time_ns"] == 96e3 for row in operators["by_name"])
    rows = [(r["input_shapes"], r["count"], r["device_time_ns"]) for r in operators["by_shape"]]
    assert rows[:2] == [("[[64, 8]]", 1, 64e3), ("[[16, 8]]", 2, 32e3)]
    assert len(operators["by_stack"]) == 6
    assert operators["by_stack"][0]["stack"] == ["net.py(6): forward", "main.py(1): f"]
    assert [(row["operator"], row["count"], row["max_ns"]) for row in operators["kernels"]] == [
        ("aten::mm", 3, 64e3),
        ("Optimizer.step#SGD.step", 1, 7e3),
    ]


def test_emit_nvtx_names_fold_into_operators(machine):
    def product(seq, sizes, time_us):
        name = word(f"aten::mm, seq = {seq}, op_id = {seq}, sizes = {sizes}")
        return f"push {name} ; launch gemm us={time_us} ; pop"

    calls = [product(1, [[2, 3]], 10), product(2, [[2, 3]], 10), product(3, [[4, 3]], 50)]
    run = machine.profile(f"init ; {' ; '.join(calls)} ; sync")
    operators = run.report()["operators"]
    (row,) = operators["by_name"]
    assert (row["name"], row["count"], row["self_device_time_ns"]) == ("aten::mm", 3, 70e3)
    assert 0 < row["self_host_time_ns"] < row["host_time_ns"]
    shapes = [(row["input_shapes"], row["count"]) for row in operators["by_shape"]]
    assert shapes == [("[[4, 3]]", 1), ("[[2, 3]]", 2)]
    assert "aten::mm  4x3" in run.text("--show", "shapes").stdout
    assert run.report("--ranges", "aten::mm")["total"]["kernel_count"] == 3


def test_memory_has_its_peak_and_timeline_and_is_told_by_range_and_operator(analyse):
    events = [step(1, 0, 900), operator("aten::conv", 100, 100), operator("aten::empty", 110, 10)]
    changes = [(115, 3000, 4000), (150, 500, 4500), (190, -3000, 1500), (800, -500, 1000)]
    memory = analyse(events + [traces.allocation(*change) for change in changes])["memory"]
    (pool,) = memory["pools"]
    assert (pool["peak_bytes"], pool["peak_at_ns"]) == (4500, 150e3)
    assert (pool["peak_range"], pool["source"]) == ("ProfilerStep#N/aten::conv", "allocator")
    assert list(dict.fromkeys(pool["series"]["bytes"])) == [4000, 4500, 1500]
    keys = ["allocated_bytes", "self_allocated_bytes", "net_bytes", "self_net_bytes", "peak_bytes"]
    conv = by_name(memory["operators"])["aten::conv"]
    assert [conv[key] for key in keys] == [3500, 500, 500, -2500, 4500]
    assert by_name(memory["ranges"])["ProfilerStep#N"]["net_bytes"] == 0


def test_a_recording_has_the_drivers_memory(machine):
    run = machine.profile("init ; push load ; allocate 3000 ; pop")
    memory = run.report()["memory"]
    assert [(p["source"], p["peak_bytes"], p["peak_range"]) for p in memory["pools"]] == [
        ("driver", 3000, "load")
    ]
    assert by_name(memory["ranges"])["load"]["allocated_bytes"] == 3000


def busy_step(*events, name="h884gemm", **args):
    """A step of 10 ms, of which the last 6.5 are one kernel."""
    return [step(1, 0, 10000), *shaped(name, 3495, 6500, 1000, **args), *events]


PAGEABLE = "Memcpy HtoD (Pageable -> Device)"
FINDINGS = {
    "launch_bound": (
        busy_step(*(e for i in range(1, 70) for e in launch("tiny", 50 * i - 5, 10, i))),
        {"idle_share": 0.281, "gap_count": 70},
    ),
    "host_bound": (
        [step(1, 0, 10000), operator("prepare", 1, 8000), *launch("h884gemm", 8995, 1000, 1)],
        {"share": 0.9, "longest_gap_ns": 9e6},
    ),
    "input_bound": (busy_step(operator(LOADER, 0, 3000)), {"share": 0.3, "dataloader_ns": 3e6}),
    "pageable_copies": (
        busy_step(
            call("cudaMemcpy", 9, 1),
            traces.work("gpu_memcpy", PAGEABLE, 10, 2000, 1, {"bytes": 8e6}),
        ),
        {"share": 0.2, "gb_per_s": 4},
    ),
    "few_blocks": (
        busy_step(grid=[33, 1, 1], **{"blocks per SM": 0.25}),
        {"empty_share": 0.75, "blocks": 33, "sm_count": 132},
    ),
    "communication": (
        busy_step(*shaped("ncclKernel_Sum", 1495, 4000, 1, stream=8)),
        {"share": 0.2},
    ),
    "data_parallel": (
        busy_step(operator("DataParallel.forward", 5, 9), *shaped("k", 6, 1, 1, device=1)),
        {"gpu_count": 2},
    ),
    "no_tensor_cores": (busy_step(operator("aten::mm", 3490, 20), name="sgemm"), {}),
    "memory_full": (busy_step(traces.allocation(5, 1, 80 * 10**9)), {"peak_bytes": 80e9}),
}


@pytest.mark.parametrize("kind", FINDINGS)
def test_a_finding_comes_with_its_evidence_and_only_when_there_is_cause(analyse, kind):
    events, evidence = FINDINGS[kind]
    found = findings(analyse(events))
    assert list(found) == [kind] and found[kind].items() >= evidence.items()


def test_a_healthy_step_has_no_findings(analyse):
    assert analyse(busy_step())["findings"] == []


def test_show_chooses_tables_and_says_why_one_is_empty(machine):
    events = [*traces.training(), operator("<b>|x", 1500, 9)]
    path = traces.write(machine.directory / "a.pt.trace.json", events)

    def show(*flags, status=0):
        done = machine.gpuprof("report", path, "--show", *flags, status=status, env={"COLUMNS": 80})
        return done.stdout + done.stderr

    text = show("all")
    titles = ["steps: 3", "idle for", "self device", "input shapes", "GB/s", "peak in"]
    assert all(title in text for title in titles) and max(map(len, text.splitlines())) <= 80
    assert "self device" not in show("Steps, gpus") and "with_stack=True" in show("stacks")
    assert r"| \<b\>\|x |" in show("operators", "-f", "markdown")
    assert "'step' is not one of findings, steps," in show("step", status=2)
    assert "JSON holds every table" in show("steps", "-f", "csv", status=2)
