"""Accuracy against ncu, and the cost to a program, on a real GPU."""

import json
import time
from statistics import mean, median

from accuracy import ncu_on_zoo, zoo_errors
from bench.parts import PROGRAMS, directory_for, profile, show, spread
from bench.turns import time_in_turns
from harness import BUILD, LIBRARY, Run, clean_environment, execute

EDGES = BUILD / "test/gpu/edges"
ZOO = BUILD / "test/gpu/zoo"


def bench_zoo():
    """The zoo's ten long kernels against ncu, in points of SM % and memory %"""
    reference = ncu_on_zoo(directory_for("zoo-ncu"), ZOO)
    runs = [zoo_errors(profile("zoo", [ZOO, 200]).report(), reference) for _ in range(3)]
    means = [mean(errors.values()) for errors in runs]
    worst = [max(errors.values()) for errors in runs]
    show("sample, mean error", median(means), "points", 1.5, detail=spread(means))
    show("sample, worst error", median(worst), "points", 3, detail=spread(worst))
    for method in ("replay", "rotate"):
        report = profile("zoo", [ZOO, 14], GPUPROF_COUNTERS=method).report()
        show(f"{method}, worst error", max(zoo_errors(report, reference).values()), "points", 1.5)


def bench_pytorch():
    """Time per launch or step with every kernel traced: the median, and its ratio to native"""
    directory = directory_for("pytorch")
    for workload, by_tool in time_in_turns(directory).items():
        scale, unit = (1e6, "us") if workload in ("storm", "graph") else (1e3, "ms")
        medians = {tool: median(times) for tool, times in by_tool.items()}
        for tool, times in by_tool.items():
            detail = f"{medians[tool] * scale:.4g} {unit}; {spread(times, scale)}"
            target = 1.01 if (workload, tool) == ("transformer", "gpuprof") else None
            show(
                f"{workload}, {tool}", medians[tool] / medians["native"], "x", target, detail=detail
            )
        for rival, target in (("floor", 1.05), ("nsys", 1), ("torch.profiler", 1)):
            if workload == "storm" and rival in medians:
                show(
                    f"storm, gpuprof over {rival}", medians["gpuprof"] / medians[rival], "x", target
                )
    run = Run(directory, None)
    total = run.live_report()["total"]
    size = run.files(".gpuprof")[0].stat().st_size
    show("that run's recording, per kernel", size / total["kernel_count"], "bytes", 32)
    show("that run's kernels without a time", total["untimed_count"])


def slowest_timing_ms(library):
    env = clean_environment() | {"CUDA_INJECTION64_PATH": library}
    return float(execute([EDGES, "timed"], directory_for("timed"), env).stdout.split()[0])


def bench_timed():
    """The slowest of 16 launches that a program times with events, after a long wait"""
    libraries = {"native": None, "floor": PROGRAMS / "floor.so", "gpuprof": LIBRARY}
    runs = [{tool: slowest_timing_ms(path) for tool, path in libraries.items()} for _ in range(5)]
    native_ms = median(run["native"] for run in runs)
    for tool, target in (("floor", None), ("gpuprof", 1.2)):
        ratios = [run[tool] / native_ms for run in runs]
        detail = f"{spread(ratios)} of {native_ms:.3f} ms"
        show(f"{tool} over native", median(ratios), "x", target, detail=detail)


def run_steady(seconds, profiled):
    env = clean_environment() | {"CUDA_INJECTION64_PATH": LIBRARY if profiled else None}
    directory = directory_for("steady")
    start_s = time.monotonic()
    cost = json.loads(execute([PROGRAMS / "steady", seconds], directory, env).stdout)
    cost["exit_s"] = time.monotonic() - cost["last_s"]
    return cost | {"start_s": cost["first_s"] - start_s}


def bench_process():
    """What the default mode adds to a process"""
    pairs = [(run_steady(0.02, False), run_steady(0.02, True)) for _ in range(7)]
    native = {key: median(pair[0][key] for pair in pairs) for key in pairs[0][0]}
    for what, key, target in (("start-up", "start_s", 0.4), ("exit of a short run", "exit_s", 0.3)):
        added = [profiled[key] - native[key] for _, profiled in pairs]
        show(what, median(added), "s", target, detail=spread(added))
    short, long = run_steady(2.5, True), run_steady(25, True)
    show("exit after 25 s", long["exit_s"] - native["exit_s"], "s", 0.3)
    show("CPU of its threads over 25 s", 100 * long["cpu_s"] / 25, "% core", 25)
    show("memory after 2.5 s", short["peak_mb"] - native["peak_mb"], "MB", 200)
    show("memory after 25 s", long["peak_mb"] - native["peak_mb"], "MB", 200)
