"""Traces from this machine's PyTorch and JAX give the figures that those tools show."""

import gzip
import json
import sys

import pytest
from harness import GPUPROF, Report, clean_environment, execute

PROGRAM = """
import json, torch
from torch.profiler import profile, record_function
x = torch.randn(1024, 1024, device="cuda")
x @ x
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x.relu().sin().cos()
torch.cuda.synchronize()
with profile(record_shapes=True, profile_memory=True, with_stack=True) as profiler:
    for _ in range(5):
        with record_function('say "hi" now'):
            (x @ x).cpu()
        with record_function("replay"):
            graph.replay()
    torch.cuda.synchronize()
profiler.export_chrome_trace("trace.json.gz")
# Its totals count a kernel twice if CUPTI asked for a buffer during the launch; self times do not.
print(json.dumps({row.key: row.self_device_time_total for row in profiler.key_averages()}))
"""


def test_a_trace_agrees_with_pytorchs_own_table(tmp_path):
    done = execute([sys.executable, "-c", PROGRAM], tmp_path, clean_environment())
    device_us = json.loads(done.stdout.splitlines()[-1])
    command = [GPUPROF, "report", "trace.json.gz", "-f", "json"]
    report = Report(json.loads(execute(command, tmp_path, clean_environment()).stdout))
    assert report["complete"] and not report["warnings"]
    assert (report.range("replay")["count"], report.range("replay")["kernel_count"]) == (5, 15)
    (quoted,) = (row for row in report["ranges"] if row["name"].startswith("say "))
    assert quoted["copy_bytes"] == 5 * 4 * 1024 * 1024
    (product,) = (row for row in report["operators"]["by_name"] if row["name"] == "aten::mm")
    assert product["self_device_time_ns"] / 1000 == pytest.approx(device_us["aten::mm"], rel=1e-3)


JAX_PROGRAM = """
import jax
@jax.jit
def step(x):
    with jax.named_scope("mlp"):
        return jax.numpy.tanh(x @ x).sum()
x = jax.numpy.ones((2048, 2048))
step(x).block_until_ready()
with jax.profiler.trace("logs"):
    for number in range(5):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            step(x).block_until_ready()
"""


def busy_us(kernels):
    """XLA starts some kernels early, while the one before them still runs."""
    total_us = end_us = 0
    for kernel in sorted(kernels, key=lambda kernel: kernel["ts"]):
        start_us = max(kernel["ts"], end_us)
        end_us = max(kernel["ts"] + kernel["dur"], end_us)
        total_us += end_us - start_us
    return total_us


def test_a_trace_of_jax_gives_its_kernels_their_steps_and_operators(tmp_path):
    execute([sys.executable, "-c", JAX_PROGRAM], tmp_path, clean_environment())
    (path,) = tmp_path.glob("logs/plugins/profile/*/*.trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    kernels = [event for event in events if "kernel_details" in event.get("args", {})]

    command = [GPUPROF, "report", "logs", "-f", "json"]
    report = Report(json.loads(execute(command, tmp_path, clean_environment()).stdout))
    step = report.range("ProfilerStep#N")
    assert step["count"] == 5 and step["kernel_count"] == len(kernels) > 0
    assert step["gpu_time_ns"] / 1000 == pytest.approx(busy_us(kernels), rel=0.01)
    operators = report["operators"]["by_name"]
    assert sum(row["self_device_time_ns"] for row in operators) >= 0.99 * step["gpu_time_ns"]
