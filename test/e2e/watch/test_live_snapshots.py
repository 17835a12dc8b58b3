"""The aggregates that a running process publishes beside its recording."""

from fake_machine import APP, eventually
from harness import Run
from scripts import WORK


def test_they_are_replaced_while_it_runs_change_no_figure_and_go_at_exit(machine):
    script = machine.script(f"{WORK} ; push open ; launch slow us=1500000 ; await go ; pop ; sync")
    run = Run(machine.directory, None)
    with machine.spawn([APP, script], counters="off") as process:
        try:
            (snapshot,) = eventually(lambda: run.files(".snapshot"))
            first = snapshot.read_bytes()
            eventually(lambda: snapshot.read_bytes() != first)
        finally:
            (machine.directory / "go").touch()
        process.communicate()

    assert not run.files(".snapshot")
    for table in ("ranges", "kernels", "total"):
        assert run.live_report()[table] == run.report()[table]


def test_those_that_stand_in_for_the_events_have_their_time_too(machine):
    script = machine.script("init ; until go ; launch k us=10 ; sync ; sleep 5 ; done")
    run = Run(machine.directory, None)
    seen = set()
    with machine.spawn([APP, script], counters="off", trace="summary") as process:
        try:
            (snapshot,) = eventually(lambda: run.files(".snapshot"))
            eventually(lambda: seen.add(snapshot.read_bytes()) or len(seen) == 4)
        finally:
            (machine.directory / "go").touch()
        process.communicate()

    assert all(b"snapshot_time_ns" in contents for contents in seen)
