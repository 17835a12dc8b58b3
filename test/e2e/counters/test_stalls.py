"""counters=stalls: PC samples become each kernel's stalls, by reason and by source line."""

import pytest
from fake_machine import START, STOP
from pc_samples import CUBINS, line_with, samples_at

ONCE = "init ; launch {} us=2000 registers=16 ; sync"
GATHER = samples_at(
    "gather:0x60:selected:10",
    "gather:0xb0:long_scoreboard:20",  # waits for the first load
    "gather:0x110:long_scoreboard:40",  # waits for the inlined load
    "gather:0x140:barrier:15",  # follows the barrier
    "gather:0x150:short_scoreboard:10",  # waits for the shared load
    "gather:0x180:drain:5",  # follows the exit, after the atomic
)


def profile(machine, script, env=None, **settings):
    return machine.profile(script, env or {"FAKE_LOG": "calls"}, counters="stalls", **settings)


def stalls_by_line(kernel):
    return {
        (row["line"], reason): pytest.approx(share, abs=0.002)
        for row in kernel["lines"]
        for reason, share in row["stalls"].items()
    }


def count_of(machine, function):
    return sum(name == f"cuptiPCSampling{function}" for name, _ in machine.calls())


@pytest.mark.parametrize("records_per_read", [None, 2])
def test_waits_are_charged_to_the_lines_that_cause_them(machine, records_per_read):
    run = profile(machine, ONCE.format("gather"), GATHER | {"FAKE_PC_RECORDS": records_per_read})
    report = run.report()
    kernel = report.kernel("gather")

    assert stalls_by_line(kernel) == {
        (line_with("inlined load"), "long_scoreboard"): 0.4,
        (line_with("first load"), "long_scoreboard"): 0.2,
        (line_with("first load"), "selected"): 0.1,
        (line_with("// barrier"), "barrier"): 0.15,
        (line_with("shared load"), "short_scoreboard"): 0.1,
        (line_with("atomicAdd"), "drain"): 0.05,
    }
    hottest = kernel["lines"][0]
    assert hottest["file"].endswith("/lines.cu") and hottest["line"] == line_with("inlined load")
    assert (hottest["share"], hottest["sampled_share"]) == pytest.approx((0.4, 0.6), abs=0.002)
    assert kernel["stalls"]["long_scoreboard"] == pytest.approx(0.6, abs=0.002)
    assert kernel["not_issued_share"] == pytest.approx(0.45, abs=0.002)  # half of the stalls

    # Each of 132 SMs takes a sample every 4,096 cycles, and none counts twice.
    assert kernel["pc_samples"] == pytest.approx(2e6 * 1.98 / 4096 * 132, abs=10)
    assert report["pc_sampling"]["samples"] == kernel["pc_samples"]
    assert report["warnings"] == []
    assert run.live_report().kernel("gather")["lines"] == kernel["lines"]
    assert f"lines.cu:{hottest['line']}" in run.stderr and "long_scoreboard 40%" in run.stderr


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("either:0xc0", "waits for two lines"),
        ("pipelined:0x1c0", "load in a loop"),
        ("calls/$calls$_Z5ratioPKfi:0x70", "division"),
        ("calls:0x300", "division"),  # the compiler's own slow path
    ],
)
def test_a_wait_for_memory_has_the_users_own_line(machine, place, text):
    name = place.replace("/", ":").split(":")[0]
    env = samples_at(f"{place}:long_scoreboard:1")
    kernel = profile(machine, ONCE.format(name), env).report().kernel(name)
    assert stalls_by_line(kernel) == {(line_with(text), "long_scoreboard"): 1}


def test_code_of_tritons_library_counts_for_the_line_that_calls_it(machine):
    env = samples_at("row_sum:0x200:wait:1", cubin="row_sum")
    (row,) = profile(machine, ONCE.format("row_sum"), env).report().kernel("row_sum")["lines"]
    assert row["file"].endswith("/row_sum.py") and row["line"] == line_with("# sum", "row_sum.py")


@pytest.mark.parametrize("cubin", [CUBINS / "no-lines.cubin", None])
def test_without_lines_there_are_reasons_and_a_remedy(machine, cubin):
    places = samples_at("gather:0x110:long_scoreboard:3", "gather:0:from_a_later_gpu:1")
    run = profile(machine, ONCE.format("gather"), places | {"FAKE_CUBIN": cubin})
    kernel = run.report().kernel("gather")
    assert kernel["stalls"] == {"long_scoreboard": 0.75, "misc": 0.25} and kernel["lines"] == []
    assert (kernel["cubin"] is None) == (cubin is None)
    assert "-lineinfo" in run.text("--show", "stalls").stdout


def test_a_sampled_cubin_is_saved_once_and_no_report_needs_it(machine):
    run = profile(machine, f"{ONCE.format('gather')} ; reset ; {ONCE.format('either')}", GATHER)
    report = run.report()
    (saved,) = run.output.glob("*/cubins/*")
    assert saved.read_bytes() == (CUBINS / "lines-sm90.cubin").read_bytes()
    assert {row["cubin"] for row in report["kernels"]} == {f"cubins/{saved.name}"}

    saved.unlink()
    assert run.report()["kernels"] == report["kernels"]


def test_a_cubin_that_is_never_sampled_is_not_saved(machine):
    assert not list(profile(machine, "init ; memset 64 ; sync", GATHER).output.glob("*/cubins"))


def test_snapshots_keep_the_samples_and_processes_add_up(machine):
    script = ONCE.format("gather")
    alone = profile(machine, script, GATHER, trace="summary").report().kernel("gather")
    assert len(alone["lines"]) == 6

    app = f"{machine.environment({}, {})['LD_LIBRARY_PATH']}/app {machine.script(script)}"
    run = machine.gpuprof("run", "--counters=stalls", "--", "sh", "-c", f"{app}; {app}", env=GATHER)
    both = run.report().kernel("gather")
    assert both["pc_samples"] == 2 * alone["pc_samples"] and both["lines"] == alone["lines"]


def test_registers_tell_functions_of_one_name_apart_and_grids_share_samples(machine):
    script = """init ; launch gather us=500 registers=16 grid=1 ; launch gather us=500 registers=16
        launch gather us=500 registers=64 ; sync"""
    kernels = profile(machine, script, GATHER).report()["kernels"]
    assert sorted(
        (k["registers"], k["pc_samples"] > 0, k["shares_pc_samples"]) for k in kernels
    ) == [
        (16, True, True),
        (16, True, True),
        (64, False, False),
    ]


def test_graphs_are_covered_and_nothing_waits_for_a_kernel(machine):
    script = """init ; launch early us=100 ; begin_capture stream=1 ; launch node us=300 stream=1
        end_capture stream=1 ; instantiate ; graph
        launch first us=20000 waits=1 stream=1 ; launch second us=100 signals=1 stream=2 ; sync"""
    report = profile(machine, script).report()
    assert all(report.kernel(name)["pc_samples"] for name in ("node", "first", "second"))
    assert report["pc_sampling"]["unattributed"] == 0 and report["warnings"] == []


def test_a_first_launch_is_covered_behind_a_queue_and_repeats_cost_few_bursts(machine):
    script = """init ; launch busy us=1000 times=60 ; launch last us=100 ; sync
        repeat 50 ; launch busy us=1000 ; sync ; done"""
    report = profile(machine, script).report()
    assert report.kernel("last")["pc_samples"] == pytest.approx(6381, abs=1)
    assert count_of(machine, "Start") < 25 and count_of(machine, "Enable") == 1


def test_the_functions_of_a_graph_older_than_the_set_up_are_reported(machine):
    script = "init ; add_node node us=1000 ; instantiate ; graph ; sync"
    env = {"FAKE_FAIL": "cuptiGetDeviceId:999:1"}  # so the context's creation is missed
    report = profile(machine, script, env).report()
    assert report.kernel("node")["pc_samples"] == 0
    assert report.warns("100% of the PC samples", "graph")


def test_dropped_samples_are_reported(machine):
    report = profile(machine, ONCE.format("k"), {"FAKE_PC_DROPPED_PCT": 25}).report()
    assert report["pc_sampling"]["dropped"] == pytest.approx(
        report.kernel("k")["pc_samples"] / 3, 1e-3
    )
    assert report.warns("dropped 25%")


def test_after_a_full_buffer_it_samples_again_and_more_sparsely(machine):
    # A capture ends the burst in progress.
    script = (
        f"{ONCE.format('k')} ; begin_capture stream=1 ; end_capture stream=1 ; {ONCE.format('k')}"
    )
    report = profile(machine, script, {"FAKE_PC_OVERFLOW": 1, "FAKE_LOG": "calls"}).report()
    assert [n for name, n in machine.calls() if "SetConfigurationAttribute" in name] == [12, 14]
    assert report.kernel("k")["pc_samples"] > 0 and report["pc_sampling"]["overflows"] == 1
    assert report.warns("was full 1 time,")


def test_a_window_can_open_though_pc_sampling_keeps_tracing_from_starting(machine):
    script = f"init ; launch before us=500 ; sync ; {START} ; launch inside us=500 ; sync ; {STOP}"
    report = profile(machine, script, capture="cudaProfilerApi").report()
    (kernel,) = report["kernels"]
    assert kernel["gpu_time_ns"] == 500_000 and kernel["pc_samples"] and report["warnings"] == []


def test_every_launch_is_traced(machine):
    script = "init ; repeat 50 ; launch k us=1 times=1000 ; sync ; done"
    assert profile(machine, script, overhead="0.01%").report().kernel("k")["traced_count"] == 50_000


@pytest.mark.parametrize(
    ("env", "remedy"),
    [
        ({"FAKE_TAKEN": 1}, "another process holds"),
        ({"FAKE_FAIL": "cuptiPCSamplingEnable:35"}, "run as root"),
        ({"FAKE_FAIL": "cuptiPCSamplingSetConfigurationAttribute:7"}, "gpuprof doctor"),
    ],
)
def test_a_refusal_leaves_the_times_and_is_told_once(machine, env, remedy):
    report = profile(machine, f"{ONCE.format('a')} ; {ONCE.format('b')}", env).report()
    assert report["total"]["gpu_time_ns"] == 4_000_000
    assert len(report["warnings"]) == 1 and report.warns("no stalls on GPU 0", remedy)


@pytest.mark.parametrize(
    "env",
    [{"FAKE_FAIL": "cuptiPCSamplingSetConfigurationAttribute:7:1"}, {"FAKE_COMPUTE_MAJOR": 12}],
)
def test_a_spoilt_set_up_is_tried_again_and_a_touchy_gpu_keeps_its_defaults(machine, env):
    report = profile(machine, ONCE.format("k"), env).report()
    assert report.kernel("k")["pc_samples"] and report["warnings"] == []


def test_each_gpu_is_sampled(machine):
    script = f"{ONCE.format('a')} ; thread t device=1 ; launch b us=500 ; sync ; done ; join"
    report = profile(machine, script, {"FAKE_DEVICES": 2}).report()
    assert report.kernel("a")["pc_samples"] and report.kernel("b")["pc_samples"]


def test_samples_are_saved_before_the_program_shuts_cupti_down(machine):
    script = f"{ONCE.format('k')} ; call libcupti.so.13 cuptiFinalize ; launch late us=5 ; sync"
    assert profile(machine, script).report().kernel("k")["pc_samples"]


def test_a_default_run_has_none_of_this(machine):
    run = machine.profile(ONCE.format("gather"), GATHER, counters=None)
    report = run.report()
    assert "pc_sampling" not in report and "lines" not in report.kernel("gather")
    assert not [name for name, _ in machine.calls() if "PCSampling" in name or "Crc" in name]
    assert "--counters stalls" in run.text("--show", "stalls").stdout


def test_a_sweep_clears_the_cubins_of_a_point_that_runs_again(machine):
    app = f"{machine.environment({}, {})['LD_LIBRARY_PATH']}/app"
    script = machine.script(ONCE.format("gather"))
    path = machine.directory / "sweep.yaml"
    path.write_text(f"command: {app} {script}\nsettings: {{counters: stalls}}\naxes: {{N: [1]}}\n")
    machine.gpuprof("sweep", path, env=GATHER)
    (old,) = machine.directory.rglob("*.cubin")
    (old.parent / "notes.txt").write_text("mine")

    old.parents[1].with_suffix(".status").unlink()  # as if it had been interrupted
    machine.gpuprof("sweep", "--resume", path, env=samples_at(cubin="no-lines"))
    (new,) = machine.directory.rglob("*.cubin")
    assert new.name != old.name and (old.parent / "notes.txt").exists()
