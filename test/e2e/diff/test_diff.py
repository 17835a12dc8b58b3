"""gpuprof diff: its sides, rows and formats. test_regressions.py has what passes and what fails."""

import csv
import io
import json
import random
import shutil

import pytest
from fake_machine import APP, eventually, plain_only
from recording import block, blocks


def instances(times_us, name="step", kernel="k", options=""):
    return " ; ".join(
        f"push {name} ; launch {kernel} ns={round(us * 1000)} {options} ; pop ; sync"
        for us in times_us
    )


def steady(us, **named):
    return instances([us] * 6, **named)


def jittered(us, seed):
    """Three dozen instances with 2% of noise, after a first one that is far slower."""
    noise = random.Random(seed)
    return instances([50 * us] + [noise.gauss(us, us / 50) for _ in range(36)])


def record(machine, side, *scripts, **settings):
    for script in scripts:
        machine.profile(f"init ; {script}", output=side, **settings)


def diff(machine, *flags, status=0):
    return machine.gpuprof("diff", "base", "new", *flags, status=status)


def gate(machine, *flags, status):
    done = diff(machine, "--fail-above", "5", "--format", "json", *flags, status=status)
    result = json.loads(done.stdout)
    assert result["passed"] == (status == 0) == (not result["failures"])
    return result


def only_range(result):
    (point,) = result["points"]
    (row,) = point["ranges"]
    return row


@pytest.mark.alone
def test_two_single_runs_of_one_program_pass(machine):
    record(machine, "base", jittered(100, seed=1))
    record(machine, "new", jittered(100, seed=2))
    result = gate(machine, status=0)
    row = only_range(result)
    assert (row["verdict"], row["noise_from"], row["base_count"]) == ("unchanged", "instances", 37)
    assert result["warnings"] == []
    assert "spread of instances" in diff(machine).stdout


def tokens(count, repeats, us=50):
    layer = f"repeat {repeats} ; push layer ; launch gemm us={us} ; pop ; done"
    loop = f"repeat {count} ; push token ; {layer} ; launch head us=50 ; pop ; sync ; done"
    return f"launch load us=5 ; {loop}"


@pytest.mark.parametrize(
    ("repeats", "us", "ratio", "verdict", "words"),
    [
        (12, 50, 3, "more_often", "  runs 3.0\u00d7 as often"),
        (12, 100, 3, "more_often", "  slower, runs 3.0\u00d7 as often"),
        (1, 50, 0.25, "less_often", "  runs 0.25\u00d7 as often"),
        (4, 50, 1, "unchanged", "  within noise"),
    ],
)
def test_counts_are_compared_per_instance_of_the_loop(machine, repeats, us, ratio, verdict, words):
    record(machine, "base", tokens(20, 4))
    record(machine, "new", tokens(8, repeats, us))

    (point,) = json.loads(diff(machine, "--format", "json").stdout)["points"]
    rows = {row.get("path", row.get("name")): row for row in point["ranges"] + point["kernels"]}
    counts = {name: (row["count_ratio"], row["count_verdict"]) for name, row in rows.items()}
    assert counts["gemm"] == counts["token/layer"] == (ratio, verdict)
    assert counts["token"] == counts["head"] == counts["load"] == (1, "unchanged")
    assert rows["gemm"]["verdict"] == ("unchanged" if us == 50 else "slower")

    text = diff(machine).stdout
    (line,) = (line for line in text.splitlines() if line.startswith("gemm"))
    assert words in line and words.strip() in diff(machine, "--format", "markdown").stdout
    assert ("for each instance of the main loop" in text) == (ratio != 1)


def test_a_planted_slow_down_fails_but_only_under_a_gate_below_it(machine):
    record(machine, "base", jittered(100, seed=1))
    record(machine, "new", jittered(110, seed=2))
    row = only_range(gate(machine, status=1))
    assert (row["verdict"], row["gate"]) == ("slower", "failed")
    assert row["change_pct"] == pytest.approx(10, abs=2)
    assert "FAILED the gate of 5%" in diff(machine, "--fail-above=5%", status=1).stdout
    assert "PASSED the gate of 15%" in diff(machine, "--fail-above=15").stdout
    assert json.loads(diff(machine, "-f", "json").stdout)["passed"] is None
    assert "faster" in machine.gpuprof("diff", "new", "base", "--fail-above", "5").stdout


@pytest.mark.parametrize(
    ("base", "new", "verdict", "status"),
    [
        ((99, 100, 101), (109, 110, 111), "slower", 1),
        ((100, 100, 100), (105, 105, 105), "slower", 0),
        ((80, 100, 120), (88, 108, 128), "unchanged", 0),
        ((99, 100, 101), (110, 111, 300), "slower", 1),
        ((99, 100, 101), (99, 100, 300), "unchanged", 0),
        ((97, 103), (107, 113), "too_little_data", 1),
    ],
)
def test_noise_is_taken_across_repeats(machine, base, new, verdict, status):
    record(machine, "base", *map(steady, base))
    record(machine, "new", *map(steady, new))
    row = only_range(gate(machine, status=status))
    assert (row["verdict"], row["noise_from"], row["new_runs"]) == (verdict, "repeats", len(new))


def test_the_noise_is_welchs_interval_and_a_pass_within_it_is_flagged(machine):
    record(machine, "base", *map(steady, (80, 100, 120)))
    record(machine, "new", *map(steady, (88, 108, 128)))
    result = gate(machine, status=0)
    standard_error = 1.2533 * 20 * (2 / 3) ** 0.5
    assert only_range(result)["noise_pct"] == pytest.approx(2.776 * standard_error, rel=1e-3)
    assert "looks 8.0% slower" in result["warnings"][0]


def test_a_range_may_vanish_unless_a_filter_names_it(machine):
    record(machine, "base", f"{steady(100)} ; {steady(50, name='old', kernel='a')}")
    record(machine, "new", f"{steady(100)} ; {steady(50, name='fresh', kernel='b')}")
    result = gate(machine, status=0)
    (point,) = result["points"]
    verdicts = ["unchanged", "vanished", "appeared"]
    assert [(r["path"], r["verdict"]) for r in point["ranges"]] == list(
        zip(["step", "old", "fresh"], verdicts, strict=True)
    )
    assert [k["verdict"] for k in point["kernels"]] == verdicts
    assert result["warnings"] == ["range old vanished"]
    assert gate(machine, "--ranges", "step;old", status=1)["failures"] == ["range old vanished"]


def test_a_range_that_lost_its_kernels_is_not_faster(machine):
    record(machine, "base", steady(100))
    record(machine, "new", "repeat 6 ; push step ; pop ; done")
    assert "no kernels in NEW" in gate(machine, status=1)["failures"][0]


def test_kernels_may_be_replaced_inside_a_range(machine):
    record(machine, "base", steady(100) + " ; push idle ; pop")
    record(machine, "new", steady(90, kernel="tuned") + " ; push idle ; pop")
    (point,) = gate(machine, status=0)["points"]
    assert [(r["verdict"], r["change_pct"]) for r in point["ranges"]] == [
        ("faster", -10),
        ("no_gpu_time", None),
    ]


def test_without_ranges_a_kernel_takes_the_blame(machine):
    record(machine, "base", "launch k us=100 grid=4 times=10 ; sync")
    record(machine, "new", "launch k us=110 grid=4 times=10 ; sync")
    failure = gate(machine, status=1)["failures"][0]
    assert failure.startswith("GPU time grew from 1.00 ms to 1.10 ms: 10.0% slower")
    assert failure.endswith("kernel k")


@pytest.mark.parametrize("cut", ["base", "new"])
def test_a_cut_short_run_never_passes(machine, cut):
    for side in ("base", "new"):
        record(machine, side, steady(100), steady(100))
    record(machine, cut, steady(100), run_id="cut")
    (recording,) = (machine.directory / cut).glob("cut/*.gpuprof")
    recording.write_bytes(recording.read_bytes()[:-20])
    assert f"in {cut.upper()} is cut short" in gate(machine, status=1)["failures"][0]
    assert f"{cut}/cut is incomplete" in diff(machine).stdout


def test_one_instance_a_side_is_judged_but_no_work_at_all_is_not(machine):
    record(machine, "base", instances([100]))
    record(machine, "new", instances([101]))
    assert only_range(gate(machine, status=0))["verdict"] == "unchanged"
    assert "no GPU time" in gate(machine, "--ranges", "mistyped", status=1)["failures"][0]
    shutil.rmtree(machine.directory / "new")
    record(machine, "new", instances([110]))
    assert only_range(gate(machine, status=1))["verdict"] == "slower"


@plain_only
def test_throughput_is_compared_too(machine):
    for side, sm in (("base", 50), ("new", 70)):
        record(machine, side, *[steady(500, options=f"sm={sm} dram=20")] * 2, counters="sample")
    row = only_range(gate(machine, status=0))
    assert [row["base_sm_pct"], row["new_sm_pct"], row["new_dram_pct"]] == pytest.approx(
        [50, 70, 20], abs=2
    )
    assert row["noise_sm_pct"] < 10
    assert (row["base_lower_bounds"], row["new_lower_bounds"]) == ("sm_pct", "sm_pct")
    assert "\u2192 >" in machine.gpuprof("diff", "base", "new").stdout


@plain_only
def test_different_counter_methods_and_filters_are_warned_of(machine):
    record(machine, "base", steady(500))
    record(machine, "new", steady(500, options="sm=50"), counters="sample", warmup=1)
    assert gate(machine, status=0)["warnings"] == [
        "the counter methods differ: none in BASE, sample in NEW",
        "the filters differ: none in BASE, warmup=1 in NEW",
    ]


def test_a_different_gpu_and_clock_are_warned_of(machine):
    def varint(mhz):
        return bytes([mhz & 0x7F | 0x80, mhz >> 7])

    def has_read_clocks():
        report = machine.gpuprof("report", "base", "-f", "json", status=None).stdout
        return '"memory_clock_mhz": 2619' in report

    script = machine.script(f"init ; {steady(100)} ; await go")
    program = machine.spawn([APP, script], output="base", counters="off")
    try:
        eventually(has_read_clocks)
    finally:
        (machine.directory / "go").touch()
        program.communicate(timeout=60)
    # The fake has one GPU, so the other one is written into a copy of the recording.
    shutil.copytree(machine.directory / "base", machine.directory / "new")
    (path,) = machine.directory.glob("new/*/*.gpuprof")
    data = path.read_bytes()
    clocks = (varint(1755) + varint(2619), varint(1410) + varint(1593))
    edited = (r.replace(b"Fake GPU", b"Else GPU").replace(*clocks) for _, r in blocks(data))
    path.write_bytes(data[:16] + b"".join(map(block, edited)))
    assert gate(machine, status=0)["warnings"] == [
        "the GPUs differ: Fake GPU in BASE, Else GPU in NEW",
        "the memory clocks differ: 2619 MHz in BASE, 1593 MHz in NEW",
        "the SM clocks differ: about 1755 MHz in BASE, about 1410 MHz in NEW",
    ]


def test_runs_are_matched_by_the_tags_that_vary(machine):
    for side, times in (("base", {1: 100, 2: 200}), ("new", {2: 240, 1: 100})):
        for n, us in times.items():
            record(machine, side, steady(us), tags=f"commit={side},N={n}")
    points = gate(machine, status=1)["points"]
    assert [(p["params"], p["ranges"][0]["change_pct"]) for p in points] == [
        ({"N": 1}, 0),
        ({"N": 2}, 20),
    ]


def test_sweeps_are_compared_point_by_point(machine):
    def sweep(side, times, status=0):
        for n, us in times.items():
            script = machine.script(f"init ; {steady(us)}" if us else "exit 3")
            script.rename(machine.directory / f"{side}-{n}")
        text = f"command: {APP} {side}-{{N}}\naxes: {{N: {list(times)}}}\nrepeat: 2"
        (machine.directory / "s.yaml").write_text(text)
        machine.gpuprof("sweep", "s.yaml", "-o", side, "--counters=off", "--redo", status=status)

    sweep("base", {1: 100, 2: 200, 3: 300, 4: 400})
    sweep("new", {2: 220, 1: 100, 4: None, 5: 500}, status=1)
    result = gate(machine, status=1)
    assert [failure for failure in result["failures"] if "wall time" not in failure] == [
        "N=2: GPU time grew from 1.20 ms to 1.32 ms: 10.0% slower, with noise of 0.0%; "
        "see range step and kernel k",
        "N=3: the point vanished: only BASE has it",
        "N=4: the point's status in NEW is failed: exit status 3",
    ]
    assert result["warnings"] == ["N=5: the point appeared: only NEW has it"]
    sweep("new", {1: 100, 2: 200, 3: 300, 4: 400, 5: 500})
    gate(machine, status=0)


def test_names_stay_text_in_every_format(machine):
    name = '=cmd|<b>"x",[a](b)'
    record(machine, "base", steady(100, name=name))
    record(machine, "new", steady(120, name=name))
    assert only_range(gate(machine, status=1))["path"] == name
    done = diff(machine, "--format", "csv", "--fail-above", "5", status=1)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [(r["type"], r["path"], r["new_median_ns"], r["gate"]) for r in rows] == [
        ("range", f"'{name}", "120000", "failed"),
        ("kernel", "", "120000", ""),
    ]
    assert "20.0% slower" in done.stderr
    assert "20.0% slower" in diff(machine, "-o", "pr.md", "--fail-above", "5", status=1).stderr
    markdown = (machine.directory / "pr.md").read_text()
    assert "+20.0%" in markdown and "|<b>" not in markdown and "[a](b)" not in markdown


def test_a_short_table_keeps_the_rows_that_changed(machine):
    for side, us in (("base", 10), ("new", 20)):
        record(machine, side, f"{steady(100)} ; {steady(us, name='small', kernel='s')}")
    text = diff(machine, "--top", "1").stdout
    assert "small" in text and "step" not in text and "1 more range;" in text


def test_bad_input_is_status_two(machine):
    record(machine, "base", steady(100))
    assert "new" in diff(machine, status=2).stderr
    (machine.directory / "new").write_text("not a recording")
    assert "new" in diff(machine, status=2).stderr
    for limit in ("five", "-1", "5x", "nan"):
        assert "--fail-above" in diff(machine, f"--fail-above={limit}", status=2).stderr
