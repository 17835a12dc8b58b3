import math
from itertools import pairwise

import pytest
import recording
from fake_machine import plain_only
from pytest import approx

CHIPS = """TU102 TU104 TU106 TU116 TU117 GA100 GA102 GA103 GA104 GA106 GA107 GH100 AD102 AD103
AD104 AD106 AD107 GB100 GB102 GB110 GB202 GB203 GB205 GB206 GB207"""
LOOP = """repeat {n} ; push step ; launch copy us=700 sm=7 dram=90 l2=80
launch math us=300 sm=99 l1=20 tensor=60 ; pop ; sync ; done"""


def sample(machine, script, env=None, **settings):
    return machine.profile(script, env, counters=None, **settings)


def bursts(run):
    """The start and the sample length of each."""
    samples = [e for e in recording.events(run.files(".gpuprof")[0]) if e["type"] == "sample"]
    pairs = zip([{"time": 0}, *samples], samples, strict=False)
    return [
        (b["time"], b["duration"]) for a, b in pairs if b["time"] - a["time"] > 1.5 * b["duration"]
    ]


def test_with_no_settings_every_range_and_kernel_gets_values(machine):
    report = sample(machine, "init ; " + LOOP.format(n=100)).report()
    step, copy = report.range("step"), report.kernel("copy")
    assert (step["sm_pct"], step["memory_pct"]) == (approx(34.6, abs=0.3), approx(69, abs=0.3))
    assert [copy[key] for key in ("sm_pct", "dram_pct", "l2_pct")] == approx([7, 90, 80], abs=0.3)
    assert copy["dram_gb_per_s"] == approx(2700, abs=10)
    assert report.kernel("math")["tensor_pct"] == approx(60, abs=0.3)
    counters = step["counters"]
    assert (counters["method"], counters["coverage"]) == ("sample", 1)
    assert (counters["flags"], counters["lower_bounds"]) == (["lower_bound"], ["sm_pct"])
    assert 0 < counters["measured"] < 1 and counters["samples"] > 30
    assert (step["disturbed_count"], step["gpu_time_ns"]) == (0, 100e6)


@pytest.mark.alone
@pytest.mark.parametrize("us", [6, 500, 300_000])
def test_a_programs_only_kernel_gets_its_value_however_short(machine, us):
    kernel = (
        sample(machine, f"init ; launch only us={us} sm=40 l2=10 ; sync").report().kernel("only")
    )
    assert (kernel["sm_pct"], kernel["l2_pct"]) == (approx(40, abs=0.1), approx(10, abs=0.1))
    assert ("partial" in kernel["counters"]["flags"]) == (us == 300_000)


@pytest.mark.alone
def test_a_new_kernel_late_in_a_run_starts_a_burst(machine):
    script = (
        f"init ; {LOOP.format(n=300)} ; sleep 300 ; push late ; "
        "launch once us=200 sm=55 ; pop ; sync"
    )
    waiting = sample(machine, script, sample_wait="150ms").report()
    assert waiting.range("late")["sm_pct"] == approx(55, abs=0.1)
    lasting = sample(machine, script.replace("us=200 ", "us=200000 ")).report()
    assert lasting.range("late")["sm_pct"] == approx(55, abs=0.1)


@pytest.mark.alone
def test_a_short_programs_kernels_all_get_values_though_none_waits(machine):
    phases = [f"launch k{n} us=500 sm={10 * n} times=30 ; sync" for n in range(1, 7)]
    report = sample(machine, "init ; " + " ; ".join(phases)).report()
    found = [report.kernel(f"k{n}")["sm_pct"] for n in range(1, 7)]
    assert found == approx([10, 20, 30, 40, 50, 60], abs=0.2)


def test_waiting_for_the_sampler_is_not_in_a_ranges_wall_time(machine):
    run = sample(machine, "init ; push first ; launch k us=100 sm=5 ; pop ; sync")
    events = list(recording.events(run.files(".gpuprof")[0]))
    last = {event["type"]: event for event in events}
    push, stall, pop = last["push"], last["stall"], last["pop"]
    assert (
        run.report().range("first")["wall_time_ns"]
        == pop["time"] - push["time"] - stall["duration"]
    )


def test_a_graphs_short_kernels_are_told_apart(machine):
    lengths_ns = [1100, 2300, 18700, 1700, 6100]
    kernels = " ; ".join(
        f"launch k{n} ns={ns} sm={20 * n} dram={80 - 20 * n} stream=1"
        for n, ns in enumerate(lengths_ns)
    )
    script = f"""init ; begin_capture stream=1 ; repeat 40 ; {kernels} ; done ; end_capture stream=1
    repeat 400 ; push r ; graph stream=1 ; pop ; sync ; done"""
    run = sample(machine, script, sample_interval="10us")
    for report in (run.live_report(), run.report()):
        for n in range(5):
            kernel = report.kernel(f"k{n}")
            assert [kernel["sm_pct"], kernel["dram_pct"]] == approx([20 * n, 80 - 20 * n], abs=1)
            assert 0 < kernel["counters"]["uncertainty"]["sm_pct"] < 10
    assert run.live_report()["kernels"] == run.report()["kernels"]


def test_kernels_that_cannot_be_told_apart_are_withheld_but_their_range_is_not(machine):
    kernels = " ; ".join(f"launch k{n} us=4 sm={20 + 10 * n} stream=1" for n in range(5))
    script = f"""init ; begin_capture stream=1 ; {kernels} ; end_capture stream=1
    push r ; graph stream=1 ; pop ; sync"""
    run = sample(machine, script, sample_interval="1ms")
    report = run.report()
    assert all(
        k["sm_pct"] is None and k["counters"]["flags"] == ["too_short"] for k in report["kernels"]
    )
    assert report.range("r")["sm_pct"] == approx(40, abs=1) and "too short" in run.stderr


def test_a_kernel_that_no_burst_met_says_so(machine):
    script = f"init ; {LOOP.format(n=300)} ; sleep 500 ; launch once us=2 sm=55 ; sync"
    for attempt in range(3):  # bursts come at random times, so one may happen to meet it
        run = sample(machine, script, run_id=attempt)
        flags = run.report().kernel("once")["counters"]["flags"]
        if "too_short" not in flags:
            break
    assert flags == ["missed"] and "--sample-wait" in run.stderr


def test_sm_throughput_that_the_mio_queue_decides_is_completed_in_a_longer_run(machine):
    loop = "init ; repeat {} ; launch k us=900 sm=60 l1=80 ; sync ; done"
    brief = sample(machine, loop.format(50), {"FAKE_MIO": 1}).report().kernel("k")
    assert brief["sm_pct"] < 35 and brief["counters"]["lower_bounds"] == ["sm_pct"]

    kernel = sample(machine, loop.format(3500), {"FAKE_MIO": 1}).report().kernel("k")
    assert [kernel["sm_pct"], kernel["memory_pct"]] == approx([60, 80], abs=0.3)
    assert kernel["counters"]["flags"] == []


def test_what_tracing_adds_to_very_many_small_blocks_is_taken_off(machine):
    script = "init ; launch k us=108 sm=19 grid=131072 times=20 ; sync"
    assert sample(machine, script).report().kernel("k")["sm_pct"] == approx(19, abs=0.1)


def test_what_a_launch_costs_in_l2_is_not_blamed_on_an_empty_kernel(machine):
    row = (
        sample(machine, "init ; push r ; launch empty ns=800 times=3000 ; pop ; sync")
        .report()
        .range("r")
    )
    assert row["memory_pct"] == approx(0, abs=0.5)


def test_kernels_that_overlapped_are_flagged_and_not_counted_twice(machine):
    script = """init ; push r ; repeat 4 ; launch a us=30000 sm=30 stream=1
        launch b us=30000 sm=30 stream=2
    done ; pop ; sync"""
    row = sample(machine, script).report().range("r")
    assert "overlapped" in row["counters"]["flags"] and 45 < row["sm_pct"] <= 60.01


def test_samples_are_discarded_while_another_process_uses_the_gpu(machine):
    report = sample(machine, "init ; launch k us=30000 sm=50 ; sync", {"FAKE_FOREIGN": 1}).report()
    assert report.kernel("k")["sm_pct"] is None and report.warns("another process")
    assert report.kernel("k")["counters"]["flags"] == ["other_process"]


def test_an_overflow_is_reported_and_recovered_from(machine):
    report = sample(machine, "init ; " + LOOP.format(n=400), {"FAKE_OVERFLOW": 1}).report()
    assert report.warns("overflowed") and report.kernel("copy")["dram_pct"] == approx(90, abs=0.3)


def test_bursts_refine_then_back_off_and_stop_while_the_gpu_is_idle(machine):
    pair = "launch copy us=96 dram=90 ; launch math us=3 sm=99"
    loop = f"repeat 2500 ; repeat 10 ; {pair} ; done ; sync ; done"
    run = sample(machine, f"init ; {loop} ; mark idle ; sleep 2500")
    idle_ns = next(
        e["time"]
        for e in recording.events(run.files(".gpuprof")[0], on_gpu=False)
        if e["type"] == "mark"
    )
    starts, lengths = zip(*bursts(run), strict=True)
    gaps = [after - before for before, after in pairwise(starts)]
    assert (lengths[0], lengths[-1]) == (100_000, 10_000)
    assert max(gaps) > 300e6 and len({gap // 1e6 for gap in gaps}) > 2
    assert sum(start > idle_ns for start in starts) <= 2


def test_only_the_gpus_that_run_kernels_are_sampled(machine):
    work = "launch k us=500 sm={0} grid={0} ; sync"
    script = f"init ; init device=1 ; {work.format(10)} ; init device=3 ; {work.format(30)}"
    report = sample(machine, script, {"FAKE_DEVICES": 4, "FAKE_LOG": "calls"}).report()
    assert {device for name, device in machine.calls() if name == "cuptiPmSamplingEnable"} == {1, 3}
    assert [report.kernel("k", device=n)["sm_pct"] for n in (1, 3)] == approx([10, 30], abs=0.1)


def test_a_chip_with_only_a_lower_bound_shows_it_as_one(machine):
    env = {"FAKE_CHIP": "GA100", "FAKE_COMPUTE_MAJOR": 8}
    run = sample(machine, "init ; launch k us=900 sm=80 dram=30 ; sync", env)
    kernel = run.report().kernel("k")
    assert kernel["sm_pct"] == approx(40, abs=0.1) and kernel["limit"] is None
    assert {"sm_pct", "memory_pct"} <= set(kernel["counters"]["lower_bounds"])
    assert "dram_pct" not in kernel["counters"]["lower_bounds"] and ">40.0" in run.stderr


def test_jobs_of_several_ranks_are_sampled_even_with_a_selection(machine):
    run = sample(machine, "init ; " + LOOP.format(n=5), {"RANK": 0, "WORLD_SIZE": 2}, ranges="step")
    assert run.report().range("step")["counters"]["method"] == "sample"


def test_metrics_that_fit_the_pass_are_sampled_and_others_explained(machine):
    metrics = "dram__bytes_read.sum,sm__mio_pq_read_cycles_active"
    report = sample(machine, "init ; " + LOOP.format(n=30), metrics=metrics).report()
    assert report.kernel("copy")["metrics"]["dram__bytes_read.sum"] == approx(1.89e9, rel=0.01)
    assert report.warns("sm__mio_pq_read_cycles_active", "replay")


def test_the_series_follows_utilisation_over_the_run(machine):
    script = "init ; launch a us=100000 sm=80 ; sync ; sleep 100 ; launch b us=100000 sm=20 ; sync"
    (device,) = sample(machine, script).report()["devices"]
    series = device["series"]
    assert len(series["busy_pct"]) == math.ceil(device["span_ns"] / series["interval_ns"])
    assert (series["sm_pct"][1], series["sm_pct"][-2]) == (80, 20)
    assert (series["busy_pct"][1], min(series["busy_pct"])) == (100, 0)


def test_clocks_and_throttling_are_recorded(machine):
    report = machine.profile(
        "init ; launch k us=9 ; sync ; sleep 500", {"FAKE_THROTTLE": 0x44}
    ).report()
    assert report["devices"][0]["sm_clock_mhz"]["max"] == 1755 and report.warns("heat", "1755 MHz")
    assert report["devices"][0]["throttle_reasons"] == ["power_cap", "hardware_thermal"]


@plain_only
@pytest.mark.parametrize("chip", CHIPS.split())
def test_every_chip_has_a_one_pass_set_by_the_real_host_api(machine, chip):
    real = {
        "LD_LIBRARY_PATH": None,
        "GPUPROF_CUPTI": machine.environment({}, {})["FAKE_HOST_CUPTI"],
    }
    sampled, throughput, *_ = machine.gpuprof("metrics", "--chip", chip, env=real).stdout.split(
        "\n\n"
    )[1:]
    assert sampled.startswith("sampled (1 pass)")
    assert all(f"  {key} " in sampled for key in ("sm_pct", "dram_pct", "l2_pct"))
    for line in sampled.partition("  note: ")[0].splitlines()[1:]:
        key, relation, name = line.split()
        if key in ("l2_pct", "l1_pct"):
            assert (relation == "=") == ("Triage" in name)
    assert "sm__throughput" in throughput and "gpu__compute_memory_throughput" in throughput
