"""The traces of JAX and TensorFlow."""

import json
import os
import shutil

import pytest
import xla_traces
from fake_machine import SANITIZE
from harness import ROOT
from xla_traces import jax_training, launch, span, work, write

STEP = "ProfilerStep#N/PjitFunction(step)"


def times(report):
    return {row["path"]: (row["count"], row["gpu_time_ns"]) for row in report["ranges"]}


def test_a_period_of_a_trace_without_the_host_has_its_kernels(report_of, tmp_path):
    events = [work("k", 1000 * step, 10, step) for step in range(1, 6)]
    path = write(tmp_path / "vm.trace.json.gz", events)
    periods = [["--to", "1500us"], ["--from", "1500us"], ["--last", "500us"]]
    assert [report_of(path, *flags)["total"]["kernel_count"] for flags in periods] == [2, 3, 1]


def test_kernels_lie_in_their_steps_and_operators(report_of, tmp_path):
    report = report_of(write(tmp_path / "vm.trace.json.gz", jax_training()))
    assert report["complete"] and not report["warnings"]
    assert times(report) == {
        "ProfilerStep#N": (3, 411_750),
        STEP: (3, 411_750),
        f"{STEP}/jit(step)/mlp/dot_general": (3, 300_750),
        f"{STEP}/loop_tanh_fusion": (3, 90_000),
        f"{STEP}/reduce.4": (3, 21_000),
    }

    gemm = report.kernel("gemm_fusion", count=3, registers=40, stream=13, device=0)
    assert (gemm["grid"], gemm["block"]) == ([264, 2, 1], [128, 1, 1])
    assert (gemm["static_shared_bytes"], gemm["dynamic_shared_bytes"]) == (16, 1024)

    step = report.range("ProfilerStep#N")
    assert (step["copy_bytes"], step["copy_time_ns"], step["memset_count"]) == (24576, 60_000, 3)
    assert step["wait_time_ns"] == 30_000 and report["processes"][0]["pid"] is None
    calls = {"cuMemcpy", "cuMemset", "cuLaunchKernel", "cuGraphLaunch", "cuStreamSynchronize"}
    assert {row["name"] for row in report["calls"]} == calls | {"cuMemFree"}
    assert sorted(row["bytes"] for row in report["transfers"]) == [192, 24576]
    operators = {row["name"] for row in report["operators"]["by_name"]}
    assert operators == {"jit(step)/mlp/dot_general", "loop_tanh_fusion", "reduce.4"}


def test_tensorflow_names_its_operators_and_old_releases_give_no_details(report_of, tmp_path):
    events = [
        *launch("volta_sgemm_128x64_nn", 10, 50, 1, tf_op="model/dense/MatMul:MatMul"),
        *launch("cudnn_bn_fw", 20, 8, 2, gpu=1, tf_op="model/bn:FusedBatchNormV3"),
        span("power_mw", 30, 1e-6, 1, 1, power_mw=70000),
    ]
    report = report_of(write(tmp_path / "tf.trace.json.gz", events))
    assert times(report) == {
        "model/dense/MatMul:MatMul": (1, 50_000),
        "model/bn:FusedBatchNormV3": (1, 8000),
    }
    assert report.kernel("cudnn_bn_fw")["device"] == 1 and len(report["kernels"]) == 2


def test_a_graph_that_was_traced_whole_counts_as_one_kernel(report_of, tmp_path):
    events = [
        span("cuGraphLaunch (CudaGraph:3)", 10, 5, correlation_id=1),
        work("CudaGraph", 20, 70, 1, cuda_graph_id=3, cuda_graph_exec_id=3),
    ]
    report = report_of(write(tmp_path / "a.trace.json.gz", events))
    assert report.kernel("cuda_graph_3")["gpu_time_ns"] == 70_000 and report.warns("as a whole")


def test_a_log_directory_gives_its_newest_profile_with_each_host_once(machine, report_of):
    profiles = machine.directory / "logs/plugins/profile"
    os.utime(write(profiles / "2026_01_01/a.trace.json.gz", jax_training(1)), (1, 1))
    first = write(profiles / "2026_01_02/a.trace.json.gz", jax_training(2))
    write(profiles / "2026_01_02/b.trace.json.gz", jax_training(3))
    shutil.copy(first, first.with_name("perfetto_trace.json.gz"))

    processes = report_of("logs")["processes"]
    assert [(row["host"], row["kernel_count"]) for row in processes] == [("a", 6), ("b", 9)]
    machine.gpuprof("export", "logs", "-o", "out.sqlite")
    assert report_of("out.sqlite")["total"]["kernel_count"] == 15


def test_a_profile_without_its_json_is_refused_with_the_cause(refusal_of, tmp_path):
    profile = tmp_path / "logs/train/plugins/profile/2026_01_01"
    profile.mkdir(parents=True)
    (profile / "a.xplane.pb").write_bytes(b"\n\x02\x08\x01")
    for path in "logs", profile, profile / "a.xplane.pb":
        assert "xplane.pb, which gpuprof cannot read" in refusal_of(path)


def test_other_accelerators_are_left_out_with_a_warning(report_of, tmp_path):
    events = [span("train", 0, 100), span("fusion.1", 10, 50, 1, 3)]
    report = report_of(write(tmp_path / "a.trace.json.gz", events, devices=["/device:TPU:0"]))
    assert not report["kernels"] and report.warns("/device:TPU:0")


@pytest.mark.skipif(bool(SANITIZE), reason="a million events take too long")
def test_a_trace_that_xla_capped_is_incomplete(report_of, tmp_path):
    filler = json.dumps(span("$", 1, 1), separators=(",", ":"))
    text = xla_traces.text(launch("add", 10, 5, 1)).replace("{}]", f"{filler}," * 999_998 + "{}]")
    (tmp_path / "a.json").write_text(text)
    report = report_of("a.json")
    (tmp_path / "a.json").unlink()
    assert not report["complete"] and report.warns("only the first 1000000 events")


def test_what_jax_writes_on_a_cpu_gives_steps_and_ranges(report_of):
    report = report_of(ROOT / "test/fixtures/jax-cpu.trace.json.gz")
    assert report.range("ProfilerStep#N/fwd")["count"] == 3 and report["complete"]
    assert report.range("ynn_fusion")["wall_time_ns"] == 38_057 + 5929 + 5108


def test_what_jax_writes_on_a_gpu_gives_its_kernels_without_their_early_starts(report_of):
    report = report_of(ROOT / "test/fixtures/jax-h200.trace.json.gz")
    step = report.range("ProfilerStep#N")
    assert (step["count"], step["kernel_count"], step["gpu_time_ns"]) == (5, 20, 288_032)
    assert any("mlp/dot_general" in row["name"] for row in report["operators"]["by_name"])


def test_null_is_no_name_but_the_word_is_one(report_of, tmp_path):
    events = [span(None, 0, 5), span("null", 10, 5)]
    report = report_of(write(tmp_path / "a.trace.json.gz", events))
    assert report.range("null")["count"] == 1 and len(report["ranges"]) == 2
