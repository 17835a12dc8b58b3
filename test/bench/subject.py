"""Runs workloads on request, so that processes under different tools can take turns on the GPU.

Reads a workload's name from the first named pipe, and writes its seconds per unit to the second.
"""

import contextlib
import ctypes
import os
import sys
import time
from statistics import median

import torch
from gpu.train_step import run_steps, small_step, transformer_step


def pinned(function, *arguments):
    """Launching costs more on some cores than on others, so every tool's process uses the same."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        return function(*arguments)
    finally:
        os.sched_setaffinity(0, cores)


def seconds_to_queue(step):
    """The host's part of a step. Where it exceeds the GPU's, the step is bound by launches."""
    times = []
    for _ in range(9):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        torch.cuda.synchronize()
    return median(times)


def main():
    library, requests_path, replies_path, tool = sys.argv[1:]
    transformer, small = transformer_step(), small_step()
    storm = ctypes.CDLL(library).storm
    storm.restype = ctypes.c_double
    storm(100, True)
    workloads = {
        "storm": lambda: pinned(storm, 15_000, False) / 15_000,
        "graph": lambda: pinned(storm, 50_000, True) / 50_000,
        "transformer": lambda: run_steps(transformer, 100, "step") / 100,
        "transformer's host time": lambda: seconds_to_queue(transformer),
        "small": lambda: run_steps(small, 40, "small step") / 40,
    }
    with open(requests_path) as requests, open(replies_path, "w") as replies:
        print("ready", file=replies, flush=True)
        for request in requests:
            with torch.profiler.profile() if tool == "torch.profiler" else contextlib.nullcontext():
                seconds = workloads[request.strip()]()
            print(seconds, file=replies, flush=True)


if __name__ == "__main__":
    main()
