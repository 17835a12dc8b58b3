"""A service that makes and destroys something for each request has flat memory."""

import json
from itertools import pairwise

import pytest
import recording
from fake_machine import plain_only

STREAM = "renew_stream 1 ; launch k ns=100 stream=1 ; memset 8 stream=1 ; sync stream=1"
CAPTURE = "begin_capture stream=1 ; push part ; launch k ns=100 stream=1 ; pop"
REQUESTS = {
    "stream": STREAM,
    "stream that is only waited for": "renew_stream 1 ; sync stream=1 ; launch k ns=100",
    "graph": f"""{CAPTURE} ; end_capture stream=1 ; instantiate ; graph ; sync
        destroy_graph ; destroy_source""",
    "event": "begin_timing ; launch k ns=100 ; end_timing",
    "thread": "thread t numbered=1 ; push a ; launch k ns=100 common=1 ; pop ; sync ; done ; join",
}


def serve(request, count):
    """At a pace that the worker keeps up with, so that no backlog sets the size of its tables."""
    return f"repeat {count // 100} ; repeat 100 ; {request} ; done ; sleep 10 ; done"


@plain_only
@pytest.mark.parametrize(
    ("kind", "overhead"), [("stream", "unlimited"), *((kind, "1%") for kind in REQUESTS)]
)
def test_the_heap_does_not_grow_with_the_requests(machine, kind, overhead):
    part = f"{serve(REQUESTS[kind], 5000)} ; sleep 300 ; say_heap"
    run = machine.profile(f"init ; repeat 10 ; {part} ; done", overhead=overhead, trace="summary")
    heaps = [int(line) for line in run.stdout.splitlines() if line.isdigit()]
    assert run.report().kernel("k")["count"] == 50_000

    # Tables grow in the parts that meet a longer backlog. A leak shows in every part.
    growths = sorted(after - before for before, after in pairwise(heaps))
    assert growths[1] < 5000 * 8, heaps


def test_work_keeps_its_stream_as_ids_are_given_out_again(machine):
    """The lasting stream, which CUPTI numbers 9, is idle while thousands of others come and go."""
    lasting = "launch lasting ns=200 stream=2 times=3000 ; sync ; sleep 200"
    script = f"init ; repeat 2 ; {lasting} ; {serve(STREAM, 8000)} ; done ; {lasting}"
    run = machine.profile(script, overhead="0%")

    report = run.report()
    assert report["complete"] and report["kernels"] == run.live_report()["kernels"]
    assert [report.kernel(name)["gpu_time_ns"] for name in ("k", "lasting")] == [1.6e6, 1.8e6]

    events = recording.events(run.files(".gpuprof")[0])
    queues = [event for event in events if event["type"] == "queue"]
    assert len({queue["id"] for queue in queues}) < 12_000
    assert sum(queue["stream"] == 9 for queue in queues) > 1

    machine.gpuprof("export", "--format", "chrome", "-o", "trace.json")
    trace = json.loads((machine.directory / "trace.json").read_text())["traceEvents"]
    kernels = [event for event in trace if event.get("cat") == "kernel"]
    lanes = {(row["args"]["stream"], row["tid"]) for row in kernels if row["name"] == "lasting"}
    assert [stream for stream, _ in lanes] == [9]
    assert len({row["args"]["stream"] for row in kernels if row["name"] == "k"}) == 16_000


@plain_only
def test_streams_that_have_gone_do_not_fill_a_trimmed_recording(machine):
    """Ids are given out again by the worker, which under a sanitizer falls seconds behind."""
    run = machine.profile(f"init ; {serve(STREAM, 50_000)}", keep="2MB")
    report = run.report()
    assert report.kernel("k")["count"] == 50_000 and not report.warns("keeps only aggregates")

    events = recording.events(run.files(".gpuprof")[0])
    assert sum(event["type"] == "queue" for event in events) < 40_000

    newest = run.report("--from", "0").kernel("k")
    assert newest["gpu_time_ns"] == 100 * newest["count"] > 0
