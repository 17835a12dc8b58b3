"""Idle time by line, and the findings that name lines."""

import pytest
from pytest import approx
from stack_recordings import MS, PAGEABLE, PINNED, US, Program, line, training


def idle_by_line(report):
    return {row["line"]: row["idle_ns"] for row in report["code"] if row["idle_ns"]}


@pytest.mark.parametrize("traced_every", [1, 10])
def test_findings_name_the_lines_in_the_order_of_their_cost(report_of, traced_every):
    report = report_of(training(traced_every=traced_every))
    found = [finding for finding in report["findings"] if finding["file"]]
    assert [(finding["kind"], finding["line"]) for finding in found] == [
        ("loader_line", 31),
        ("copy_line", 32),
        ("launch_line", 12),
        ("wait_line", 35),
    ]

    costs = [finding["evidence"]["cost_ns"] for finding in found]
    assert costs == approx([40 * MS, 12 * MS, 8 * MS, 5 * MS], rel=0.03)
    assert "in train.py:7 (Images.__getitem__)" in found[0]["text"]
    assert "in the module layer1.3 (SlowGate)" in found[2]["text"]
    assert "100 times" in found[3]["text"]


def test_the_text_leaves_out_general_findings_that_lines_explain(machine, saved):
    lines = machine.gpuprof("report", saved(training())).stdout.splitlines()
    findings = [text for text in lines if text.startswith("finding:")]
    assert [text.split()[1] for text in findings] == [f"train.py:{n}" for n in (31, 32, 12, 35)]


def test_all_idle_time_is_charged_once(report_of):
    report = report_of(training())
    (device,) = report["devices"]
    assert sum(idle_by_line(report).values()) == approx(
        device["span_ns"] - device["busy_ns"], abs=100
    )
    assert idle_by_line(report)[29] == approx(500 * MS, rel=0.1)


def test_a_pause_shorter_than_the_samples_goes_to_its_own_line(report_of):
    program = Program()
    for _ in range(500):
        with program.at(line("a.py", 1)):
            program.spend(MS)
        with program.at(line("a.py", 2)):
            program.launch("k", MS)
            program.wait()
    idle = idle_by_line(report_of(program))
    assert (idle[1], idle[2]) == (approx(499 * MS), approx(499 * 2 * US))


@pytest.mark.parametrize("memory", [PAGEABLE, PINNED])
@pytest.mark.parametrize("traced_steps", [60, 5])
def test_a_pause_before_a_copy_goes_to_its_own_line(report_of, memory, traced_steps):
    program = Program()
    for step in range(60):
        if step in (0, traced_steps):
            program.trace(step == 0)
        with program.at(line("a.py", 1)):
            program.spend(40 * MS)
        with program.at(line("a.py", 2)):
            program.copy(1000, MS, memory)
        with program.at(line("a.py", 3)):
            program.launch("k", US)
            program.wait()

    idle = idle_by_line(report_of(program))
    assert idle[1] == approx(59 * 40 * MS, rel=0.01) and idle.get(3, 0) < MS


def test_host_work_while_the_gpu_is_busy_costs_nothing(report_of):
    program = Program()
    for _ in range(50):
        with program.at(line("a.py", 1)):
            program.launch("k", 30 * MS)
        with program.at(line("a.py", 2)):
            program.spend(25 * MS)
    report = report_of(program)
    assert idle_by_line(report) == {} and report["findings"] == []


def test_host_work_before_backward_is_not_charged_to_the_forward_line(report_of):
    program = Program()
    for _ in range(50):
        with program.at(line("a.py", 1)):
            program.launch("forward", US)
        with program.at(line("a.py", 2)):
            program.spend(20 * MS)
        with program.at(line("a.py", 3)), program.in_autograd((line("a.py", 1),), "Node"):
            program.launch("backward", US)
    assert idle_by_line(report_of(program))[2] == approx(50 * 20 * MS, rel=0.01)


def test_gpuprofs_own_cost_is_charged_to_no_line(report_of):
    program = Program()
    for _ in range(50):
        with program.at(line("a.py", 1)):
            program.hold_up(30 * MS)
            program.launch("k", MS)
            program.wait()
    report = report_of(program)
    assert idle_by_line(report) == {1: 49 * 2 * US} and report["findings"] == []


def test_gaps_that_only_tracing_opens_are_no_finding(report_of):
    program = Program()
    for step in range(60):
        if step in (0, 20):
            program.trace(step == 0)
        with program.at(line("a.py", 1)):
            for _ in range(100):
                program.launch("k", 10 * US)
                program.spend(14 * US if program.is_traced else 0)
            program.wait()
            program.optimizer_step()

    report = report_of(program)
    assert [finding for finding in report["findings"] if finding["file"]] == []
    assert report["code"][0]["per_step"]["idle_ns"] < 20 * US


def test_lines_share_a_step_though_only_the_traced_steps_pause(report_of):
    """The step's time comes from the untraced steps, but a line's cost from all of them."""
    program = Program()
    for step in range(100):
        if step % 10 < 2:
            program.trace(step % 10 == 0)
        with program.at(line("a.py", 1)):
            program.spend(20 * MS)
        if step % 10 == 0:
            with program.at(line("a.py", 2)):
                program.spend(150 * MS)
        with program.at(line("a.py", 3)):
            program.launch("k", 5 * MS)
            program.wait()
            program.optimizer_step()

    findings = report_of(program)["findings"]
    shares = {row["line"]: row["evidence"]["share"] for row in findings if row["file"]}
    assert shares == approx({1: 20 / 40, 2: 15 / 40}, abs=0.03)
