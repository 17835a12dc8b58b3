"""Programs whose right results are known, under default settings."""

import statistics

import pytest
from conftest import needs_range_profiler
from harness import BUILD, clean_environment, execute
from pytest import approx

pytestmark = pytest.mark.quick

EDGES = BUILD / "test/gpu/edges"
UNTUNED = BUILD / "test/gpu/untuned"
GIB = 1 << 30


def natively(directory, *command):
    return execute(command, directory, clean_environment()).stdout


def numbers(text):
    return [float(word) for word in text.split() if word[0].isdigit()]


def medians(texts):
    return [statistics.median(column) for column in zip(*map(numbers, texts), strict=True)]


@pytest.mark.parametrize(("case", "count"), [("window", 4400), ("windows", 88000)])
def test_a_window_over_a_graph_has_its_true_times(profile, case, count):
    report = profile(EDGES, case, capture="cudaProfilerApi").report()
    kernel = report.kernel("work")
    print(case, kernel["gpu_time"], report["warnings"])
    assert (kernel["count"], kernel["untimed_count"]) == (count, 0)
    assert kernel["gpu_time"]["mean_ns"] < 3500 and kernel["local_bytes_per_thread"] == 0
    assert report["processes"][0]["impossible_records"] == 0


def test_a_window_that_a_timer_closes_has_its_true_times(profile):
    kernel = profile(EDGES, "endless", duration="0.9s").report().kernel("work")
    assert 0 < kernel["count"] < 440_000 and kernel["untimed_count"] == 0
    assert kernel["gpu_time"]["mean_ns"] < 3500


def test_a_dependent_launch_starts_where_the_kernel_before_it_ends(profile):
    report = profile(EDGES, "early").report()
    light, step = report.kernel("light"), report.range("step")
    print("light", light["gpu_time"], light["sm_pct"], "step", step["gpu_time"])
    assert light["gpu_time"]["median_ns"] == approx(10e3, rel=0.3)
    assert step["gpu_time"]["median_ns"] == approx(1.9e6, rel=0.15)
    assert step["gpu_time_ns"] <= step["gpu_span_ns"] and not report["warnings"]


def test_no_burst_or_set_up_falls_into_the_programs_own_timings(profile, tmp_path):
    """Either would add 0.5 ms or more. The benchmark's part `timed` has the finer figures."""
    native = medians(natively(tmp_path, EDGES, "timed") for _ in range(3))
    runs = [profile(EDGES, "timed") for _ in range(3)]
    profiled = medians(run.stdout for run in runs)
    print("ms by events and by the host:", native, "native;", profiled, "profiled")
    assert profiled == approx(native, abs=0.2)
    assert not any("overflowed" in run.stderr for run in runs)


def test_a_single_timed_launch_gets_its_counters(profile, tmp_path):
    run = profile(EDGES, "once")
    print("ms:", natively(tmp_path, EDGES, "once"), "native;", run.stdout, "profiled")
    assert run.report().kernel("work")["sm_pct"] > 50


def test_a_benchmarks_timings_are_native_and_its_spills_are_reported(profile, tmp_path):
    native = medians(natively(tmp_path, UNTUNED) for _ in range(3))
    runs = [profile(UNTUNED) for _ in range(3)]
    profiled = medians(run.stdout for run in runs)
    print("us:", native, "native;", profiled, "profiled", runs[-1].stderr)
    assert profiled == approx(native, rel=0.05)
    report = runs[-1].report()
    assert report.kernel("spill")["local_bytes_per_thread"] > 100
    assert report.kernel("tr_naive")["local_bytes_per_thread"] == 0


def test_a_capture_survives_termination_straight_after_its_stop(profile):
    kernel = (
        profile(EDGES, "terminated", status=-15, capture="cudaProfilerApi").report().kernel("work")
    )
    assert kernel["gpu_time"]["count"] == 30


@needs_range_profiler
def test_auto_replays_no_kernel_that_waits(profile):
    run = profile(EDGES, "signalled", ranges="round")
    methods = {
        k["short_name"]: k["counters"] and k["counters"]["method"] for k in run.report()["kernels"]
    }
    print(methods, run.stderr)
    assert run.stdout == "0\n" and methods["work"] == "replay"
    assert "replay" not in (methods["wait_for"], methods["wait_for_host"])


def test_each_kind_of_memory_counts_as_what_it_is(profile):
    report = profile(BUILD / "test/gpu/memory_kinds").report()
    rows = {(row["name"], row["place"]): row for row in report["memory"]["ranges"]}
    assert (rows["vmm", "device"]["allocation_count"], rows["vmm", "device"]["net_bytes"]) == (
        1,
        GIB,
    )
    assert rows["pool", "device"]["net_bytes"] == GIB
    assert rows["managed", "managed"]["net_bytes"] == 4 * GIB
    assert report["devices"][0]["peak_allocated_bytes"] == approx(2 * GIB, rel=0.01)
    assert report.range("prefetch")["copy_bytes"] == GIB
    assert (report.range("batch")["copy_count"], report.range("batch")["copy_bytes"]) == (
        64,
        64 << 20,
    )


def test_occupancy_follows_the_carveout_and_the_green_context(profile):
    run = profile(BUILD / "test/gpu/partitions")
    report = run.report()
    by_cuda = float(run.stdout.split()[2].rstrip("%"))
    assert report.kernel("carved")["theoretical_occupancy_pct"] == approx(by_cuda, abs=0.1)
    assert report.kernel("confined")["blocks_per_sm"] == 1
    assert "few_blocks" not in [finding["kind"] for finding in report["findings"]]


def test_a_graph_that_the_device_launches_is_named_as_unseen(profile):
    report = profile(BUILD / "test/gpu/device_graph").report()
    assert report.warns("from the device") and not report.warns("another process")
    assert report.kernel("parent")["count"] == 50 and report["findings"] == []
