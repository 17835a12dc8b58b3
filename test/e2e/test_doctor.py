"""`gpuprof doctor` fails wherever a run would record no GPU work."""

import re

import pytest
from conftest import plain_only

pytestmark = plain_only


def test_its_trial_of_the_library_leaves_nothing_behind(machine):
    run = machine.gpuprof("doctor", "-o", "a/b", "--ranges=step", "--delay=1h", "--metrics=flops")
    assert "ok    tracing" in run.stdout and not run.stderr
    assert not [*machine.directory.iterdir()]


@pytest.mark.parametrize(
    "call", ["cuptiEnableCallback", "cuptiActivityRegisterCallbacks", "cuptiActivityEnable"]
)
def test_a_call_that_stops_tracing_is_named(machine, call):
    said = machine.gpuprof("doctor", env={"FAKE_FAIL": f"{call}:999"}, status=1).stdout
    assert re.search(f"^FAIL  tracing: .*{call} .*gave", said, re.M)
    assert "gpuprof doctor" not in said


def test_without_a_gpu_only_the_driver_is_blamed(machine):
    said = machine.gpuprof("doctor", env={"FAKE_DEVICES": 0}, status=1).stdout
    assert said.count("FAIL") == 1 and "tracing" not in said


@pytest.mark.parametrize(
    ("flag", "verdict"),
    [
        ("--output=/dev/null/a/b", "FAIL  output: /dev/null is no directory"),
        ("--metrics=flops,dram__bites", "FAIL  metrics on GPU 0: on GH100, there is no metric"),
        ("--kernels=(", "FAIL  settings: --kernels"),
    ],
)
def test_settings_that_a_run_could_not_follow_are_named(machine, flag, verdict):
    said = machine.gpuprof("doctor", flag, status=1).stdout
    assert verdict in said and said.count("FAIL") == 1


@pytest.mark.parametrize(
    ("env", "fault"),
    [
        ({"FAKE_CUPTI_12": 1}, "sees no kernel"),
        ({"FAKE_VERSION": 130000}, "32 bytes"),
        ({"FAKE_VERSION": 130301}, "32 bytes"),
        ({"FAKE_VERSION": 130400}, None),
    ],
)
def test_it_warns_of_the_known_faults_of_a_cupti(machine, env, fault):
    warnings = re.findall(r"^warn  CUPTI: .*", machine.gpuprof("doctor", env=env).stdout, re.M)
    assert [fault in warning for warning in warnings] == ([True] if fault else [])
