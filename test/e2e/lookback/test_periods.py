"""--from, --to and --last."""

import json
import os
import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

import html_page
import pytest
import recording
from fake_machine import APP, eventually
from harness import Report, Run
from jobs import Job
from pytest import approx


def serving(us, count=40):
    return (
        f"repeat {count} ; push token ; launch gemm us={us} ; launch norm us=20 ; pop ; sync ; done"
    )


SERVER = f"init ; push serve ; {serving(300)} ; mark change ; {serving(900)} ; pop"

# Tracing stops after the first 200 or so launches of this graph.
UNTRACED = """init ; begin_capture stream=1 ; push layer
launch node ns=100 times=500 stream=1 ; pop ; end_capture stream=1 ; instantiate ; push serve
repeat 500 ; push token ; graph ; launch plain us=2 ; upload 64 ; pop ; sync ; done ; pop"""


def host_times(run, *types):
    """Of the events of these types, as times after the run's start."""
    events = [e for e in recording.events(run.files(".gpuprof")[0]) if e.get("thread")]
    start = next(e["time"] for e in events if e.get("time"))
    return [e["time"] - start for e in events if e["type"] in types]


def ns(time):
    return f"{time}ns"


def test_a_period_holds_the_work_that_was_launched_in_it(machine):
    run = machine.profile(SERVER)
    (change,) = host_times(run, "mark")

    for flag, us in (("--to", 300), ("--from", 900)):
        report = run.report(flag, ns(change))
        token = report.range("serve/token")
        assert (token["count"], token["disturbed_count"]) == (40, 0)
        assert token["gpu_time_ns"] == 40 * (us + 20) * 1000
        assert report.kernel("gemm")["gpu_time"]["max_ns"] == us * 1000
        assert report["complete"] and not report["warnings"]

        # Only a part of this range is in the period, so it has no wall time.
        assert report.range("serve")["disturbed_count"] == 1
        assert report.range("serve")["wall_time"] is None


def test_a_period_starts_with_the_memory_that_is_held(machine):
    script = f"""init ; allocate 9000 ; allocate 5000 ; free 9000 ; {serving(10, 2)} ; mark change
        push grow ; allocate 300 ; launch k us=1 ; pop ; sync"""
    run = machine.profile(script)
    (change,) = host_times(run, "mark")

    report = run.report("--from", ns(change))
    assert report["devices"][0]["peak_allocated_bytes"] == 5300
    (row,) = report["memory"]["ranges"]
    assert (row["name"], row["allocated_bytes"], row["peak_bytes"]) == ("grow", 300, 5300)

    # This one has no allocation of its own.
    before = run.report("--from", ns(host_times(run, "push")[0]), "--to", ns(change))
    assert before["devices"][0]["peak_allocated_bytes"] == 5000

    machine.gpuprof("export", "--from", ns(change), "-o", "period.json")
    events = json.loads((machine.directory / "period.json").read_text())["traceEvents"]
    levels = [e["args"] for e in events if e["ph"] == "C" and "allocated bytes" in e["name"]]
    assert max(max(level.values()) for level in levels) == 5300


def test_a_period_may_count_from_the_end_or_go_by_the_clock(machine):
    run = machine.profile(SERVER)
    events = list(recording.events(run.files(".gpuprof")[0]))
    offset = next(int(e["value"]) for e in events if e.get("key") == b"epoch_offset_ns")
    change = next(e["time"] for e in events if e["type"] == "mark")
    end = max(
        e["time"] for e in events if e.get("thread") and e["type"] not in ("thread", "finish")
    )
    seconds, fraction = divmod(change + offset, 10**9)
    clock = datetime.fromtimestamp(seconds, UTC)

    for flags, zone in (
        (["--last", ns(end - change)], "UTC0"),
        (["--from", f"-{ns(end - change)}"], "UTC0"),
        (["--from", f"{clock:%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"], "ABC-3"),
        (["--from", f"{clock:%Y-%m-%d %H:%M:%S}.{fraction:09}+00:00"], "ABC-3"),
        (["--from", f"{(clock.hour + 3) % 24}:{clock:%M:%S}.{fraction:09}"], "ABC-3"),
    ):
        report = Report(json.loads(run.text("-f", "json", *flags, env={"TZ": zone}).stdout))
        assert report.kernel("gemm")["gpu_time_ns"] == 40 * 900_000, flags


def test_periods_add_up_to_the_run_wherever_it_is_cut(machine):
    run = machine.profile(UNTRACED, overhead="0%")
    whole = run.report()
    assert whole.kernel("node")["traced_count"] < whole.kernel("node")["count"]

    def figures(report):
        assert report["complete"], report["warnings"]
        rows = [(k["name"], k["count"], k["gpu_time_ns"]) for k in report["kernels"]]
        rows += [(t["kind"], t["count"], t["bytes"]) for t in report["transfers"]]
        rows += [(r["path"], r["kernel_count"], r["gpu_time_ns"]) for r in report["ranges"]]
        return Counter({(row[0], i): row[i] for row in rows for i in (1, 2)})

    # The first cut comes while the graph's first launch still waits for its records.
    calls = host_times(run, "call")
    first_token = host_times(run, "push")[2]
    cuts = [next(time for time in calls if time > first_token) + 1]
    cuts += sorted(random.Random(1).sample([time for time in calls if time > cuts[0]], 4))

    parts = [run.report("--to", ns(cuts[0])), run.report("--from", ns(cuts[-1]))]
    parts += [run.report("--from", ns(a), "--to", ns(b)) for a, b in pairwise(cuts)]
    assert sum(map(figures, parts), Counter()) == figures(whole)
    assert parts[1].kernel("node")["traced_count"] == 0


def test_a_later_period_has_no_warm_up_unless_one_is_asked_for(machine):
    run = machine.profile(SERVER, warmup=5)
    change = ns(*host_times(run, "mark"))
    assert run.report("--to", change).kernel("gemm")["count"] == 35
    assert run.report("--from", change).kernel("gemm")["count"] == 40
    assert run.report("--from", change, "--warmup", "2").kernel("gemm")["count"] == 38


def test_a_period_keeps_the_counters_of_its_own_kernels(machine):
    phase = "repeat 20 ; launch k{0} us=1000 sm={0} ; sync ; done"
    script = f"init ; {phase.format(20)} ; mark change ; sleep 500 ; {phase.format(80)}"
    run = machine.profile(script, counters="sample", sample_wait="10s")
    change = ns(*host_times(run, "mark"))

    for flag, sm_pct in (("--to", 20), ("--from", 80)):
        (kernel,) = run.report(flag, change)["kernels"]
        assert kernel["sm_pct"] == approx(sm_pct, abs=0.5)


def slowing_job(machine):
    """Two periods of 100 ms, with 20 steps in each."""
    job = Job(start_us=1000)
    for step in range(40):
        job.now = 1000 + step * 5000
        with job.step():
            job.launch("attention", 900 if step < 20 else 2700)
            job.launch("norm", 100)
            job.sync()
    return job.save(machine.directory / "trace.json")


@pytest.mark.parametrize(
    "words",
    [
        ["trace.json", "--from", "99.9ms"],
        ["trace.json", "trace.json", "--from", "100ms", "--to", "200ms"],
        ["trace.json", "--from", "100ms", "--base-to", "50ms"],
    ],
)
def test_diff_of_two_periods_names_the_kernel_that_changed(machine, words):
    slowing_job(machine)
    (point,) = json.loads(machine.gpuprof("diff", "-f", "json", *words).stdout)["points"]
    kernels = {row["name"]: row for row in point["kernels"]}
    assert kernels["attention"]["verdict"] == "slower"
    assert kernels["attention"]["change_pct"] == approx(200, abs=3)
    assert kernels["norm"]["verdict"] == "unchanged"


def test_diff_of_two_periods_takes_the_newest_run_of_a_directory(machine):
    script = "init ; launch {0} us=50 ; sync ; mark change ; launch {0} us=50 ; sync"
    run = machine.profile(script.format("newer"), run_id="second")
    change = ns(*host_times(run, "mark"))
    machine.profile(script.format("older"), run_id="first")
    for file in run.output.glob("first/*"):
        os.utime(file, (0, 1))

    done = machine.gpuprof("diff", "-f", "json", "gpuprof-out", "--from", change)
    (point,) = json.loads(done.stdout)["points"]
    assert {row["short_name"] for row in point["kernels"]} == {"newer"}
    assert "the newest of 2 runs, gpuprof-out/second" in done.stderr


def test_explain_and_the_page_take_a_period(machine):
    run = machine.profile("init ; launch early us=50 ; mark change ; launch later us=50 ; sync")
    change = ns(*host_times(run, "mark"))
    told = machine.gpuprof("explain", "--from", change).stdout
    assert "later" in told and "early" not in told

    machine.gpuprof("report", "--from", change, "-o", "page.html")
    page = json.dumps(html_page.data((machine.directory / "page.html").read_text()))
    assert '"later"' in page and '"early"' not in page


def test_a_period_of_a_live_run_is_whole(machine):
    script = machine.script(f"{SERVER} ; touch ready ; await go")
    run = Run(machine.directory, None)
    with machine.spawn([APP, script], counters="off"):
        try:
            eventually((machine.directory / "ready").exists)

            def whole_report():
                done = run.text("-f", "json", "--last", "1h", status=None)
                report = Report(json.loads(done.stdout or "{}"))
                return report.get("complete") and report["total"]["kernel_count"] == 160 and report

            assert not eventually(whole_report)["warnings"]
        finally:
            (machine.directory / "go").touch()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["report", "--from", "soon"], "--from: 'soon' is not a time after the run's start"),
        (["report", "--to", "25:00"], "--to: '25:00' is not"),
        (["report", "--from", "1h"], "the period lies outside trace.json, which spans 0.198 s"),
        (["report", "--from", "50ms", "--to", "20ms"], "ends before it starts"),
        (["report", "--last", "1s", "--to", "1s"], "--last stands alone"),
        (["diff", "--last", "1s"], "the period before that one lies outside"),
        (["diff"], "diff needs BASE and NEW, or one run and a period"),
    ],
)
def test_a_bad_period_is_refused(machine, words, said):
    slowing_job(machine)
    assert said in machine.gpuprof(*words, "trace.json", status=2).stderr


def test_aggregates_alone_have_no_periods(machine):
    run = machine.profile(SERVER, trace="summary")
    assert "keeps only aggregates" in run.text("--last", "1s", status=2).stderr
