"""A recording whose oldest detail gives way, by `keep` or at `max_size`."""

import contextlib
import json
import resource
import time

import pytest
import recording
from fake_machine import APP, eventually, forks_with_threads, too_big_for_tsan, word
from harness import LIBRARY, Run

# The worker catches up, however crowded the machine is.
FLUSH = f"call {word(str(LIBRARY))} gpuprof_flush"


def steps(count, name="k", each=100):
    return f"repeat {count} ; push step ; launch {name} ns=50 times={each} ; pop ; sync ; done"


def plain_launches(count):
    return f"repeat {count} ; launch k ns=50 times=100 ; sync ; done"


LONG_RUN = f"init ; push serve ; {steps(300, 'old')} ; {FLUSH} ; {steps(10, 'new')} ; pop"


def size_on_disk(machine):
    total = 0
    for path in machine.directory.glob("gpuprof-out/*/*.gpuprof*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def recent_detail(run):
    """The report of all the detail that is whole."""
    (warning,) = run.report("--from", "0").warns("given way")
    report = run.report(*warning.split()[-2:])
    assert report["complete"] and not report.warns("given way"), report["warnings"]
    return report


def test_memory_stays_known_when_its_allocation_has_given_way(machine):
    report = recent_detail(machine.profile(f"init ; allocate 5000 ; {LONG_RUN}", keep="400kB"))
    assert report["devices"][0]["peak_allocated_bytes"] == 5000
    assert report["memory"]["ranges"] == []


@pytest.mark.parametrize("setting", ["keep", "max_size"])
def test_the_newest_detail_stays_and_the_totals_are_whole(machine, setting):
    run = machine.profile(LONG_RUN, **{setting: "400kB"})
    assert ("reached max_size" in run.stderr) == (setting == "max_size")
    assert size_on_disk(machine) < 420_000
    assert not run.files(".next") and not run.files(".snapshot")

    report = run.report()
    assert report["complete"] and report.warns("totals", "are whole")
    assert report.range("serve/step")["count"] == 310
    assert report.kernel("old")["gpu_time_ns"] == 30_000 * 50

    recent = recent_detail(run)
    assert not recent["warnings"]
    assert recent.kernel("new")["count"] == 1000
    assert recent["total"]["kernel_count"] == recent.range("serve")["kernel_count"] < 31_000
    assert recent["total"]["gpu_time_ns"] == recent["total"]["kernel_count"] * 50


def test_other_filters_and_timelines_say_what_they_lack(machine):
    run = machine.profile(LONG_RUN, keep="400kB")
    report = run.report("--kernels", "new")
    assert report.kernel("new")["count"] == 1000
    assert not report["complete"] and report.warns("given way", "missing here")

    assert "given way" in machine.gpuprof("export", "-o", "out.json").stderr
    events = json.loads((machine.directory / "out.json").read_text())["traceEvents"]
    assert sum(event.get("name") == "new" for event in events) == 1000

    same = machine.gpuprof("diff", "gpuprof-out", "gpuprof-out", "--fail-above", "1", "-f", "json")
    assert json.loads(same.stdout)["passed"]


def test_a_killed_run_has_its_totals_and_its_last_detail(machine):
    script = machine.script(f"{LONG_RUN} ; await never")
    run = Run(machine.directory, None)

    def has_all_kernels():
        done = run.text("-f", "json", status=None)
        return (
            not done.returncode and json.loads(done.stdout)["total"]["gpu_time_ns"] == 31_000 * 50
        )

    with machine.spawn([APP, script], counters="off", keep="400kB") as process:
        try:
            eventually(has_all_kernels)
            assert run.report().warns("still being written")
        finally:
            process.kill()

    report = run.report()
    assert report.range("serve/step")["count"] == 310 and report.warns("cut short")
    assert run.report("--kernels", "new").kernel("new")["count"] == 1000
    assert size_on_disk(machine) < 420_000


def test_keep_by_time(machine):
    script = machine.script(f"init ; {steps(3, 'old', 5)} ; await go ; {steps(3, 'new', 5)}")
    run = Run(machine.directory, None)

    def old_has_given_way():
        done = run.text("-f", "json", "--kernels", "old", status=None)
        return "given way" in done.stdout and not json.loads(done.stdout)["kernels"]

    with machine.spawn([APP, script], counters="off", keep="1s"):
        try:
            eventually(old_has_given_way)
        finally:
            (machine.directory / "go").touch()

    assert run.report()["total"]["kernel_count"] == 30
    assert "old" not in [row["name"] for row in recent_detail(run)["kernels"]]


@pytest.mark.parametrize("settings", [{}, {"step": "step"}], ids=["range", "named step"])
def test_a_slow_step_keeps_its_detail(machine, settings):
    slow = "push step ; launch culprit us=400000 ; sync ; pop"
    # What follows has no steps, since on a crowded machine those could be slow too.
    script = f"init ; {steps(30)} ; {slow} ; {FLUSH} ; {plain_launches(400)}"
    run = machine.profile(script, keep="600kB", **settings)

    kept = [run.report(*text.split()[-4:]) for text in run.report().warns("keeps a slow step")]
    (step,) = (report for report in kept if "culprit" in json.dumps(report["kernels"]))
    assert step["complete"] and not step["warnings"]
    assert step.kernel("culprit")["gpu_time_ns"] == 400e6
    assert step.range("step")["wall_time"]["max_ns"] >= 400e6


def test_untraced_launches_outlive_the_launch_that_was_traced_for_them(machine):
    script = f"""init ; begin_capture stream=1 ; push layer ; launch node ns=10 times=400 stream=1
        pop ; end_capture stream=1 ; instantiate ; launch k ns=10 ; sync ; {FLUSH}
        repeat 900 ; graph ; sync ; done ; {FLUSH}
        repeat 300 ; push token ; graph ; launch k ns=10 times=100 ; pop ; sync ; done"""
    run = machine.profile(script, keep="400kB", overhead="0%")
    assert run.report().kernel("node")["count"] == 1200 * 400

    layer = recent_detail(run).range("token/layer")
    assert 0 < layer["count"] < 300
    assert (layer["kernel_count"], layer["gpu_time_ns"]) == (
        layer["count"] * 400,
        layer["count"] * 4000,
    )


@too_big_for_tsan
def test_a_traced_launch_may_give_way_before_its_records_come(machine):
    # Its kernel outlasts two trimmings, and each launch that is like it is untraced.
    script = f"""init ; begin_capture stream=1 ; launch node ns=10 times=1000 stream=1
        end_capture stream=1 ; instantiate ; repeat 500 ; graph ; sync ; done ; {FLUSH}
        launch late us=1500000 ; {"launch late us=1 times=20000 ; " * 3} sync ; {FLUSH}
        push last ; launch late us=1 times=100 ; pop ; sync"""
    run = machine.profile(script, keep="400kB", overhead="0%")
    (kernel,) = recent_detail(run)["kernels"]
    assert kernel["traced_count"] < kernel["count"] <= kernel["gpu_time_ns"] / 1000


def test_threads_that_have_ended_give_way_too(machine):
    requests = "repeat 400 ; thread t ; launch k ns=10 times=50 ; sync ; done ; join ; done"
    run = machine.profile(f"init ; {requests}", keep="200kB")
    threads = [e for e in recording.events(run.files(".gpuprof")[0]) if e["type"] == "thread"]
    assert len(threads) < 300 and run.report().kernel("k")["count"] == 20_000


@forks_with_threads
def test_a_forked_child_has_a_recording_of_its_own(machine):
    run = machine.profile(f"{LONG_RUN} ; fork ; push child ; pop ; done", keep="400kB")
    assert len(run.files(".gpuprof")) == 2 and run.report().range("child")["count"] == 1


def test_with_keep_first_the_oldest_detail_stays(machine):
    run = machine.profile(LONG_RUN, keep="first", max_size="100kB")
    assert run.report().kernel("new")["count"] == 1000
    assert run.report().warns("keeps only aggregates")
    assert "reached its limit" in machine.gpuprof("export", "-o", "out.json").stderr
    assert '"old"' in (machine.directory / "out.json").read_text()


def test_where_names_take_much_room_less_detail_stays(machine):
    names = " ; ".join(f"push {number}{'x' * 900} ; pop" for number in range(280))
    script = f"init ; {names} ; {plain_launches(400)} ; {FLUSH} ; {steps(1, 'new')}"
    run = machine.profile(script, keep="1MB")
    assert not run.report().warns("only aggregates")
    assert recent_detail(run).kernel("new")["count"] == 100


def test_a_moment_without_descriptors_costs_nothing(machine):
    busy = "until go ; launch old us=1000 ; sync ; done"
    script = machine.script(f"init ; {busy} ; {steps(3, 'new', 5)}")
    run = Run(machine.directory, None)
    with machine.spawn([APP, script], counters="off", keep="0.2s") as process:
        eventually(lambda: "given way" in run.text("-f", "json", status=None).stdout)
        usual = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        time.sleep(0.5)
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, usual)
        (machine.directory / "go").touch()
        _, stderr = process.communicate()

    assert "stops here" not in stderr and "reached its limit" not in stderr
    assert run.report()["complete"] and run.report().kernel("new")["count"] == 15


def test_where_names_alone_fill_the_recording_the_totals_go_on(machine):
    names = " ; ".join(f"push {number}{'x' * 900} ; pop" for number in range(100))
    run = machine.profile(f"init ; {names} ; launch k us=1 ; sync", keep="100kB")
    report = run.report()
    assert report.warns("names and kernels alone") and report["complete"]
    assert report.kernel("k")["count"] == 1 and not run.files(".next")


@pytest.mark.parametrize(
    ("value", "said"),
    [("10", "not a time such as 10min"), ("lots", "not a time"), ("5kB", "below the limits")],
)
def test_a_bad_amount_is_refused(machine, value, said):
    assert said in machine.gpuprof("run", "--keep", value, "--", "true", status=2).stderr
