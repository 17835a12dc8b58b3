"""Runs the real library inside a scripted program, on the fake driver and CUPTI."""

import itertools
import os
import subprocess
import time
from urllib.parse import quote

import pytest
from harness import BUILD, GPUPROF, LIBRARY, Run, clean_environment, execute, setting_variables

FAKE = BUILD / "test/fake"
APP = FAKE / "app"
SANITIZE = os.environ.get("TEST_SANITIZE", "")
LONG = bool(os.environ.get("TEST_LONG"))  # the full form of tests that repeat
REAL_CUPTI = os.environ.get("TEST_CUPTI", "/usr/local/cuda/lib64/libcupti.so.13")
INJECTED = {"CUDA_INJECTION64_PATH": LIBRARY, "NVTX_INJECTION64_PATH": LIBRARY}
FAULTY = dict.fromkeys(INJECTED, FAKE / "libgpuprof-faulty.so")  # see test/fake/faults.c
START, STOP = (f"call libcuda.so.1 cuProfiler{verb}" for verb in ("Start", "Stop"))

# A launch of this graph is reckoned to cost 0.2 to 0.8 ms of the budget.
BIG_GRAPH = """init ; begin_capture stream=1 ; launch node ns=100 times=1000 stream=1
end_capture stream=1 ; instantiate"""
# With overhead=0%, known launches are not traced after this. Launches that fail are paid for like
# any, but leave no records to be processed.
SPEND = f"""{BIG_GRAPH} ; graph ; sync ; repeat 500 ; graph fails=1 ; done
sleep 7 ; repeat 9 ; graph ; sync ; done"""

plain_only = pytest.mark.skipif(bool(SANITIZE), reason="needs a library without a sanitizer")
forks_with_threads = pytest.mark.skipif(
    bool(SANITIZE), reason="a sanitizer's own locks can stay held in the child"
)
uses_signals = pytest.mark.skipif(SANITIZE == "thread", reason="TSan defers signal handlers")
too_big_for_tsan = pytest.mark.skipif(
    SANITIZE == "thread", reason="smaller tests run the same threads in a fraction of the time"
)


def fake_environment():
    return clean_environment() | {
        "LD_LIBRARY_PATH": FAKE,
        "FAKE_HOST_CUPTI": REAL_CUPTI,
        "FAKE_HOST_ANSWERS": FAKE / "answers",
        "GPUPROF_CUPTI": FAKE / "libcupti.so.13",
        "ASAN_OPTIONS": "verify_asan_link_order=0:intercept_tls_get_addr=0:handle_sigill=1",
        "LSAN_OPTIONS": f"suppressions={os.path.dirname(__file__)}/leaks.supp:print_suppressions=0",
        "TSAN_OPTIONS": f"suppressions={os.path.dirname(__file__)}/races.supp:"
        "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0",
    }


def word(text):
    """Any text or bytes, as one word of a script."""
    return quote(text, safe="")


class Spawned(subprocess.Popen):
    """A test that fails would otherwise wait for its program, which may be waiting for the test."""

    def __exit__(self, failure, *rest):
        if failure:
            self.kill()
        return super().__exit__(failure, *rest)


class Machine:
    """A directory in which scripts run. A script's commands end at a newline or at ` ; `."""

    def __init__(self, directory):
        self.directory = directory
        self.serial = itertools.count()
        self.variables = {}  # for all its programs

    def script(self, text):
        lines = (line.strip() for line in text.replace(" ; ", "\n").splitlines())
        path = self.directory / f"script-{next(self.serial)}"
        path.write_text("".join(f"{line}\n" for line in lines if line))
        return path

    def environment(self, env, settings):
        usual = fake_environment() | INJECTED | self.variables
        return usual | setting_variables(settings) | (env or {})

    def execute(self, command, env=None, status=0, **settings):
        done = execute(command, self.directory, self.environment(env, settings), status)
        assert "Sanitizer" not in done.stderr and "violation" not in done.stderr, done.stderr
        return Run(self.directory, done)

    def profile(self, script, env=None, status=0, counters="off", **settings):
        return self.execute([APP, self.script(script)], env, status, counters=counters, **settings)

    def gpuprof(self, *words, env=None, status=0):
        return self.execute([GPUPROF, *words], dict.fromkeys(INJECTED) | (env or {}), status)

    def spawn(self, command, env=None, stderr=subprocess.PIPE, **settings):
        variables = self.environment(env, settings)
        return Spawned(
            [str(part) for part in command],
            cwd=self.directory,
            env={name: str(value) for name, value in variables.items() if value is not None},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def calls(self):
        """The CUPTI calls of a run that had FAKE_LOG=calls, each with its detail."""
        lines = (self.directory / "calls").read_text().splitlines()
        return [(name, int(detail)) for name, detail in map(str.split, lines)]


def eventually(condition, seconds=20, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)
