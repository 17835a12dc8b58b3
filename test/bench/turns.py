"""Times the workloads under each tool, in turns, so that the GPU's drift hits all tools alike."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from glob import glob

from harness import BUILD, LIBRARY, ROOT, clean_environment

REPEATS = {"storm": 31, "graph": 7, "transformer": 9, "transformer, queued": 9, "small": 7}
PROFILER_STEP_REPEATS = 1  # after training steps it takes seconds to stop


def find_nsys():
    beside_ncu = glob("/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys")
    return shutil.which("nsys") or next(iter(beside_ncu), None)


class NoAnswerError(Exception):
    pass


class Subject:
    def __init__(self, directory, tool, prefix=(), env=None):
        self.tool = tool
        self.finished = False
        self.log = directory / f"{tool}.log"
        pipes = [directory / f"{tool}.{way}" for way in ("requests", "replies")]
        for pipe in pipes:
            os.mkfifo(pipe)
        self.requests, self.replies = (os.open(pipe, os.O_RDWR) for pipe in pipes)
        script = [sys.executable, ROOT / "test/bench/subject.py", BUILD / "test/bench/storm.so"]
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                [*prefix, *script, *pipes, tool],
                cwd=directory,
                env=clean_environment() | {"PYTHONPATH": str(ROOT / "test")} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def reply(self, seconds):
        deadline = time.monotonic() + seconds
        while not select.select([self.replies], [], [], 0.5)[0]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                state = "hung" if self.process.poll() is None else "ended"
                raise NoAnswerError(f"{self.tool} {state}: {self.log.read_text()[-500:]}")
        return os.read(self.replies, 100)

    def time(self, workload):
        os.write(self.requests, f"{workload}\n".encode())
        try:
            return float(self.reply(45 if self.tool == "torch.profiler" else 15))
        except NoAnswerError as error:
            if self.tool != "nsys":
                raise
            print(f"  no more turns after {workload}, since {error}", flush=True)
            self.finish()
            return None

    def finish(self):
        """Only gpuprof's output is wanted, and the others take long to write theirs."""
        if self.finished:
            return
        self.finished = True
        os.close(self.requests)
        if self.tool != "gpuprof":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(60)


def time_in_turns(directory):
    """Seconds per launch or step: a list for each workload and tool."""
    floor = str(BUILD / "test/bench/floor.so")
    subjects = [
        Subject(directory, "native"),
        Subject(directory, "gpuprof", env={"CUDA_INJECTION64_PATH": str(LIBRARY)}),
        Subject(directory, "floor", env={"CUDA_INJECTION64_PATH": floor}),
        Subject(
            directory,
            "floor with transfers",
            env={"CUDA_INJECTION64_PATH": floor, "FLOOR_TRANSFERS": "1"},
        ),
        Subject(directory, "torch.profiler"),
    ]
    if nsys := find_nsys():
        flags = ["profile", "-t", "cuda,nvtx", "-s", "none", "--cuda-graph-trace", "node"]
        subjects.append(Subject(directory, "nsys", [nsys, *flags]))
    times = {workload: {} for workload in REPEATS}
    try:
        for subject in subjects:
            subject.reply(90)
        for workload, repeats in REPEATS.items():
            for repeat in range(-1, repeats):  # the first is a warm-up
                shift = repeat % len(subjects)
                for subject in subjects[shift:] + subjects[:shift]:
                    if not subject.finished and (
                        subject.tool != "torch.profiler"
                        or workload in ("storm", "graph")
                        or repeat < PROFILER_STEP_REPEATS
                    ):
                        seconds = subject.time(workload)
                        if seconds and repeat >= 0:
                            times[workload].setdefault(subject.tool, []).append(seconds)
    finally:
        for subject in subjects:
            subject.finish()
    return times
