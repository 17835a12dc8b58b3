"""Triton 3.6 leaves inlining out of its cubins, so callers' lines come from its cache."""

import os
import shutil
from pathlib import Path

import pytest
from pc_samples import CUBINS, line_with, samples_at

# Every instruction but the padding has the same weight.
INSTRUCTIONS = range(0, 0x420, 0x10)
EVERYWHERE = samples_at(*(f"two_sums:{at:#x}:wait:1" for at in INSTRUCTIONS), cubin="two_sums")
IN_SUMS = samples_at("two_sums:0x110:wait:3", "two_sums:0x2a0:wait:1", cubin="two_sums")

FIRST_SUM = ("two_sums.py", line_with("# first sum", "two_sums.py"))
SECOND_SUM = ("two_sums.py", line_with("# second sum", "two_sums.py"))
IN_LIBRARY = {("standard.py", 263): 0.75, ("standard.py", 293): 0.25}


def add_to_cache(cache, key="KEY"):
    (cache / key).mkdir(parents=True)
    for name in ("two_sums.cubin", "two_sums.ptx"):
        shutil.copy(CUBINS / name, cache / key)
    return cache / key / "two_sums.ptx"


def shares_by_line(machine, env):
    run = machine.profile("init ; launch two_sums us=2000 ; sync", env, counters="stalls")
    report = run.report()
    assert report["warnings"] == []
    return {
        (Path(row["file"]).name, row["line"]): pytest.approx(row["share"], abs=0.002)
        for row in report.kernel("two_sums")["lines"]
    }


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("variable", "folder"),
    [("TRITON_CACHE_DIR", ""), ("TRITON_HOME", ".triton/cache"), ("HOME", ".triton/cache")],
)
def test_each_sum_counts_for_the_line_that_calls_it(machine, tmp_path, variable, folder):
    add_to_cache(tmp_path / "place" / folder)
    env = IN_SUMS | {"TRITON_CACHE_DIR": tmp_path} | {variable: tmp_path / "place"}
    assert shares_by_line(machine, env) == {FIRST_SUM: 0.75, SECOND_SUM: 0.25}


def test_no_instruction_is_left_in_the_library(machine, tmp_path):
    add_to_cache(tmp_path / "cache")
    shares = shares_by_line(machine, EVERYWHERE | {"TRITON_CACHE_DIR": tmp_path / "cache"})
    assert {file for file, _ in shares} == {"two_sums.py"}


def of_another_compilation(ptx):
    replace_in(ptx.with_suffix(".cubin"), b"two_sums.py", b"two_sumz.py")


def cut_short(ptx):
    ptx.write_bytes(ptx.read_bytes()[:4000])


def with_other_lines(ptx):
    replace_in(ptx, b".loc\t2 2", b".loc\t2 3")


def with_two_files_of_one_name(ptx):
    ptx.write_text(ptx.read_text() + '.file 3 "/elsewhere/two_sums.py"\n.file 4 "/standard.py"\n')


def as_a_pipe(ptx):
    ptx.unlink()
    os.mkfifo(ptx)


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        of_another_compilation,
        cut_short,
        with_other_lines,
        with_two_files_of_one_name,
        as_a_pipe,
    ],
)
def test_an_entry_that_proves_nothing_changes_nothing(machine, tmp_path, spoil):
    spoil(add_to_cache(tmp_path / "cache"))
    env = IN_SUMS | {"TRITON_CACHE_DIR": tmp_path / "cache", "HOME": tmp_path / "missing"}
    assert shares_by_line(machine, env) == IN_LIBRARY


def test_a_path_beyond_ascii_is_decoded(machine, tmp_path):
    ptx = add_to_cache(tmp_path / "cache")
    replace_in(ptx, b'/two_sums.py"', b'/gr\\303\\266\\303\\237e.py"')
    replace_in(ptx, b"two_sums.py:", "größe.py:".encode())
    shares = shares_by_line(machine, IN_SUMS | {"TRITON_CACHE_DIR": tmp_path / "cache"})
    assert shares == {("größe.py", FIRST_SUM[1]): 0.75, ("größe.py", SECOND_SUM[1]): 0.25}
