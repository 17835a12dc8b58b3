"""Lines, modules, operators and steps of real programs that have no annotations."""

import json
import sys
from pathlib import Path

import pytest
from harness import clean_environment, execute

HERE = Path(__file__).parent


def line_of(program, text):
    lines = (HERE / program).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def rows_in(report, program):
    return [row for row in report["code"] if row["file"] == str(HERE / program)]


def rows_at(report, program, text):
    return [row for row in rows_in(report, program) if row["line"] == line_of(program, text)]


def total(rows, key):
    return sum(row[key] for row in rows)


def share_in(report, program):
    return total(rows_in(report, program), "gpu_time_ns") / total(report["code"], "gpu_time_ns")


def report_of(run):
    """Also prints it, which pytest shows if the test fails."""
    print(run.text("--show", "code,modules", "--top", "25").stdout)
    report = run.report()
    print(*report["findings"], *report["warnings"], sep="\n")
    assert not report.warns("stacks=off")
    return report


def test_a_training_loop_has_its_faults_named_and_its_steps_found(profile):
    program, steps = "plain_training.py", 100
    report = report_of(profile(sys.executable, HERE / program, steps))
    assert share_in(report, program) >= 0.99

    found = [finding for finding in report["findings"] if finding["file"]]
    costs = [finding["evidence"]["cost_ns"] for finding in found]
    assert costs == sorted(costs, reverse=True) and found[0]["kind"] == "loader_line"
    assert {(finding["kind"], finding["line"]) for finding in found} >= {
        ("loader_line", line_of(program, "next(batches)")),
        ("copy_line", line_of(program, "x.cuda()")),
        ("launch_line", line_of(program, "torch.sigmoid")),
        ("wait_line", line_of(program, "norm().item()")),
    }

    assert report["overview"]["step_source"] == "optimizer"
    assert steps - 8 <= report["overview"]["step_count"] <= steps
    assert total(rows_at(report, program, "norm().item()"), "wait_count") >= steps * 161

    # Backward work, which is most of it, counts for its forward line and module.
    modules = {row["path"]: row for row in report["modules"]}
    assert modules["layer1.3"]["class"] == "SlowGate"
    backward_ns = total(rows_at(report, program, "loss.backward()"), "gpu_time_ns")
    assert backward_ns < 0.1 * modules[""]["gpu_time_ns"]


@pytest.mark.quick
def test_a_graphs_kernels_have_the_lines_of_their_capture(profile):
    program = "decode.py"
    report = report_of(profile(sys.executable, HERE / program, "graph", 300))

    assert share_in(report, program) >= 0.99
    replay_ns = total(rows_at(report, program, "self.graph.replay()"), "gpu_time_ns")
    assert replay_ns < 0.01 * total(report["code"], "gpu_time_ns")


def test_operators_take_as_long_as_torch_profiler_says(profile, tmp_path):
    program = "language_model.py"
    report = report_of(profile(sys.executable, HERE / program))
    reference = execute([sys.executable, HERE / program, "profiled"], tmp_path, clean_environment())

    theirs = json.loads(reference.stdout.splitlines()[-1])
    ours = {row["name"]: row["self_device_time_ns"] for row in report["operators"]["by_name"]}
    large = {name: time for name, time in theirs.items() if time >= 0.02 * sum(theirs.values())}
    for name, time_ns in large.items():
        print(f"{name:<60}{time_ns:>14.0f}{ours.get(name, 0):>14}")

    assert share_in(report, program) >= 0.99
    assert {row["path"]: row["class"] for row in report["modules"]}[
        "model.layers.3.mlp"
    ] == "LlamaMLP"
    assert any("[8192, 1024]" in row["input_shapes"] for row in report["operators"]["by_shape"])
    assert len(large) >= 4
    assert {name: ours.get(name) for name in large} == pytest.approx(large, rel=0.02)


@pytest.mark.parametrize("framework", ["jax", "cupy", "triton"])
def test_other_frameworks_have_their_lines(profile, framework):
    program = "frameworks.py"
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    report = report_of(profile(sys.executable, HERE / program, framework, env=environment))

    assert share_in(report, program) >= 0.99
    for mark in ("first", "second"):
        assert total(rows_at(report, program, f"# {mark} of {framework}"), "kernel_count") >= 20
