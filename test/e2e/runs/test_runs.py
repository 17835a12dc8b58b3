"""One job is one run, whatever its id, and a job's processes stay together."""

import json
import os
import pty
import random
import shlex
import sys
import time

import pytest
from fake_machine import APP, INJECTED, eventually, plain_only
from harness import DEPS, GPUPROF, LIBRARY, Report

SLURM = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2}
AGENTS = {"WORLD_SIZE": 2, "GROUP_WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": 456}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": 1234}
ADDRESS = {"WORLD_SIZE": 2, "MASTER_ADDR": "node0", "MASTER_PORT": 29500}
JOBS = {
    "slurm": ("SLURM_PROCID", SLURM),
    "rendezvous": ("RANK", AGENTS),
    "open mpi": ("OMPI_COMM_WORLD_RANK", OPEN_MPI),
    "address": ("RANK", ADDRESS),
    "lightning": ("LOCAL_RANK", ADDRESS | {"NODE_RANK": 0}),
    "named": ("RANK", {"WORLD_SIZE": 2, "GPUPROF_RUN_ID": "train"}),
}
ways = pytest.mark.parametrize("way", ["injected", "run"])


def work(machine, job, then=""):
    """A script whose one kernel tells the job."""
    return machine.script(f"init ; launch job{job} us=10 ; sync ; {then}")


def command(way, *words):
    return [GPUPROF, "run", *words] if way == "run" else list(words)


def launch(machine, way, script, env, status=0):
    return machine.execute(command(way, APP, script), env, status, counters="off")


def report(machine, path):
    return Report(json.loads(machine.gpuprof("report", path, "-f", "json").stdout))


def runs(machine):
    """For each run's name, its kernels and its ranks."""
    found = {}
    for path in (machine.directory / "gpuprof-out").iterdir():
        each = report(machine, path)
        ranks = sorted(-1 if p["rank"] is None else p["rank"] for p in each["processes"])
        found[path.name] = (sorted(k["short_name"] for k in each["kernels"]), ranks)
    return found


def contents(machine):
    return sorted(runs(machine).values())


def whole_jobs(count, size=2):
    return [([f"job{job}"], list(range(size))) for job in range(count)]


def finish(processes):
    for process in processes:
        said = process.communicate()[1]
        assert process.returncode == 0, said


@ways
@pytest.mark.parametrize("launcher", JOBS)
def test_jobs_with_one_id_each_get_a_run(machine, way, launcher):
    rank, job = JOBS[launcher]
    for number, order in enumerate([(1, 0), (0, 1), (1, 0)]):
        for each in order:
            launch(machine, way, work(machine, number), job | {rank: each})
    assert contents(machine) == whole_jobs(3)
    assert report(machine, "gpuprof-out").kernel("job2")["count"] == 2


@ways
def test_a_reused_name_leads_to_the_newest_job_and_the_earlier_is_kept(machine, way):
    said = [launch(machine, way, work(machine, n), {"GPUPROF_RUN_ID": "t"}) for n in range(3)]
    names = {"t~1": "job0", "t~2": "job1", "t": "job2"}
    assert runs(machine) == {name: ([kernel], [-1]) for name, kernel in names.items()}
    assert "earlier run" not in said[0].stderr and "gpuprof-out/t~2" in said[2].stderr
    assert "job2" in said[2].stderr and "job1" not in said[2].stderr


def test_a_shell_that_becomes_its_last_command_does_not_join_the_one_before(machine):
    line = 'export GPUPROF_RUN_ID=t; "$0" "$1"; exec "$0" "$2"'
    machine.execute(["sh", "-c", line, APP, work(machine, 0), work(machine, 1)], counters="off")
    assert contents(machine) == [(["job0"], [-1]), (["job1"], [-1])]


@ways
def test_programs_that_run_side_by_side_under_one_name_are_one_run(machine, way):
    server = command(way, APP, work(machine, 0, "touch up ; await done"))
    process = machine.spawn(server, run_id="t", counters="off")
    eventually((machine.directory / "up").exists)
    launch(machine, way, work(machine, 1, "touch done"), {"GPUPROF_RUN_ID": "t"})
    finish([process])
    assert runs(machine) == {"t": (["job0", "job1"], [-1, -1])}


@pytest.mark.parametrize(
    "words", [[], [GPUPROF, "run"], [GPUPROF, "run", "--", GPUPROF, "run"]], ids=len
)
def test_the_programs_of_one_command_are_one_run(machine, words):
    shell = ["sh", "-c", '"$0" "$1"; "$0" "$2"; true', APP, work(machine, 0), work(machine, 1)]
    machine.execute([*words, *shell], run_id="t", counters="off")
    assert runs(machine) == {"t": (["job0", "job1"], [-1, -1])}


def test_a_command_on_each_node_with_one_name_makes_one_run(machine):
    for job in range(2):
        for node in range(2):
            line = f'for r in 0 1; do RANK=$(({node} * 2 + r)) WORLD_SIZE=4 "$0" "$1"; done'
            words = ["sh", "-c", line, APP, work(machine, job)]
            run = machine.gpuprof("run", "--counters=off", "--run-id=t", *words)
    assert contents(machine) == whole_jobs(2, 4) and "4 processes" in run.stderr


def test_a_requeued_job_is_another_though_the_first_lacked_a_rank(machine):
    machine.execute([APP, work(machine, 0)], SLURM | {"SLURM_PROCID": 0}, counters="off")
    for rank in (1, 0):
        env = SLURM | {"SLURM_PROCID": rank, "SLURM_RESTART_COUNT": 1}
        machine.execute([APP, work(machine, 1)], env, counters="off")
    expected = {"slurm-77.0": (["job0"], [0]), "slurm-77.0-restart1": (["job1"], [0, 1])}
    assert runs(machine) == expected


@pytest.mark.parametrize(("status", "age_s"), [(3, 2), (0, 100)])
def test_a_job_that_failed_or_ended_long_ago_takes_no_more_ranks(machine, status, age_s):
    rank, job = JOBS["named"]
    run = launch(machine, "run", work(machine, 0, f"exit {status}"), job | {rank: 0}, status)
    for path in run.output.rglob("*"):
        os.utime(path, (time.time() - age_s,) * 2)
    for each in (1, 0):
        launch(machine, "run", work(machine, 1), job | {rank: each})
    assert runs(machine) == {"train~1": (["job0"], [0]), "train": (["job1"], [0, 1])}


def test_a_name_is_free_again_once_its_recordings_are_removed(machine):
    rank, job = JOBS["named"]
    run = launch(machine, "run", work(machine, 0), job | {rank: 0})
    for path in run.output.glob("train/[!.]*"):
        path.unlink()
    os.utime(run.output / "train/.members", (time.time() - 5,) * 2)
    for each in (1, 0):
        launch(machine, "run", work(machine, 1), job | {rank: each})
    assert report(machine, "gpuprof-out/train").kernel("job1")["count"] == 2


def test_a_loop_in_one_step_pairs_its_programs_however_far_a_rank_is_ahead(machine):
    scripts = [work(machine, job) for job in range(3)]
    for rank in (0, 1):
        loop = ["bash", "-c", 'for script; do "$0" "$script"; done', APP, *scripts]
        machine.execute(loop, SLURM | {"SLURM_PROCID": rank}, counters="off")
    assert contents(machine) == whole_jobs(3)


@plain_only
@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; true', "sh"]])
def test_a_child_that_gets_pythons_copy_of_the_environment_stays_in_the_run(machine, shell):
    program = """import ctypes, os, subprocess, sys
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
subprocess.run(sys.argv[1:], env=dict(os.environ), check=True)"""
    words = [sys.executable, "-c", program, *shell, APP, work(machine, 0)]
    run = machine.execute(words, counters="off")
    assert len(list(run.output.iterdir())) == 1 and len(run.files(".gpuprof")) == 2


def test_a_ranks_children_stay_with_it_though_it_never_loads_gpuprof(machine):
    program = "import subprocess, sys\nfor _ in 'ab': subprocess.run(sys.argv[1:], check=True)"
    for rank in (0, 1):
        words = [sys.executable, "-c", program, APP, work(machine, 0)]
        machine.execute(words, SLURM | {"SLURM_PROCID": rank}, counters="off")
    assert runs(machine) == {"slurm-77.0": (["job0"], [0, 0, 1, 1])}


@pytest.mark.parametrize("seed", range(3))
def test_ranks_that_race_for_a_reused_name_all_get_one_run(machine, seed):
    ranks = list(range(6))
    for job in range(3):
        random.Random(seed * 3 + job).shuffle(ranks)
        script = machine.script(f"await go{job} ; init ; launch job{job} us=10 ; sync")
        env = {"WORLD_SIZE": len(ranks), "GPUPROF_RUN_ID": "t", "GPUPROF_COUNTERS": "off"}
        processes = [machine.spawn([APP, script], env | {"RANK": rank}) for rank in ranks]
        (machine.directory / f"go{job}").touch()
        finish(processes)
    assert contents(machine) == whole_jobs(3, 6) and runs(machine)["t"][0] == ["job2"]


@pytest.mark.parametrize("name", [None, "t"])
def test_jobs_that_run_side_by_side_with_one_id_are_told_apart(machine, name):
    processes = []
    for job, rank in [(0, 0), (1, 1), (1, 0), (0, 1)]:
        env = AGENTS | {"RANK": rank, "MASTER_PORT": 29500 + job}
        script = work(machine, job, f"sleep 150 ; touch up{job}{rank} ; await go")
        processes.append(machine.spawn([APP, script], env, counters="off", run_id=name))
        eventually((machine.directory / f"up{job}{rank}").exists)
    (machine.directory / "go").touch()
    finish(processes)
    assert contents(machine) == whole_jobs(2)


@ways
def test_open_mpi_inside_slurm_is_one_job_though_only_other_nodes_are_in_a_step(machine, way):
    batch = {"SLURM_JOB_ID": 77, "SLURM_PROCID": 0}
    for rank, slurm in enumerate([batch, batch | SLURM]):
        launch(machine, way, work(machine, 0), slurm | OPEN_MPI | {"OMPI_COMM_WORLD_RANK": rank})
    assert runs(machine) == {"mpi-1234": (["job0"], [0, 1])}


@pytest.mark.parametrize("preload", [None, pytest.param(LIBRARY, marks=plain_only)])
def test_each_command_of_a_slurm_shell_is_a_whole_job(machine, preload):
    terminal, line = pty.openpty()
    lead = ["sh", "-c", f'exec setsid --wait --ctty "$@" < {os.ttyname(line)}', "sh"]
    commands = "; ".join(f"{APP} {work(machine, job)}" for job in range(2))
    shell = ["bash", "-c", f"exec 2>&0; set -m; {commands}; true"]
    env = SLURM | {"SLURM_PROCID": 0, "SLURM_PTY_PORT": 4000, "LD_PRELOAD": preload}
    run = machine.execute([*lead, *shell], env, counters="off", quiet=1)
    os.close(line)
    os.close(terminal)
    assert contents(machine) == whole_jobs(2, 1)
    assert not any(path.name.startswith("slurm") for path in run.output.iterdir())


@pytest.mark.parametrize(
    ("local", "node", "size", "rank"), [(1, 0, 2, 1), (0, 1, 4, 2), (3, 1, 8, 7), (1, 2, 6, 5)]
)
def test_lightnings_variables_give_a_rank(machine, local, node, size, rank):
    env = {"LOCAL_RANK": local, "NODE_RANK": node, "WORLD_SIZE": size, "SLURM_PROCID": 0}
    run = machine.profile("init ; launch k us=5 ; sync", env)
    assert run.report()["processes"][0]["rank"] == rank and not run.stderr


LIKE_LIGHTNING = """
import os, subprocess, sys, time, nvtx
is_early, node, per_node, size = map(int, sys.argv[1:])
children = []
if "LOCAL_RANK" not in os.environ:
    if is_early:
        nvtx.mark("early")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="4711", NODE_RANK=str(node))
    os.environ.update(LOCAL_RANK="0", WORLD_SIZE=str(size))
    for local in range(1, per_node):
        env = os.environ | {"LOCAL_RANK": str(local)}
        children.append(subprocess.Popen([sys.executable, *sys.argv], env=env))
    open("started", "w").close()
while not os.path.exists("started"):
    time.sleep(0.01)
nvtx.mark("train")
open("done" + os.environ["LOCAL_RANK"], "w").close()
while not all(os.path.exists(f"done{local}") for local in range(per_node)):
    time.sleep(0.01)
for child in children:
    child.wait()
del os.environ["WORLD_SIZE"]
"""


@plain_only
@ways
@pytest.mark.parametrize(
    ("is_early", "node", "per_node", "size"),
    [(0, 0, 2, 2), (1, 0, 2, 2), (0, 1, 2, 8), (1, 1, 3, 12), (0, 1, 1, 4)],
)
def test_lightnings_first_process_and_those_it_starts_are_the_ranks_of_one_run(
    machine, way, is_early, node, per_node, size
):
    (machine.directory / "train.py").write_text(LIKE_LIGHTNING)
    words = command(way, sys.executable, "train.py", is_early, node, per_node, size)
    machine.execute(words, {"PYTHONPATH": DEPS / "nvtx-new"})
    assert contents(machine) == [([], list(range(node * per_node, (node + 1) * per_node)))]


def test_containers_that_start_together_with_one_pid_get_runs_of_their_own(machine):
    unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if machine.execute([*unshare, "true"], status=None).process.returncode:
        pytest.skip("needs namespaces")
    lines = [shlex.join(map(str, [*unshare, APP, work(machine, job)])) for job in range(3)]
    machine.execute(["sh", "-c", " & ".join(lines) + " & wait"], INJECTED, counters="off")
    assert contents(machine) == [([f"job{job}"], [-1]) for job in range(3)]
