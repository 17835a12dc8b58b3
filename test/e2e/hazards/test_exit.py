"""However and whenever a program ends, it keeps its status, and its recording tells the truth."""

import os
import signal

import pytest
from fake_machine import (
    APP,
    LONG,
    SANITIZE,
    fake_environment,
    plain_only,
    uses_signals,
)
from harness import Run
from scripts import WORK, block

BUSY = "repeat 999999999 ; push a ; launch k ns=10 ; pop ; done"
LEAVES_THREADS = {"TSAN_OPTIONS": fake_environment()["TSAN_OPTIONS"] + ":report_thread_leaks=0"}


@pytest.fixture(autouse=True)
def real_planning(machine):
    """The exit can then come while a thread is inside the real CUPTI."""
    machine.variables["FAKE_HOST_ANSWERS"] = None


@pytest.mark.parametrize("counters", ["off", "sample", "replay"])
@pytest.mark.parametrize("caller", ["main", "thread"])
def test_exit_while_four_threads_launch_keeps_the_status(machine, caller, counters):
    ending = "exit 3" if caller == "main" else block("thread t idle=1", "exit 3") + " ; join"
    threads = block("repeat 4", block("thread t", BUSY))
    env = LEAVES_THREADS | {"MALLOC_PERTURB_": 165}
    for attempt in range(100 if LONG else 1 if SANITIZE else 3):
        script = f"init ; {threads} ; sleep {attempt * 37 % 120} ; {ending}"
        run = machine.profile(script, env, 3, counters, run_id=attempt, quiet=1)
        report = run.report()
        assert report["complete"] and not report.warns("no known launch"), run.stderr
        for row in report["ranges"]:  # only each thread's last range may lack its kernel
            assert row["count"] - row["kernel_count"] <= 8


@pytest.mark.parametrize("counters", ["replay", "rotate"])
def test_a_launch_that_gpuprof_holds_up_past_the_table_goes_on(machine, counters):
    once = "push r ; launch k us=5 ; pop"
    warm_up = once if counters == "rotate" else "sync"
    held = block("thread t", f"{warm_up} ; launch long us=3500000 ; touch up ; {once} ; touch done")
    script = f"{block('at_exit', 'await done')} ; init ; {held} ; await up ; sleep 300 ; exit 3"
    run = machine.profile(script, LEAVES_THREADS, 3, counters, ranges="r")
    assert run.report()["complete"] and "no counters" not in run.stderr


def test_exit_is_clean_when_only_another_thread_knows_of_cuda(machine):
    for ms in range(0, 200, 2 if LONG else 200 if SANITIZE else 40):
        script = f"{block('thread t', 'init ; touch up ; sleep 99999')} ; await up ; sleep {ms}"
        machine.profile(f"{script} ; exit 3", LEAVES_THREADS, 3, "sample")
        (machine.directory / "up").unlink()


@uses_signals
@pytest.mark.parametrize("counters", ["off", "sample", "replay", "rotate"])
def test_exit_from_a_signal_handler_keeps_the_status(machine, counters):
    for attempt in range(100 if LONG else 4):
        alarm = block(f"on_alarm {3000 + 371 * attempt}", "exit 3")
        script = f"{WORK} ; {alarm} ; repeat 999999999 ; push a ; pop ; done"
        run = machine.profile(script, status=3, counters=counters, ranges="work", run_id=attempt)
        report = run.report()
        if "does not answer" in run.stderr:  # the signal came while a lock was held
            assert not report["complete"]
        else:
            assert report.range("work")["kernel_count"] == 1


def test_exit_is_bounded_when_cupti_hangs_and_threads_go_on(machine):
    thread = block("thread t", "repeat 999999999 ; push a ; pop ; sleep 1 ; done")
    env = LEAVES_THREADS | {"FAKE_FLUSH_MS": 999_000}
    report = machine.profile(f"{WORK} ; {thread} ; sleep 50 ; exit 3", env, 3).report()
    assert report.range("work")["untimed_count"] == 1 and report.warns("have no time")


@plain_only
def test_exit_is_bounded_when_nobody_reads_standard_error(machine):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    with machine.spawn([APP, machine.script(WORK)], stderr=writer, counters="off") as process:
        os.close(writer)
        try:
            assert process.wait(30) == 0
        finally:
            os.close(reader)
    assert Run(machine.directory, process).report()["complete"]


def test_work_in_exit_handlers_is_recorded_or_its_loss_is_told(machine):
    early, late = block("at_exit", "push early ; pop"), block("at_exit", WORK)
    run = machine.profile(f"{early} ; init ; mark up ; {late}")
    assert run.report().range("work")["gpu_time_ns"] == 100_000
    assert run.stderr.count("exit handler") == 1


@plain_only
def test_the_process_ends_with_its_last_thread(machine):
    thread = block("thread t", "push last ; sleep 300 ; pop")
    child = block("fork", "push child ; pop ; end_thread")
    report = machine.profile(f"mark up ; {child} ; {thread} ; end_thread").report()
    assert report.range("last")["wall_time_ns"] >= 300e6 and report.range("child")["count"] == 1
    assert report["complete"]


@pytest.mark.parametrize("script", ["push brief ; pop", WORK])
def test_a_process_that_ends_at_once_still_leaves_a_recording_that_says_so(machine, script):
    report = machine.profile(f"{script} ; _exit 4", status=4).report()
    assert not report["complete"] and report.warns("cut short")


def test_an_abort_a_second_after_the_work_loses_none_of_it(machine):
    script = machine.script(f"{WORK} ; sleep 1000 ; signal {signal.SIGABRT:d}")
    command = ["sh", "-c", f"ulimit -c 0; exec {APP} {script}"]
    report = machine.execute(command, status=-signal.SIGABRT, counters="off").report()
    assert report.range("work")["gpu_time_ns"] == 100_000 and report.warns("cut short")
