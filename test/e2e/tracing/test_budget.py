"""Tracing within a budget, as the library decides it. `overhead=0%` leaves only the first 0.1 s."""

import pytest
import recording
from fake_machine import BIG_GRAPH, SPEND, too_big_for_tsan
from pytest import approx

PEER_COPIES = 22  # CUPTI_ACTIVITY_KIND_MEMCPY2
MANY_GRAPHS = f"{BIG_GRAPH} ; repeat 500 ; graph ; sync ; done"


def changes(run):
    events = recording.events(run.files(".gpuprof")[0], on_gpu=False)
    return [event["is_on"] for event in events if event["type"] == "tracing"]


def test_past_the_budget_tracing_stops_and_no_launch_gets_anothers_end(machine):
    run = machine.profile(MANY_GRAPHS, overhead="0%")
    report = run.report()
    node = report.kernel("node")
    assert changes(run) == [0]
    assert node["count"] == 500_000 and 100_000 < node["traced_count"] < 480_000
    assert node["gpu_time"]["max_ns"] == 100 and node["gpu_time_ns"] == approx(50e6)
    assert not report["warnings"] and not report["processes"][0]["impossible_records"]


def test_the_script_that_other_tests_start_with_spends_the_budget(machine):
    run = machine.profile(SPEND, overhead="0%")
    node = run.report().kernel("node")
    assert changes(run) == [0] and (node["count"], node["traced_count"]) == (10_000, 1000)


def test_a_closing_launch_that_fails_is_made_up_for_by_the_next(machine):
    """The slow flush leaves the traced launch's records where a later launch can spoil them."""
    script = f"""{BIG_GRAPH} ; graph ; sync ; sleep 7 ; repeat 500 ; graph fails=1 ; done
        sleep 7 ; graph ; graph ; sync"""
    report = machine.profile(script, {"FAKE_FLUSH_MS": 500}, overhead="0%").report()
    node = report.kernel("node")
    assert (node["count"], node["untimed_count"], node["gpu_time_ns"]) == (3000, 0, 300_000)


@pytest.mark.parametrize(
    "settings", [{"overhead": "unlimited"}, {"trace": "api"}, {"duration": "1h"}], ids=str
)
@too_big_for_tsan
def test_some_settings_trace_everything(machine, settings):
    node = machine.profile(MANY_GRAPHS, **{"overhead": "0%"} | settings).report().kernel("node")
    assert node["traced_count"] == node["count"] == 500_000


@too_big_for_tsan
def test_what_is_new_is_traced_however_late_it_comes(machine):
    script = f"""{SPEND}
        launch late us=3 times=2000 ; launch late us=5 grid=7 times=2000
        launch late us=3 stream=1 times=2000 ; renew_stream 1 ; launch late us=3 stream=1 times=2000
        repeat 2000 ; upload 1000 ; done ; repeat 2000 ; upload 3000 ; done
        set_node changed node=0 us=2 ; repeat 20 ; graph ; done ; sync"""
    report = machine.profile(script, overhead="0%").report()

    late = {row["grid"][0]: row for row in report["kernels"] if row["name"] == "late"}
    assert (late[132]["count"], late[7]["count"]) == (6000, 2000)
    assert 0 < late[7]["traced_count"] < 1000 and late[7]["gpu_time_ns"] == approx(10e6)
    assert [(row["count"], row["bytes"]) for row in report["transfers"]] == [(4000, 8_000_000)]
    assert report.kernel("changed")["count"] == 20
    assert report.kernel("node")["count"] == 10_000 + 20 * 999


@too_big_for_tsan
def test_a_known_launch_is_traced_again_in_ranges_with_a_new_name(machine):
    long = "a_name_that_differs_only_at_its_end"
    forms = {
        "plain{}": "push {name} ; launch k us={us} times=2000 ; pop",
        "outer{}": "push {name} ; repeat 2000 ; push run ; launch k us={us} ; pop ; done ; pop",
        "after{}": "push {name} ; push fill ; pop ; launch k us={us} times=2000 ; pop",
        long + "{}": "push {name} ; launch k us={us} times=2000 ; pop",
    }
    parts = [(name.format(us), us, form) for name, form in forms.items() for us in (2, 9)]
    script = [SPEND, *(form.format(name=name, us=us) for name, us, form in parts), "sync"]

    report = machine.profile(" ; ".join(script), overhead="0%").report()
    for name, us, _ in parts:
        assert report.range(name)["gpu_time_ns"] == approx(2e6 * us), name
    assert not report["warnings"]


@too_big_for_tsan
def test_ranges_past_the_budget_for_new_names_are_named(machine):
    sizes = [f"push size{i} ; launch k ns={10 * i} times=600 ; pop" for i in range(1, 61)]
    report = machine.profile(" ; ".join([SPEND, *sizes, "sync"]), overhead="0%").report()

    assert report.range("size20")["gpu_time_ns"] == approx(120e3)
    (warning,) = report["warnings"]
    assert "no launch was traced in" in warning and "such as 'size" in warning


def test_a_copy_to_another_gpu_has_its_own_time(machine):
    script = f"""{SPEND} ; repeat 2000 ; upload 1000 ; done
        repeat 2000 ; upload 1000 peer=1 ; done ; sync"""
    (uploads,) = machine.profile(script, overhead="0%").report()["transfers"]
    assert uploads["time_ns"] == approx(2000 * (101 + 1010))


def test_peer_copies_are_not_switched_on_again_in_a_program_without_peers(machine):
    script = f"{SPEND} ; launch new us=1 ; sync"
    run = machine.profile(script, {"FAKE_LOG": "calls"}, overhead="0%")
    assert changes(run) == [0, 1]
    assert machine.calls().count(("cuptiActivityEnable", PEER_COPIES)) == 1


@pytest.mark.parametrize("window", ["", "launch new us=1 ;"])
@pytest.mark.parametrize("cause", ["init device=1 ; init", "share_memory", "map 4096 device=1"])
def test_a_peer_copy_is_timed_however_late_the_peer_comes(machine, window, cause):
    script = f"{SPEND} ; {window} {cause} ; copy_to_peer 10000 ; sync"
    report = machine.profile(script, {"FAKE_DEVICES": 2}, overhead="0%").report()
    (copy,) = report["transfers"]
    assert (copy["kind"], copy["bytes"], copy["time_ns"]) == ("PtoP", 10000, 1001)


def test_a_replayed_launch_does_not_stand_for_later_ones(machine):
    step = "push step ; launch late us=3 ; pop ; launch filler ns=100 times=1000 ; sync"
    script = f"{SPEND} ; repeat 20 ; {step} ; done"
    run = machine.profile(script, overhead="0%", counters="replay", ranges="step")
    late = run.report().kernel("late")
    assert (late["count"], late["untimed_count"]) == (20, 0)
    assert late["gpu_time_ns"] == approx(60e3, rel=0.05)


@pytest.mark.parametrize("form", ["", "ex=1"])
@too_big_for_tsan
def test_a_routine_launch_may_fail_and_its_handle_may_pass_to_another_kernel(machine, form):
    script = f"""{SPEND}
        launch old us=1 times=3000 {form} ; launch old fails=1 times=100 {form} ; sync ; unload
        launch new us=2 handle_of=old times=3000 {form} ; sync"""
    report = machine.profile(script, overhead="0%").report()
    assert (report.kernel("old")["count"], report.kernel("new")["count"]) == (3000, 3000)
    assert report.kernel("new")["gpu_time_ns"] == approx(6e6)


@too_big_for_tsan
def test_a_copy_in_a_capture_is_not_counted_as_one_that_ran(machine):
    script = f"""{SPEND} ; repeat 1000 ; upload 1000 stream=1 ; done
        begin_capture stream=1 ; upload 1000 stream=1 ; end_capture stream=1 ; sync"""
    (uploads,) = machine.profile(script, overhead="0%").report()["transfers"]
    assert uploads["count"] == 1000


def test_a_window_waits_for_a_thread_that_stands_at_a_full_queue(machine):
    slow = "launch slow us=100000 stream=1 queue_full=1 common=1"
    script = f"""{slow} ; {SPEND}
        thread 1 ; {slow} times=2 ; launch after us=5 stream=1 ; done
        sleep 30 ; launch new us=5 ; join ; sync"""
    report = machine.profile(f"init ; {script}", overhead="0%").report()
    assert report.kernel("after")["gpu_time_ns"] == 5000


def test_threads_that_launch_at_once_lose_nothing(machine):
    launcher = (
        "thread {0} ; repeat 30 ; launch k ns=200 times=1000 stream={0} ; sleep 1 ; done ; done"
    )
    script = " ; ".join([MANY_GRAPHS, *map(launcher.format, (1, 2, 3)), "join ; sync"])
    report = machine.profile(script, overhead="5%").report()
    assert (report.kernel("k")["count"], report.kernel("k")["untimed_count"]) == (90_000, 0)
    assert not report["warnings"]


@too_big_for_tsan
def test_windows_come_again_and_bursts_lie_in_them(machine):
    token = "push token ; graph ; launch head us=500 sm=20 dram=70 ; sync ; pop"
    script = f"{MANY_GRAPHS} ; repeat 1500 ; {token} ; done"
    run = machine.profile(script, counters="sample", overhead="10%")
    head = run.report().kernel("head")
    assert changes(run).count(1) >= 3 and head["traced_count"] < head["count"] == 1500
    assert head["dram_pct"] == approx(70, abs=2)


@pytest.mark.parametrize("text", ["0.05", "101%", "-1%", "fast"])
def test_a_share_that_is_not_clear_is_refused(machine, text):
    run = machine.gpuprof("run", "--overhead", text, "--", "true", status=2)
    assert f"'{text}' is neither a share from 0% to 100%" in run.stderr
