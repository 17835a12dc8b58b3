"""No launch waits for a window to open or close. These tests go by the order of events."""

import struct

import pytest
import recording
from fake_machine import APP, START, eventually
from harness import Run

NEVER_MS = 3600_000
CONCURRENT_KERNEL = 10
TRACING_ON = ("cuptiActivityEnable", CONCURRENT_KERNEL)
TRACING_OFF = ("cuptiActivityDisable", CONCURRENT_KERNEL)
SERVING = "launch k us=5 sm=50 times=3 ; sync"


@pytest.fixture
def spawn(machine):
    processes = []

    def spawn_script(script, env=None, **settings):
        env = {"FAKE_LOG": "calls"} | (env or {})
        processes.append(machine.spawn([APP, machine.script(script)], env, **settings))
        return processes[-1]

    yield spawn_script
    for process in processes:
        process.kill()
        _, stderr = process.communicate()
        assert "Sanitizer" not in stderr and "violation" not in stderr, stderr


def reach(machine, name):
    eventually((machine.directory / name).exists)


def allow(machine, name):
    (machine.directory / name).touch()


def functions(machine):
    return [name for name, _ in machine.calls()]


def events_of(run, kind):
    """Empty if the recording is caught in the middle of a block."""
    try:
        events = [event for path in run.files(".gpuprof") for event in recording.events(path)]
    except (AssertionError, struct.error):
        return []
    return [event for event in events if event["type"] == kind]


@pytest.mark.parametrize(
    "settings", [{"capture": "manual"}, {"capture": "cudaProfilerApi"}, {"delay": "1h"}], ids=str
)
def test_what_cupti_does_once_is_done_before_the_window_opens(machine, spawn, settings):
    spawn(f"init ; touch made ; await go ; {SERVING} ; await never", **settings)
    reach(machine, "made")
    done_once = {"cuptiProfilerInitialize", "cuptiDeviceGetChipName"}
    eventually(lambda: done_once <= set(functions(machine)))
    assert TRACING_ON in machine.calls() and TRACING_OFF not in machine.calls()

    allow(machine, "go")
    eventually(lambda: TRACING_OFF in machine.calls())
    assert "cuptiPmSamplingEnable" not in functions(machine)


def test_the_launches_of_the_rehearsal_are_in_no_window(machine):
    script = f"init ; launch early us=5 times=3 ; {START} ; {SERVING}"
    report = machine.profile(script, counters=None, capture="cudaProfilerApi").report()
    assert [(row["name"], row["count"]) for row in report["kernels"]] == [("k", 3)]
    assert not report["warnings"]


def test_launches_go_on_while_the_counters_are_taken_and_a_flush_lasts(machine, spawn):
    script = f"""init ; {SERVING} ; touch warm ; await opened ; {SERVING} ; touch served
        await stuck ; launch new us=5 ; {SERVING} ; touch served_again
        await closed ; {SERVING} ; touch served_after ; await never"""
    spawn(script, {"FAKE_ENABLE_MS": NEVER_MS, "FAKE_FLUSH_MS": NEVER_MS}, capture="manual")
    run = Run(machine.directory, None)
    reach(machine, "warm")
    eventually(lambda: run.files(".gpuprof"))

    def switch(verb, edge_count):
        machine.gpuprof(verb, run.output)
        eventually(lambda: len(events_of(run, "window")) == edge_count)

    switch("start", 1)
    allow(machine, "opened")
    reach(machine, "served")
    eventually(lambda: "cuptiPmSamplingEnable" in functions(machine))
    allow(machine, "stuck")
    reach(machine, "served_again")

    switch("stop", 2)
    allow(machine, "closed")
    reach(machine, "served_after")
    assert functions(machine).count("cuptiProfilerInitialize") == 1
    assert not events_of(run, "stall")


def test_windows_over_a_thread_that_keeps_the_queue_full_have_their_times(machine, spawn):
    spawn("init ; touch made ; launch k us=2000 times=100000 queue_full=1", capture="manual")
    run = Run(machine.directory, None)
    reach(machine, "made")

    for window in range(1, 4):
        eventually(lambda count=window: machine.calls().count(TRACING_OFF) == count)
        timed_count = len(events_of(run, "kernel"))
        machine.gpuprof("start", run.output)
        eventually(lambda count=timed_count: len(events_of(run, "kernel")) > count + 10)
        machine.gpuprof("stop", run.output)
