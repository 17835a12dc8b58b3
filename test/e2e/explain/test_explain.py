"""The verb, and the other views of its run."""

import json
import os
import time

import pytest
from fake_machine import APP, Machine
from harness import ROOT
from html_page import data
from pc_samples import line_with, samples_at
from slow_kernels import counters, gather_program, launch


def explain(machine, *flags, script=None, status=0):
    usual_script, env = gather_program(machine)
    command = [APP, machine.script(script or usual_script)]
    return machine.gpuprof("explain", *flags, "--", *command, env=env, status=status)


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("explained"))
    return machine, explain(machine)


def test_a_fault_has_its_gain_its_own_line_and_its_cure(explained):
    _, run = explained
    _, gather, copy, notes = run.stdout.split("\n\n")

    assert "limited by L1/shared memory" in gather
    assert "warps are 50% waiting for loads, 40% waiting for shared memory" in gather
    assert "bank conflicts: the cure should save about 68%" in gather and "cure: pad" in gather
    assert f"40%  lines.cu:{line_with('shared load')}  float other = tile[255" in gather
    assert f"lines.cu:{line_with('inlined load')}" not in gather

    assert "at the DRAM limit; only moving fewer bytes helps" in copy and "no fault found" in copy
    assert "1 more kernel;" in notes and "-lineinfo" in notes
    assert run.stdout.startswith("own-output\n") and "gpuprof explain gpuprof-out/" in run.stderr


def test_a_run_is_read_again_with_other_filters_and_formats(explained):
    machine, run = explained
    assert machine.gpuprof("explain").stdout == run.stdout.removeprefix("own-output\n")

    machine.gpuprof("explain", "gpuprof-out", "--kernels", "gather", "-o", "gather.json")
    (kernel,) = json.loads((machine.directory / "gather.json").read_text())["kernels"]
    assert kernel["diagnosis"] == run.report().kernel("gather")["diagnosis"]

    (diagnosis,) = kernel["diagnosis"]
    (line,) = diagnosis["lines"]
    assert (diagnosis["kind"], line["line"]) == ("bank_conflicts", line_with("shared load"))
    assert kernel["lines"][0]["line"] == line_with("inlined load")


@pytest.mark.parametrize(
    "of_the_atomic",
    [
        "gather:0x180:drain:10",  # follows the exit
        "gather:0x160:long_scoreboard:10",  # the atomic itself
        "gather:0x160:short_scoreboard:10",  # the atomic waits for another instruction
    ],
)
def test_atomics_are_named_and_not_the_loads_that_wait_behind_them(machine, of_the_atomic):
    env = samples_at("gather:0x110:long_scoreboard:90", of_the_atomic)
    script = machine.script(f"init ; {launch('sum_slow', 'gather', 4)} ; sync")
    env |= counters("sum_slow", "gather")
    run = machine.gpuprof("explain", "-f", "json", "--", APP, script, env=env)

    (kernel,) = json.loads(run.stdout)["kernels"]
    diagnosis = kernel["diagnosis"][0]
    (line,) = diagnosis["lines"]
    assert (diagnosis["kind"], line["line"]) == ("atomics", line_with("atomicAdd"))
    assert line["share"] == pytest.approx(0.1, abs=0.01)


def test_json_of_a_command_is_alone_on_standard_output_and_bounded(machine):
    script = "init ; launch k us=50 times=300 growing=1 ; sync ; say own-output ; exit 3"
    run = explain(machine, "-f", "json", "--counters", "off", "--top", 7, script=script, status=3)
    result = json.loads(run.stdout)
    assert (len(result["kernels"]), result["kernels_left_out"]) == (7, 293)
    assert "own-output" in run.stderr


@pytest.mark.alone
def test_a_kernel_in_a_graph_gets_what_samples_show(machine):
    kernel = "launch gather us=2000 registers=16 grid=9000 sm=9 l1=95 dram=28"
    script = f"""init ; begin_capture stream=1 ; {kernel} stream=1 ; end_capture stream=1
        instantiate ; repeat 40 ; graph ; sync ; done"""
    text = explain(machine, script=script).stdout
    assert "probably bank conflicts" in text and "it was not replayed" in text
    assert f"lines.cu:{line_with('shared load')}" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([APP], "is a program; to run it, put -- in front"),
        (["python", "train.py"], "usage: gpuprof explain [OPTIONS] -- COMMAND"),
        (["nowhere"], "nowhere"),
        (["-f", "html", "--", APP], "gpuprof report --source"),
        (["--top", "many"], "--top"),
    ],
)
def test_mistakes_are_named_before_anything_runs(machine, words, message):
    assert message in machine.gpuprof("explain", *words, status=2).stderr
    assert not list(machine.directory.iterdir())


def test_a_kernel_that_runs_once_is_told_to_run_again(machine):
    text = explain(machine, script="init ; launch gather us=900 registers=16 ; sync").stdout
    assert "ran only once" in text and f"lines.cu:{line_with('inlined load')}" in text


def test_source_is_shown_only_as_it_was_in_the_run(machine):
    explain(machine)
    source = machine.directory / "kernel-files/lines.cu"
    place = f"lines.cu:{line_with('shared load')}"
    saved = source.stat()

    text = source.read_text().replace("float other", "\x1b[2Jfloat other").replace("\n", "\r\n")
    source.write_bytes(b"\xef\xbb\xbf" + text.encode())
    os.utime(source, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    shown = machine.gpuprof("explain").stdout
    assert f"{place}  ?[2Jfloat other = tile[255 - threadIdx.x]; // shared load\n" in shown

    os.utime(source, (time.time() + 60,) * 2)
    shown = machine.gpuprof("explain").stdout
    assert f"{place}\n" in shown and "is newer than the run" in shown

    source.unlink()
    os.mkfifo(source)
    assert f"{place}\n" in machine.gpuprof("explain").stdout


def test_the_page_has_source_only_when_asked(explained):
    machine, _ = explained
    assert "source" not in data(machine.gpuprof("report", "-f", "html").stdout)
    assert "--source is for HTML" in machine.gpuprof("report", "--source", status=2).stderr

    source = data(machine.gpuprof("report", "-f", "html", "--source").stdout)["source"]
    texts = {row["line"]: row["text"] for row in source}
    first, last = line_with("inlined load"), line_with("atomicAdd")
    assert "atomicAdd(out" in texts[last] and len(texts) == len(source)
    assert (min(texts), max(texts)) == (first - 2, last + 2)


def test_sampling_noise_is_not_scaled_up_into_a_limit_of_one_sm(machine):
    done = machine.gpuprof("explain", ROOT / "examples/recording")
    tiny = done.stdout.partition("increment [grid 1]")[2]
    assert "starting it is most of its time" in tiny and "limited by" not in tiny
