"""Times the workloads under each tool, in turns, so that the GPU's drift hits all tools alike."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from glob import glob

from harness import BUILD, LIBRARY, ROOT, clean_environment

REPEATS = {"storm": 31, "graph": 7, "transformer": 7, "small": 7}
PROFILER_STEP_REPEATS = 1  # after training steps it takes seconds to stop


def find_nsys():
    beside_ncu = glob("/opt/nvidia/nsight-compute/*/host/target-linux-x64/nsys")
    return shutil.which("nsys") or next(iter(beside_ncu), None)


class Subject:
    def __init__(self, directory, tool, prefix=(), env=None):
        self.tool = tool
        pipes = [directory / f"{tool}.{way}" for way in ("requests", "replies")]
        for pipe in pipes:
            os.mkfifo(pipe)
        self.requests, self.replies = (os.open(pipe, os.O_RDWR) for pipe in pipes)
        script = [sys.executable, ROOT / "test/bench/subject.py", BUILD / "test/bench/storm.so"]
        with open(directory / f"{tool}.log", "w") as log:
            self.process = subprocess.Popen(
                [*prefix, *script, *pipes, tool],
                cwd=directory,
                env=clean_environment() | {"PYTHONPATH": str(ROOT / "test")} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def reply(self):
        deadline = time.monotonic() + 90
        while not select.select([self.replies], [], [], 0.5)[0]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"no answer under {self.tool}; see {self.tool}.log")
        return os.read(self.replies, 100)

    def time(self, workload):
        os.write(self.requests, f"{workload}\n".encode())
        return float(self.reply())

    def finish(self):
        """Only gpuprof's output is wanted, and the others take long to write theirs."""
        os.close(self.requests)
        if self.tool != "gpuprof":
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
    times = {workload: {subject.tool: [] for subject in subjects} for workload in REPEATS}
    try:
        for subject in subjects:
            subject.reply()
        for workload, repeats in REPEATS.items():
            for repeat in range(-1, repeats):  # the first is a warm-up
                shift = repeat % len(subjects)
                for subject in subjects[shift:] + subjects[:shift]:
                    if (
                        subject.tool != "torch.profiler"
                        or workload in ("storm", "graph")
                        or repeat < PROFILER_STEP_REPEATS
                    ):
                        seconds = subject.time(workload)
                        times[workload][subject.tool] += [seconds] * (repeat >= 0)
    finally:
        for subject in subjects:
            subject.finish()
    return times
