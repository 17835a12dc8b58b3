"""What a report says of a program whose GPU work never ends, and of one that only seems so.

A hang takes two seconds to show, so each test runs its programs side by side."""

import base64
import json
import re
import sys
import time
import zlib

import pytest
import recording
from fake_machine import APP, SPEND, START, Machine, eventually, plain_only, too_big_for_tsan
from harness import Run

ENDLESS = "us=3600000000"
TIMED, HIDDEN = ({"FAKE_WITHHELD": how} for how in ("timed", "hidden"))
WARM = "init ; launch warm us=5 ; sync"


class Program:
    def __init__(self, machine, process):
        self.machine = machine
        self.process = process
        self.run = Run(machine.directory, None)

    def hangs(self):
        assert self.process.poll() is None, self.process.communicate()
        if not any(path.stat().st_size > 16 for path in self.run.files(".gpuprof")):
            return []
        time.sleep(0.2)
        return self.run.report()["hangs"]

    def hang(self, condition=lambda hang: True):
        """Waits for it, and gives it as it is after SIGKILL."""
        (live,) = eventually(lambda: [hang for hang in self.hangs() if condition(hang)], 60)
        self.kill()
        (hang,) = self.run.report()["hangs"]
        assert names(hang) == names(live) and hang["age_ns"] >= live["age_ns"] > 1e9
        return hang

    def kill(self):
        self.process.kill()
        _, stderr = self.process.communicate()
        assert "Sanitizer" not in stderr and "violation" not in stderr, stderr

    def text(self):
        return " ".join(self.run.text().stdout.split())


@pytest.fixture
def start(tmp_path):
    """Starts a script, or a command, in a directory of its own."""
    programs = []

    def start_program(script, env=None, **settings):
        machine = Machine(tmp_path / str(len(programs)))
        machine.directory.mkdir()
        settings.setdefault("counters", "off")
        command = script if isinstance(script, list) else [APP, machine.script(script)]
        programs.append(Program(machine, machine.spawn(command, env, **settings)))
        return programs[-1]

    yield start_program
    for program in programs:
        if program.process.returncode is None:
            program.kill()


def names(hang):
    return [suspect["short_name"] for suspect in hang["suspects"]]


def pick(row, *keys):
    return tuple(row[key] for key in keys)


def is_blocked(hang):
    return hang["blocked_call"]


def test_an_endless_kernel_is_named_while_it_hangs_and_after_sigkill(start):
    endless = f"{WARM} ; push step ; push <b> ; launch _Z4spinPi {ENDLESS} ; pop ; push wait"
    waiting = start(f"{endless} ; sync")
    polling = start(f"{endless} ; await never")
    copying = start(f"{endless} ; download 8")
    summary_only = start(f"{endless} ; sync", trace="summary")
    filtered = start(f"{endless} ; sync", include="other")

    for program in (waiting, summary_only, filtered):
        hang = program.hang(is_blocked)
        assert pick(hang, "certain", "name", "range") == (True, "spin(int*)", "step/<b>")
        assert pick(hang["blocked_call"], "name", "range") == ("cuCtxSynchronize", "step/wait")
    assert re.search(
        r"possible hang: process \d+ has not finished the kernel spin in range step/<b>, "
        r"[\d.]+ s after its launch. A thread has been in cuCtxSynchronize for",
        waiting.text(),
    )

    assert pick(polling.hang(), "certain", "short_name", "blocked_call") == (True, "spin", None)
    hang = copying.hang(is_blocked)
    assert (hang["short_name"], hang["blocked_call"]["name"]) == ("spin", "cuMemcpyDtoH_v2")

    waiting.run.text("--format", "html", "-o", "page.html")
    page = (waiting.machine.directory / "page.html").read_text()
    packed = re.search(r'id="report-data"[^>]*>([^<]*)<', page)[1]
    assert json.loads(zlib.decompress(base64.b64decode(packed)))["hangs"][0]["range"] == "step/<b>"


def test_the_kernels_that_share_its_buffer_are_never_named_in_its_place(start):
    launches = f"""launch before us=1 stream=1 ; launch spin {ENDLESS} stream=1
        launch after us=1 stream=1 times=3"""
    # A flush waits for the first kernel, so that all five records are in one buffer.
    script = f"{WARM} ; launch slow us=300000 stream=1 ; {launches} ; sync"
    blank, timed, hidden = (start(script, env) for env in (None, TIMED, HIDDEN))
    no_flush = start(script, {"FAKE_FLUSH_MS": 3600_000})
    awaited = start(
        f"""{WARM} ; launch spin {ENDLESS} stream=1
        repeat 3 ; launch beside us=1 stream=3 ; sync stream=3 ; done ; await never"""
    )

    for program in (blank, no_flush):
        hang = program.hang()
        assert names(hang)[-3:] == ["before", "spin", "after"]
        assert pick(hang, "certain", "name", "range") == (False, None, None)
        assert not any(suspect["unfinished"] for suspect in hang["suspects"])
        assert re.search(r"may be any of \d launches.* before .* spin .* after ", program.text())

    assert pick(timed.hang(), "certain", "name", "later_count") == (True, "spin", 3)
    assert names(hidden.hang()) == ["spin", "after"]
    assert pick(awaited.hang(), "certain", "name") == (True, "spin")


def test_a_graph_is_named_and_its_kernel_only_if_the_records_tell(start):
    script = f"""{WARM} ; begin_capture stream=1 ; launch first us=1 stream=1
        launch spin {ENDLESS} stream=1 ; launch last us=1 stream=1 ; end_capture stream=1
        instantiate ; push token ; graph ; sync"""
    blank, timed = start(script), start(script, TIMED)
    looping = start(
        f"""{WARM} ; begin_capture stream=1 ; launch first us=1 stream=1
        launch spin {ENDLESS} stream=1 conditional=1 ; end_capture stream=1
        make_conditional ; instantiate ; graph ; sync""",
        TIMED,
    )
    assert pick(blank.hang(), "kind", "name", "range") == ("graph", "cuGraphLaunch", "token")
    assert pick(timed.hang(), "kind", "name", "certain") == ("graph", "spin", True)
    assert [row["kind"] for row in looping.hang()["suspects"]] == ["graph"]


@too_big_for_tsan
def test_between_traced_windows_a_call_that_does_not_return_is_the_evidence(start):
    known = f"""{SPEND} ; repeat 3000 ; launch other us=1 stream=2 ; launch spin us=1 ; done
        sync ; launch other us=1 stream=2 ; sync stream=2"""
    waiting = start(f"{known} ; launch spin {ENDLESS} ; sync stream=0", overhead="0%")
    queueing = start(
        f"""{known} ; launch spin {ENDLESS} ; launch other us=1 stream=2 times=99
        launch spin us=1 queue_full=1""",
        overhead="0%",
    )
    behind = start(
        f"{known} ; launch spin {ENDLESS} ; launch new us=1 ; await never", overhead="0%"
    )
    # Another stream goes on, with more launches than are remembered.
    crowded = start(
        f"{known} ; launch endless {ENDLESS} ; launch other us=1 stream=2 times=50000 ; sync",
        TIMED,
        overhead="0%",
    )

    hang = behind.hang()
    assert [pick(row, "name", "unfinished") for row in hang["suspects"]] == [
        ("spin", False),
        ("new", True),
    ]
    assert hang["name"] is None and "perhaps only queued, is the kernel new" in hang["text"]

    assert pick(crowded.hang(), "certain", "name") == (True, "endless")

    hang = waiting.hang()
    assert pick(hang, "certain", "name", "suspect_count") == (False, "spin", 1)
    assert pick(hang["suspects"][0], "traced", "stream") == (False, 7)
    assert "Only the kernel spin is not known to have finished" in waiting.text()

    hang = queueing.hang()
    assert [pick(row, "name", "count") for row in hang["suspects"]] == [("spin", 1), ("other", 99)]
    assert hang["name"] is None and "has been in a launch for" in hang["text"]


def test_a_launch_outside_the_window_is_not_blamed_on_one_inside(start):
    script = f"{WARM} ; launch spin {ENDLESS} ; {START} ; launch queued us=1 ; sync"
    hang = start(script, TIMED, capture="cudaProfilerApi").hang()
    assert pick(hang, "name", "certain", "unrecorded_suspects") == (None, False, True)
    assert names(hang) == ["queued"] and "not on record" in hang["text"]


def test_a_program_that_idles_or_makes_progress_does_not_hang(start):
    idle = f"{WARM} ; launch k us=1000 times=10 ; touch ready ; await never"
    backlog = f"""{WARM} ; launch k us=50000 ; sync ; sleep 200
        launch k us=50000 times=2000 ; touch ready ; sync"""
    programs = [
        start(idle),
        start(idle, {"FAKE_FLUSH_MS": 3600_000}),
        start(idle, {"FAKE_DROP": 3}),
        start(backlog),
        start(backlog, TIMED),
        start(f"{WARM} ; touch ready ; repeat 9999 ; launch k us=20000 times=5 ; sync ; done"),
        # Its buffer is withheld for long, with a finished kernel that no wait has covered.
        start(
            f"""{WARM} ; launch k us=200000 stream=3 ; launch aside us=1 stream=1 ; touch ready
            repeat 9999 ; launch k us=200000 stream=3 ; sync stream=3 ; done"""
        ),
    ]
    for program in programs:
        eventually((program.machine.directory / "ready").exists)
    time.sleep(3)

    for program in programs:
        program.kill()
    for program in programs:
        assert not program.run.report()["hangs"] and "hang:" not in program.text()


@too_big_for_tsan
def test_a_first_launch_that_takes_seconds_to_load_its_kernel_is_no_hang(start):
    loading = "launch known us=1 times=99 ; launch compiled us=1 load_ms=3500 ; sync"
    untraced = f"{SPEND} ; repeat 3000 ; launch known us=1 ; done ; sync ; {loading}"
    programs = [
        start(untraced, overhead="0%"),
        start(f"{WARM} ; {loading}", {"FAKE_FLUSH_MS": 5000}, overhead="unlimited"),
    ]
    # Here the launch waits for a kernel that does hang, as lazy loading may.
    stuck = start(
        f"{WARM} ; launch spin {ENDLESS} ; launch known us=1 times=99 ; launch new queue_full=1"
    )

    hang = stuck.hang(is_blocked)
    assert "spin" in names(hang) and "has been in a launch for" in hang["text"]
    assert not hang["blocked_call"]["may_be_loading"]
    for program in programs:
        program.process.communicate()
        assert program.run.report().kernel("compiled")["count"] == 1
        events = recording.events(program.run.files(".gpuprof")[0])
        assert "hang" not in {event["type"] for event in events}


@too_big_for_tsan
def test_a_first_launch_that_blocks_behind_untraced_work_is_a_hang_in_the_end(start):
    known = "repeat 3000 ; launch spin us=1 ; done ; sync"
    program = start(
        f"{SPEND} ; {known} ; launch spin {ENDLESS} ; launch new queue_full=1", overhead="0%"
    )
    hang = program.hang()
    assert names(hang) == ["spin"] and not hang["suspects"][0]["traced"]
    assert hang["blocked_call"]["may_be_loading"] and hang["age_ns"] > 10e9
    assert "may still be compiling. Only the kernel spin is not known" in hang["text"]


def test_a_long_kernel_keeps_its_time_and_an_exit_tells_what_had_finished(start):
    honest = start(f"{WARM} ; launch long us=3500000 ; launch next us=7 ; sync")
    leaving = start(
        f"""{WARM} ; launch slow us=300000 ; launch spin {ENDLESS} ; launch after us=1
        await seen"""
    )

    eventually(leaving.hangs, 60)
    (leaving.machine.directory / "seen").touch()
    assert "has not finished the kernel spin" in leaving.process.communicate()[1]
    for report in (leaving.run.report(), leaving.run.live_report()):
        assert [pick(hang, "certain", "name") for hang in report["hangs"]] == [(True, "spin")]

    assert "hang:" not in honest.process.communicate()[1]
    report = honest.run.report()
    assert not report["hangs"]
    assert [report.kernel(name)["gpu_time_ns"] for name in ("long", "next")] == [3.5e9, 7000]
    events = recording.events(honest.run.files(".gpuprof")[0])
    ages = [event["age"] for event in events if event["type"] == "hang"]
    assert ages[-1:] in ([], [0])


def test_a_long_replay_is_no_hang_of_the_launches_before_it(machine):
    script = "init ; launch k us=5 times=4 ; launch other us=5 ; sync"
    run = machine.profile(script, {"FAKE_REPLAY_MS": 2800}, counters="replay")
    assert run.report().kernel("k")["count"] == 4
    assert "hang" not in {event["type"] for event in recording.events(run.files(".gpuprof")[0])}


def test_a_period_has_the_hang_that_was_there_at_its_end(start):
    endless = f"{WARM} ; launch spin {ENDLESS} ; sync"
    stuck = [start(endless), start(endless, keep="0.1s")]
    step = "push step ; launch k us={} ; sync ; pop"
    recovered = start(
        f"""init ; repeat 10 ; {step.format(10)} ; done ; {step.format(3500000)}
        sleep 500 ; repeat 400 ; launch k ns=50 times=100 ; sync ; done""",
        keep="600kB",
    )

    # So short a period lies between the times at which a hang is told.
    for program in stuck:
        eventually(program.hangs, 60)
        hangs = eventually(lambda run=program.run: run.report("--last", "1us")["hangs"], pause=0.2)
        assert [names(hang) for hang in hangs] == [["spin"]]
        program.kill()
        assert [names(hang) for hang in program.run.report("--from", "0")["hangs"]] == [["spin"]]

    recovered.process.communicate()
    assert not recovered.run.report("--from", "0")["hangs"]


PYTHON = """\
import ctypes
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.fake_function.restype = ctypes.c_void_p
def step(us):
    function = ctypes.c_void_p(cuda.fake_function(b"spin", us, 0, 0, 32))
    cuda.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, None, None, None)
    cuda.cuCtxSynchronize()
step(1)
step(2_000_000_000)
"""


@plain_only
def test_the_launch_and_the_wait_have_their_lines(start, tmp_path):
    source = tmp_path / "serve.py"
    source.write_text(PYTHON)
    programs = [start([sys.executable, source], trace=trace) for trace in ("gpu", "summary")]

    for program in programs:
        hang = program.hang(is_blocked)
        assert pick(hang, "name", "file", "line", "function") == ("spin", str(source), 10, "step")
        assert hang["blocked_call"]["line"] == 11
        assert "the kernel spin at serve.py:10, " in program.text()
