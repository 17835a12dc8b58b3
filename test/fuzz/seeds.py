"""Where the fuzzers start. for_TARGET yields small, valid inputs, and may use a directory."""

import gzip
import re
import struct

import nccl_scripts as nccl
import nsys_files
import recording
import stack_recordings as stacks
import traces
import xla_traces
from fake_machine import Machine
from harness import GPUPROF, ROOT

SCRIPT = """init ; repeat 3 ; push step ; push forward ; launch gemm us=300 sm=80 ; pop
upload 1000 ; push b ; launch ncclKernel us=50 dram=70 ; pop ; pop ; sync ; done"""


def script_with_collectives():
    calls = [nccl.nccl(name, bytes=64, peer=1) for name in ("Send", "Recv", "AllGather")]
    captured = f"begin_capture stream=1 ; {nccl.call('AllReduce', 8, 5, 1)} ; end_capture stream=1"
    step = f"{nccl.group(calls, nccl.kernel(5))} ; graph"
    return f"{nccl.join(0)} ; {captured} ; instantiate ; {nccl.steps(2, step)}"


def recordings(directory):
    machine = Machine(directory)
    for counters in ("off", "sample", "replay", "rotate", "stalls"):
        run = machine.profile(SCRIPT, counters=counters, trace="api", tags="a=1", run_id=counters)
    machine.profile(script_with_collectives(), run_id="collectives")
    return run.files(".gpuprof")


def recording_with_stacks():
    """It has every kind of frame, a graph, untraced launches, pauses and steps."""
    program = stacks.Program()
    forward = (stacks.line("a.py", 1), stacks.module("m", "M"), stacks.operator("o", "[[1]]"))
    with program.at(*forward):
        nodes = [program.capture("k", stacks.MS)]
    for step in range(6):
        program.trace(step < 3)
        with program.at(*forward):
            program.spend(20 * stacks.MS)
            program.copy(100, stacks.MS)
        with program.in_autograd(forward, "Node"):
            program.launch("k", stacks.MS)
        with program.at((stacks.OMITTED,), stacks.native("app", "ab12", 4096)):
            program.launch_graph(nodes)
            program.wait()
        program.optimizer_step()
    return b"".join(program.records)


def for_recording(directory):
    yield recording_with_stacks()
    for path in recordings(directory):
        data = path.read_bytes()
        yield b"\0\0".join(records for _, records in recording.blocks(data))
    yield data
    entries = b"".join(struct.pack("<Q120s", len(data), b"%d.gpuprof" % n) for n in range(2))
    yield b"GPUPROF\n" + struct.pack("<II", 1001, 16) + recording.block(entries) + 2 * data


def for_snapshot(directory):
    for path in recordings(directory):
        yield from (e["profile"] for e in recording.events(path) if e["type"] == "snapshot")


def merged_traces():
    ranks = [traces.of_rank(rank, steps=1)[1:4] for rank in range(3)]
    yield from (traces.merged(ranks, mark) for mark in traces.MERGERS.values())
    yield traces.merged(ranks)
    yield traces.merged([*events, traces.ENDING] for events in ranks)
    yield sorted(traces.merged(ranks), key=lambda event: event["ts"])


def for_trace(directory):
    ranks = {"distributedInfo": {"rank": 1, "world_size": 2}, "baseTimeNanoseconds": 10**18}
    reduce = {"Collective name": "allreduce", "In msg nelems": 8, "dtype": "Half", "Group size": 2}
    reduce |= {"Process Group Name": "0", "External id": 70}
    others = [
        traces.operator("record_param_comms", 1700, 9, reduce),
        *traces.launch("ncclDevKernel", 1702, 5, 700, external_id=70),
        traces.span("python_function", "nn.Module: Linear_0", 1090, 70.5, {"Python id": 1}),
        traces.span("python_function", "<built-in method mm at 0x7f>", 1095, 60),
        traces.span("python_function", "a.py(3): forward", 1091, 500),
        traces.operator("aten::t", 1092, 2, {"Sequence number": 1, "Call stack": "a.py(1): f;b"}),
        traces.operator("autograd::engine::evaluate_function: T", 1390, 50, {"Sequence number": 1}),
        traces.span("user_annotation", "gloo:all_reduce \u00e9\n", 1140, 900, {"External id": 9}),
        traces.span("Trace", "PyTorch Profiler (0)", 900, 2000),
        traces.operator("a", 1000, 5, {"nvtx domain": "d", "nvtx range id": 1}),
        {"ph": "i", "cat": "nvtx_mark", "name": "m", "ts": 1001},
        {"ph": "M", "name": "thread_name", "tid": 101, "args": {"name": "thread 1 (pt_autograd)"}},
    ]
    yield traces.text(traces.training(1) + others, **ranks).encode()
    yield traces.text([traces.as_in_2021(event) for event in traces.training(2)]).encode()
    yield from (traces.text([event]).encode() for event in traces.step(1)[2:10] + others)
    yield gzip.compress(traces.text(traces.launch("k", 1, 2, 3)).encode())
    yield traces.zstd_frame(traces.text(traces.launch("k", 1, 2, 3)).encode())
    yield traces.text([traces.as_in_the_newer_backend(e) for e in traces.step(1)]).encode()
    yield from (traces.text(events).encode() for events in merged_traces())
    yield xla_traces.text(xla_traces.jax_training(1)).encode()


def for_sqlite(directory):
    ranges = nsys_files.training(1)
    ranges.nvtx("lib", 0, None, nsys_files.DOMAIN, domainId=1)
    ranges.nvtx("job", 900, 1500, nsys_files.START_END, tid=5, domainId=1, doubleValue=0.5)
    ranges.pid += 1
    ranges.launch("other", 1000, 5, deviceId=1)
    metrics = {"SMs Active": 90, "SM Issue": 50, "DRAM Throughput": 20}
    samples = nsys_files.with_samples(
        nsys_files.training(1), lambda _: metrics, range(1100, 1250, 25)
    )
    samples.add("GENERIC_EVENTS", timestamp=1, typeId=nsys_files.MACHINE, data='{"SM Issue":"1"}')
    for number, export in enumerate([ranges, samples, nsys_files.with_graph(nsys_files.Export())]):
        yield export.write(directory / f"{number}.sqlite").read_bytes()


def for_filter(directory):
    cases = (ROOT / "test/unit/ncu_verdicts.h").read_text()
    for case in re.findall(r"\{(?:YES|NO|ERROR),.*", cases):
        yield "\n".join(filter(None, re.findall(r'"(.*?)"', case))).encode()
    yield rb"regex:^(?:a|\d{1,3})+?[\w\]-]*$;x" + b"\na12"


def flags_in_help(directory, *words):
    """Each flag with a value, a word to a line."""
    text = Machine(directory).execute([GPUPROF, *words, "--help"], {"CUDA_INJECTION64_PATH": None})
    for flag, argument in re.findall(r"(?m)^ +(?:-\w,? +)?(--[\w-]+)[ =]?([\w|]*)", text.stdout):
        value = argument.partition("|")[0] if "|" in argument else "1"
        yield "\n".join([*words[1:], flag, value, "./app"]).encode()


def yaml_examples():
    yield from (path.read_bytes() for path in (ROOT / "examples").glob("*.yaml"))
    for page in (ROOT / "docs").glob("*.md"):
        yield from re.findall(rb"(?s)```yaml\n(.*?)```", page.read_bytes())


def for_address(directory):
    yield from (b"127.0.0.1:9464", b"[::1]:0", b"80", b"localhost:1\na, b", b"node:80\nx,Node")


def for_settings(directory):
    yield from yaml_examples()
    yield b"output: out/%q{HOME}\nmax_size: 1.5 GB\nsample_wait: &a 2ms\ntags: [a=1, *a]\n"
    yield from flags_in_help(directory, "run")


def for_sweep(directory):
    yield from yaml_examples()
    path = directory / "sweep.yaml"
    path.write_text("command: env 'a={N}' true\naxes: {N: [1, 2], M: {from: 1, to: 2, step: 1}}")
    Machine(directory).gpuprof("sweep", path, "-o", "out", status=None)
    yield path.read_bytes()
    yield next(directory.rglob("sweep.index")).read_bytes()


def for_ncu(directory):
    yield from flags_in_help(directory, "ncu")
    yield b"--nvtx\n--nvtx-include\nd@a/\n-k\nregex:a\n--kernel-id\n::regex:k:1|2\n-s1\n-c2\n./app"
    yield b"--set\nfull\n--section\nregex:Speed\n--metrics\ndram__bytes.sum\n--csv\n./app"


def for_nsys(directory):
    for verb in ("profile", "export", "stats", "start", "shutdown", "sessions", "nvprof"):
        yield from flags_in_help(directory, "nsys", verb)
    yield b"profile\n-t\ncuda,nvtx\n-c\nnvtx\n-p\nr@d\n--capture-range-end=repeat:2\n./app"
    yield b"stats\n-r\ncuda_gpu_kern_sum:base\n-f\ncsv:noheader\n--filter-time\n1s/2ms\na.sqlite"


def for_binary(directory):
    yield b"_Z1fILi4EfLb1EEvPKT0_"
    yield b"_ZN2at6native12_GLOBAL__N_16kernelIZNS0_3addEvEUlffE_St5arrayIPcLm3EEEEviT_T0_"
    names = b"\0.nv.info.k\0.text.k\0".ljust(24, b"\0")
    header = struct.pack("<8s32xQ10xHHH", b"\x7fELF\2\1\1", 64, 64, 3, 0)
    sections = [(0, 256, 24), (1, 280, 8), (12, 280, 8)]
    table = b"".join(struct.pack("<I20xQQ24x", *section) for section in sections)
    yield header + table + names + bytes([2, 0x4C, 1, 0, 4, 0x55, 0, 0])


def for_cubin(directory):
    for path in sorted((ROOT / "test/fixtures/cubins").glob("*.cubin")):
        yield path.read_bytes()


def for_ptx(directory):
    kernel = ROOT / "test/fixtures/cubins/two_sums"
    yield (
        kernel.with_suffix(".ptx").read_bytes() + b"\0" + kernel.with_suffix(".cubin").read_bytes()
    )
    yield b'.loc 1 2 3 // a.py:2:3 @[ b.py:4 ]\n.file 1 "torch/a.py"\n.file 2 "/\\303\\244/b.py"'


def for_command(directory):
    yield b"python -um pkg --token=x -pX -n 1,2 KEY=1e3 'a b' --password -x /dev/null"
    yield b"a title\n--key\n.\n-batch_size\n4GB\naGk=="


def for_library(directory):
    names = b"\0cuptiActivityEnable\0cuptiRangeProfilerEnable\0"
    header = struct.pack("<8s32xQ10xHHH", b"\x7fELF\2\1\1", 64, 64, 2, 0)
    symbols = struct.pack("<4xI32xI20x", 11, 1)
    yield header + symbols + struct.pack("<24xQQ24x", 192, len(names)) + names


def for_names(directory):
    yield b"_Z4tileILi0EEvPfPKfi\n_Z4tileILi1EEvPfPKfi\n_ZN7cutlass6KernelIN2my9AllReduceEEEvv"
    wrapper = "void a::(anonymous namespace)::kernel<4, Functor<&(int f<%s>(int)), g()::%s> >(int)"
    lambdas = [("(1>2)", "{lambda(float)#1}"), ("b::T", "{lambda()#2}::operator()() const")]
    yield "\n".join(wrapper % each for each in lambdas).encode()


def for_python(directory):
    yield for_python.__code__.co_linetable
    yield b'  File "model.py", line 30, in forward\n    return x\n  File "", line 1, in <module>\n'


def for_payload(directory):
    yield bytes([2, 0, 5, 0, 0, 1, 75, 8, 0]) + b"\1\0\0\0message\0"
    yield bytes([11, 0, 12, 0, 0, 0x30, 20, 0, 0, 0x21, 77, 0, 0]) + bytes(16) + b"a\0b\0\0\0"
