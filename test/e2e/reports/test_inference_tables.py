"""Folded layers, classes of kernels, p95, and throughput over wall time."""

import csv
import io
import json
import random
import re

import pytest
from fake_machine import word
from harness import ROOT, Report
from pytest import approx


def ranges_of(names_and_us):
    """Three of each: a range whose only instance the host holds up would stand out."""
    ranges = " ; ".join(f"push {word(name)} ; launch k us={us} ; pop" for name, us in names_and_us)
    return f"repeat 3 ; {ranges} ; done"


def layer(name, mlp_us=40):
    return f"""push {name} ; push attn ; launch nvjet_qkv us=20
    launch flash_fwd_kernel us=10 ; pop
    push mlp ; launch nvjet_up us={mlp_us} ; launch silu_kernel us=5 ; pop ; pop"""


def model(machine, slow_layer=None):
    """The first token loads the kernels. With five, one more delay does not move a median."""
    layers = " ; ".join(layer(f"layer{n}", 80 if n == slow_layer else 40) for n in range(32))
    return machine.profile(f"init ; repeat 5 ; push token ; {layers} ; pop ; done ; sync")


def table(text, heading):
    """The rows of the table with this first heading, as cells. A name keeps its indent."""
    (block,) = (part for part in text.split("\n\n") if part.startswith(f"{heading} "))
    return [re.split(r"(?<=\S)  +", line) for line in block.splitlines()]


def tree(text):
    return [row[0] for row in table(text, "range")[1:]]


def folded_paths(run, *flags):
    return sorted(row["path"] for row in run.report(*flags)["folded_ranges"])


def test_numbered_layers_share_a_row_and_their_children_are_merged(machine):
    run = model(machine)
    assert tree(run.stderr) == ["token", "  layer{0..31}", "    mlp", "    attn"]
    assert table(run.stderr, "range")[3][1:4] == ["160", "7.20 ms", "45.0 us"]
    assert "--unfold" in run.stderr

    report = run.report()
    layers, mlp, attn = report["folded_ranges"]
    assert (layers["path"], mlp["path"]) == ("token/layer{0..31}", "token/layer{0..31}/mlp")
    assert (layers["member_count"], layers["count"], layers["gpu_time_ns"]) == (32, 160, 12e6)
    assert [row["folded_parent"] for row in (layers, mlp, attn)] == [None, 0, 0]
    assert report["ranges"][attn["parent"]]["path"] == "token"
    assert [(k["name"], k["count"]) for k in mlp["kernels"]] == [
        ("nvjet_up", 160),
        ("silu_kernel", 160),
    ]

    assert len(report["ranges"]) == 1 + 32 * 3
    assert report.range("token/layer9/attn")["folded_into"] == 2
    assert report.range("token")["folded_into"] is None
    rows = csv.DictReader(io.StringIO(run.text("-f", "csv").stdout))
    folds = {row["path"]: row["folded_path"] for row in rows}
    assert (folds["token"], folds["token/layer9/mlp"]) == ("", "token/layer{0..31}/mlp")


def test_unfold_lists_each_layer(machine):
    run = model(machine)
    for flags in ([], ["--show", "ranges"]):
        names = tree(run.text("--unfold", "--top", 0, *flags).stdout)
        assert len(names) == 1 + 32 * 3 and "  layer31" in names


def test_a_layer_that_stands_out_keeps_its_row(machine):
    names = tree(model(machine, slow_layer=7).stderr)
    assert names[1::3] == ["  layer{0..6,8..31}", "  layer7"]


def test_roots_whose_parents_are_filtered_out_fold_by_their_paths(machine):
    report = model(machine).report("--ranges", "attn")
    (row,) = report["folded_ranges"]
    assert (row["path"], row["name"], row["count"]) == ("token/layer{0..31}/attn", "attn", 160)


FOLDS = {
    "layers.{0..5}": [f"layers.{n}" for n in range(6)],
    "block_{07..11}": [f"block_{n:02}" for n in range(7, 12)],
    "Layer {1..4} attn": [f"Layer {n} attn" for n in range(1, 5)],
    "h{0..3}.fc1": [f"h{n}.fc1" for n in range(4)],
    "h{0..3}.fc2": [f"h{n}.fc2" for n in range(4)],
    "moe{0..3}.expert{0..4}": [f"moe{n}.expert{m}" for n in range(4) for m in range(5)],
    "global{3,7,...,19}": [f"global{n}" for n in range(3, 20, 4)],
}
APART = [
    *(f"gemm_{n}" for n in (512, 1024, 2048, 4096, 8192)),
    *(f"tile_{n}" for n in (8, 16, 24, 32, 40)),
    *(f"fp{n}" for n in (4, 8, 16, 32, 64)),
    *(f"batch_size={n}" for n in range(1, 6)),
    *(f"conv{n}x{n}" for n in range(1, 6)),
    *(f"stage{n}" for n in range(3)),
]


def test_indexes_fold_and_other_numbers_stay_apart(machine):
    names = [name for members in FOLDS.values() for name in members] + APART
    run = machine.profile(f"init ; launch k us=10 ; {ranges_of((n, 10) for n in names)} ; sync")
    assert folded_paths(run) == sorted(FOLDS)


def test_two_kinds_of_layer_get_a_row_each(machine):
    layers = [(f"layer{n}", 10 if n < 4 else 50) for n in range(12)]
    run = machine.profile(f"init ; launch k us=10 ; {ranges_of(layers)} ; sync")
    assert folded_paths(run) == ["layer{0..3}", "layer{4..11}"]


@pytest.mark.parametrize("seed", range(4))
def test_a_fold_has_the_sums_of_its_members(machine, seed):
    choose = random.Random(seed)

    def level(depth):
        names = [f"{stem}{n}" for stem in "ab" for n in range(choose.choice([1, 4, 5]))]
        inside = [level(depth - 1) if depth else "launch k us=2" for _ in range(2)]
        return " ; ".join(f"push {name} ; {choose.choice(inside)} ; pop" for name in names)

    report = machine.profile(f"init ; {level(2)} ; sync").report()
    assert report["folded_ranges"]
    for index, fold in enumerate(report["folded_ranges"]):
        members = [row for row in report["ranges"] if row["folded_into"] == index]
        assert len(members) == fold["member_count"]
        assert {row["depth"] for row in members} == {fold["depth"]}
        for key in ("count", "kernel_count", "gpu_time_ns", "wall_time_ns"):
            assert fold[key] == sum(row[key] for row in members)


def test_kernels_are_grouped_by_class(machine):
    script = f"init ; push token ; {layer('only')} ; launch ncclDevKernel_AllReduce us=25"
    run = machine.profile(f"{script} ; pop ; sync")
    expected = {"gemm": 60, "communication": 25, "attention": 10, "elementwise": 5}
    shown = {row[0]: row[3] for row in table(run.stderr, "class")[1:]}
    assert {name: float(share[:-1]) for name, share in shown.items()} == expected

    report = run.report()
    times_ns = {name: 1000 * us for name, us in expected.items()}
    assert {row["class"]: row["gpu_time_ns"] for row in report["classes"]} == times_ns
    assert report.range("token")["class_time_ns"] == times_ns
    assert report.kernel("flash_fwd_kernel")["class"] == "attention"
    rows = csv.DictReader(io.StringIO(run.text("-f", "csv").stdout))
    assert {row["class"] for row in rows} == {"", *expected}

    corrected = run.report("--communication", "silu_kernel")
    assert corrected.kernel("silu_kernel")["class"] == "communication"


def test_p95_is_shown_once_there_are_enough_launches(machine):
    run = machine.profile("init ; launch k us=10 times=90 ; launch k us=50 times=10 ; sync")
    heading, row = table(run.stderr, "kernel")
    assert float(row[heading.index("p95")].split()[0]) == approx(50, rel=0.01)
    assert "p95" not in machine.profile("init ; launch k us=10 times=5 ; sync").stderr


WORK = "launch gemm us=1000 dram=80 sm=50 tensor=40"


def test_throughput_over_wall_time_counts_the_gaps(machine):
    script = f"init ; repeat 25 ; push token ; {WORK} ; sync ; sleep 3 ; pop ; done"
    run = machine.profile(script, counters="sample")
    token = run.report().range("token")
    share = 1e6 / token["wall_time"]["median_ns"]
    assert share < 0.26 and token["dram_pct"] == approx(80, abs=1)
    for key in ("dram_pct", "dram_gb_per_s", "tensor_pct"):
        assert token[f"wall_{key}"] == approx(token[key] * share, rel=0.01) and token[key] > 0

    heading, row = table(run.stderr, "over wall time")
    assert float(row[heading.index("DRAM %")]) == approx(token["wall_dram_pct"], abs=0.06)
    assert table(run.text("--show", "wall").stdout, "over wall time")[1] == row


def test_a_range_that_only_queues_work_is_judged_by_its_span_on_the_gpu(machine):
    script = f"init ; repeat 25 ; push token ; {WORK} ; {WORK} ; pop ; done ; sync"
    token = machine.profile(script, counters="sample").report().range("token")
    assert token["wall_time"]["median_ns"] < token["gpu_span"]["median_ns"]
    assert token["wall_dram_pct"] == approx(80, abs=1.5)


def test_kernels_that_run_at_once_count_their_time_once(machine):
    both = "launch a us=1000 dram=30 stream=1 ; launch b us=1000 dram=40 stream=2"
    script = f"init ; repeat 25 ; push token ; {both} ; sync ; sleep 3 ; pop ; done"
    token = machine.profile(script, counters="sample").report().range("token")
    assert token["wall_dram_pct"] == approx(70 * 1e6 / token["wall_time"]["median_ns"], rel=0.1)


def test_a_real_recording_is_set_against_its_gpus_peak(machine):
    demo = ROOT / "examples/recording"
    report = Report(json.loads(machine.gpuprof("report", demo, "-f", "json").stdout))
    peak, step = report["devices"][0]["peak_dram_gb_per_s"], report.range("step")
    assert step["wall_dram_pct"] == approx(100 * step["wall_dram_gb_per_s"] / peak, abs=0.5)

    # A step reads and writes 268 MB twice, and a little of that stays in L2.
    moved_bytes = step["wall_dram_gb_per_s"] * step["wall_time"]["median_ns"]
    assert moved_bytes == approx(4 << 28, rel=0.05)
    assert f"peaks at {peak:,.0f} GB/s" in machine.gpuprof("report", demo).stdout
