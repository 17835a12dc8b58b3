"""The tools work out the same figures from an export as gpuprof does from the recording."""

import pytest
from agreement import figures_of
from fake_machine import word
from harness import ROOT

TRAINING = f"""
    init ; launch warm us=50 ; sync
    repeat 4
        push step
            push {word("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__")}
                sleep 2
            pop
            push aten::copy_ ; upload 4000000 ; memset 1000000 ; pop
            push aten::linear
                push {word("aten::mm, sizes = [[2, 3], [3, 4]]")}
                    launch _Z4gemmPf us=900 grid=66 shared=100000
                    launch relu us=400 stream=1 grid=1000
                pop
            pop
            push nccl:all_reduce ; launch ncclDevKernel_AllReduce us=1500 stream=2 grid=8 ; pop
            sync ; sleep 1
        pop
    done
"""


def check(run, directory, *flags):
    figures = figures_of(run, directory, *flags)
    assert not "\n".join(str(figure) for figure in figures if not figure.agrees)
    return {(figure.tool, figure.what.partition(",")[0]): figure.theirs for figure in figures}


@pytest.mark.parametrize(("name", "ranks", "kernels"), [("train", 1, 598), ("ranks", 2, 1374)])
def test_training_on_an_h100(recorded, tmp_path, name, ranks, kernels):
    figures = check(recorded / name, tmp_path)
    assert figures["HTA", "ranks"] == ranks
    assert figures["plugin", "steps"] == 5 * ranks
    for tool in ["plugin", "HTA", "Perfetto", "gpuprof"]:
        assert figures[tool, "kernel count"] == kernels


def test_every_part_of_a_step_on_two_ranks(machine):
    for rank in range(2):
        run = machine.profile(TRAINING, env={"RANK": rank, "WORLD_SIZE": 2}, run_id="job")

    figures = check(run.output, run.directory, "--step", "step")
    costs = [value for (_, what), value in figures.items() if what.startswith("mean step ns:")]
    assert len(costs) == 9 and all(costs)


def test_a_selection(recorded, tmp_path):
    figures = check(recorded / "train", tmp_path, "--ranges", "aten::linear")
    assert 0 < figures["plugin", "kernel count"] < 100


@pytest.mark.parametrize("run", ["examples/recording", "test/fixtures/replay-format-1"])
def test_runs_with_counters_and_without_steps(tmp_path, run):
    assert check(ROOT / run, tmp_path)["plugin", "kernel gpu_time_ns"] > 0


def test_a_killed_run_with_kernels_that_have_no_time(machine):
    script = "init ; launch done us=5 ; sync ; launch stuck us=9000000 ; sleep 400 ; signal 9"
    run = machine.profile(script, status=-9)
    assert run.report()["total"]["untimed_count"]
    assert check(run.output, run.directory)["plugin", "kernel count"] == 2
