"""A decoding server whose work triples, as gpuprof top and gpuprof serve see it."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from harness import GPUPROF, LIBRARY, ROOT, Run, clean_environment, execute
from pytest import approx
from watching import seconds_until, serving, topping

SERVER = ROOT / "test/gpu/decode_server.py"


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def compare_periods(output, base, new):
    periods = ["--base-from", base[0], "--base-to", base[1], "--from", new[0], "--to", new[1]]
    command = [GPUPROF, "diff", output, *periods]
    print(execute(command, output.parent, clean_environment()).stdout)
    done = execute([*command, "--format", "json"], output.parent, clean_environment())
    (point,) = json.loads(done.stdout)["points"]
    return point


@pytest.mark.quick
def test_tripled_work_shows_within_three_seconds(tmp_path):
    def recent(name):
        return server.scrape().value(f"range_recent_{name}_seconds", range="token")

    output = tmp_path / "gpuprof-out"
    env = clean_environment() | {"CUDA_INJECTION64_PATH": str(LIBRARY)}
    command = [sys.executable, SERVER]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"ready\n"
            with serving(output) as server, topping(output) as top:
                time.sleep(2)
                before = [now()]
                time.sleep(3)
                before.append(now())
                wall_s, gpu_s = recent("median"), recent("gpu")
                assert wall_s and top.seconds("token", "wall") == approx(wall_s, rel=0.1)

                (tmp_path / "triple").touch()
                taken = seconds_until(
                    {
                        "top": lambda: top.seconds("token", "wall") > 2.5 * wall_s,
                        "scrape": lambda: recent("median") > 2.5 * wall_s,
                    }
                )
                print(taken, top.text[-4000:])
                assert max(taken.values()) < 3

                after = [now()]
                time.sleep(3)
                after.append(now())
                assert recent("gpu") == approx(3 * gpu_s, rel=0.1)
                assert server.scrape().value("device_allocated_bytes") > 2e9
        finally:
            (tmp_path / "stop").touch()

    total = Run(tmp_path, None).live_report()["total"]
    assert total["traced_count"] < total["kernel_count"] / 2

    kernels = compare_periods(output, before, after)["kernels"]
    largest = next(kernel for kernel in kernels if "nvjet" in kernel["name"])
    assert largest["count_verdict"] == "more_often"
    assert largest["count_ratio"] == approx(3, rel=0.05)
    assert largest["change_pct"] == approx(0, abs=10) and largest["job_pct"] > 20
