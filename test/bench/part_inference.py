"""Cost and accuracy under default settings, from one run of each workload.

A workload has a process under gpuprof and some for reference, which take turns on the GPU. The cost
is a ratio of mean times, because a median would hide the few units that are traced. The references
get shorter turns, so that the profiled process is seldom idle.
"""

import math
import random
import sys
import time
from dataclasses import dataclass
from statistics import median, stdev

from accuracy import blank_share, kernels_per_instance
from bench.parts import PROGRAMS, WORK, directory_for, failing_alone, pick_rows, save_report, show
from bench.turns import Subject
from decode_sizes import product_dram
from harness import LIBRARY, Run

PROFILED_S = 10
PROFILED_TURN_FACTOR = 4
UNTIMED_S = 0.005  # at the start of each turn
COMPILER_CACHE = WORK / "inductor"

TOOLS = {
    "native": {},
    "floor": {"CUDA_INJECTION64_PATH": PROGRAMS / "floor.so", "FLOOR_IDLE": 1},
    "counting": {"CUDA_INJECTION64_PATH": PROGRAMS / "floor.so", "FLOOR_COUNTING": 1},
    "gpuprof": {"CUDA_INJECTION64_PATH": LIBRARY},
    # Only one process can have the counters.
    "unlimited": {
        "CUDA_INJECTION64_PATH": LIBRARY,
        "GPUPROF_OVERHEAD": "unlimited",
        "GPUPROF_COUNTERS": "off",
    },
}


@dataclass
class Workload:
    """worker.py builds it."""

    range: str  # around each unit
    against: str
    target: float
    turn_s: float = 0.04  # of a reference
    tools: tuple = ("native", "floor", "gpuprof", "unlimited")
    has_products: bool = False


NO_FLOOR = ("native", "gpuprof", "unlimited")
WORKLOADS = {
    "queued": Workload("token", "native", 1.01, tools=NO_FLOOR, has_products=True),
    "waited": Workload("token", "floor", 1.02, has_products=True),
    "eager": Workload("step", "native", 1.04, tools=tuple(TOOLS)),
    "storm": Workload("storm", "native", 1.2, tools=tuple(TOOLS)),
    "training": Workload("step", "native", 1.01, turn_s=0.15, tools=NO_FLOOR),
    "compiled": Workload("token", "floor", 1.02),
}

# The reports of the default runs so far, by workload.
reports = {}


class Player:
    """A tool's process for one workload, and the times of its turns."""

    def __init__(self, name, tool):
        command = [sys.executable, "-m", "bench.worker", name]
        env = TOOLS[tool] | {"TORCHINDUCTOR_CACHE_DIR": COMPILER_CACHE}
        self.subject = Subject(directory_for(f"inference/{name}/{tool}"), tool, command, env)
        self.unit_count = 0
        self.unit_s = []

    def take_turn(self, untimed_count, count):
        """Returns the seconds for a unit."""
        self.subject.request(f"{untimed_count} {count}")
        self.unit_count += untimed_count + count
        return float(self.subject.reply(30)) / count

    def report(self):
        self.subject.finish()
        return save_report(Run(self.subject.directory, None))


def build_workload(name, players):
    waiting = [player.subject for player in players.values()]

    # One process compiles, so that all run the same kernels. The others find them in the cache.
    groups = [waiting]
    if name == "compiled" and not any(COMPILER_CACHE.glob("fxgraph/*")):
        groups = [waiting[:1], waiting[1:]]

    for group in groups:
        for subject in group:
            subject.request("build")
        for subject in group:
            subject.reply(240)


def take_turns(workload, players):
    """Returns the seconds that were timed under gpuprof."""
    unit_s = min(players["native"].take_turn(2, 5) for _ in range(3))
    untimed_count = max(2, round(UNTIMED_S / unit_s))
    counts = dict.fromkeys(players, math.ceil(workload.turn_s / unit_s))
    counts["gpuprof"] *= PROFILED_TURN_FACTOR

    for tool, player in players.items():
        player.take_turn(untimed_count, counts[tool])

    order = list(players)
    shuffler = random.Random(0)
    profiled_s = 0
    while profiled_s < PROFILED_S:
        for tool in order:
            players[tool].unit_s.append(players[tool].take_turn(untimed_count, counts[tool]))
        profiled_s += players["gpuprof"].unit_s[-1] * counts["gpuprof"]

        # No tool always comes after the same other one.
        shuffler.shuffle(order)
    return profiled_s


def show_cost(name, players):
    workload = WORKLOADS[name]
    for tool, against in [
        ("gpuprof", "native"),
        ("gpuprof", "floor"),
        ("gpuprof", "counting"),
        ("floor", "native"),
        ("counting", "native"),
        ("unlimited", "native"),
    ]:
        if tool not in players or against not in players:
            continue

        ours, theirs = players[tool].unit_s, players[against].unit_s
        ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
        half = len(ours) // 2  # by then the budget's first funds are spent
        detail = (
            f"{sum(ours) / len(ours) * 1e3:.4g} ms for {sum(theirs) / len(theirs) * 1e3:.4g}; "
            f"+-{stdev(ratios) / math.sqrt(len(ratios)):.3f}; "
            f"median {median(ratios):.3f} of {len(ratios)} turns; "
            f"second half {sum(ours[half:]) / sum(theirs[half:]):.3f}"
        )
        target = workload.target if (tool, against) == ("gpuprof", workload.against) else None
        show(f"{name}, {tool} over {against}", sum(ours) / sum(theirs), "x", target, detail=detail)


def show_values(name, report):
    show(f"{name}, kernel time without a value", 100 * blank_share(report), "%", 1)
    if not WORKLOADS[name].has_products:
        return

    for product, (measured_pct, expected_pct) in product_dram(report).items():
        if measured_pct is None:
            measured_pct = math.nan
        error = abs(measured_pct - expected_pct)
        detail = f"{measured_pct:.1f} for {expected_pct:.1f}"
        show(f"{name}, DRAM % of the product '{product}'", error, "points", 2, detail=detail)


def show_totals(name, report, whole, unit_count):
    """`whole` is the report of a run that traced everything, and that had fewer units."""
    path = WORKLOADS[name].range
    row, whole_row = report.range(path), whole.range(path)
    show(f"{name}, the range's count, off by", abs(row["count"] - unit_count), at_most=0)

    ours, theirs = kernels_per_instance(report, path), kernels_per_instance(whole, path)
    per_unit = row["kernel_count"] / row["count"]
    whole_per_unit = whole_row["kernel_count"] / whole_row["count"]
    wrong = sum(abs(ours[key] - theirs[key]) for key in ours | theirs)
    wrong_count = max(wrong, abs(per_unit - whole_per_unit)) * row["count"]
    detail = f"{per_unit:g} a {path} for {whole_per_unit:g}"
    show(
        f"{name}, kernel counts against unlimited, off by", float(wrong_count), "", 0, None, detail
    )

    unit_ns = row["gpu_time_ns"] / row["count"]
    whole_unit_ns = whole_row["gpu_time_ns"] / whole_row["count"]
    error_pct = 100 * abs(unit_ns / whole_unit_ns - 1)
    detail = f"{unit_ns / 1e3:.1f} us for {whole_unit_ns / 1e3:.1f}"
    show(f"{name}, GPU time against unlimited, off by", error_pct, "%", 1, detail=detail)

    detail = f"{row['traced_count']} of {row['count']}"
    show(f"{name}, traced", 100 * row["traced_count"] / row["count"], "%", detail=detail)


def measure(name, players):
    start_s = time.monotonic()
    build_workload(name, players)
    profiled_s = take_turns(WORKLOADS[name], players)
    show_cost(name, players)

    report = reports[name] = players["gpuprof"].report()
    with failing_alone(f"{name}, values"):
        show_values(name, report)
    with failing_alone(f"{name}, totals"):
        whole = players["unlimited"].report()
        show_totals(name, report, whole, players["gpuprof"].unit_count)

    for warning in report["warnings"]:
        print(f"  {name}, warning: {warning}")
    seconds = time.monotonic() - start_s
    print(f"  {name} took {seconds:.0f} s, with {profiled_s:.1f} s under gpuprof", flush=True)


def stop(players):
    for player in players.values():
        player.subject.kill()


def bench_inference(*names):
    """Default settings: cost and accuracy from one run. The floor is CUPTI, attached and idle"""
    names = [name for name in pick_rows(WORKLOADS, names) if name not in reports]

    # All import PyTorch at once, before anything is timed. Each starts CUDA when its row begins.
    rows = {name: {tool: Player(name, tool) for tool in WORKLOADS[name].tools} for name in names}
    try:
        imported = []
        for name, players in rows.items():
            with failing_alone(name):
                for player in players.values():
                    player.subject.reply(120)
                imported.append(name)

        for name in imported:
            with failing_alone(name):
                measure(name, rows[name])
            stop(rows[name])
    finally:
        for players in rows.values():
            stop(players)
