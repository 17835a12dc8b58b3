"""Writes the recording of a made-up program with stacks, by docs/formats.md.

The program has one clock and one stream, so every time in its report is known beforehand.
"""

import random
import struct
from contextlib import contextmanager

from recording import block

US = 1000
MS = 1000 * US
CALL_NS = 2 * US
SAMPLE_PERIOD_NS = 10 * MS
PYTHON, MODULE, OPERATOR, NATIVE, BACKWARD, OMITTED = range(6)
CALL_KERNEL, CALL_GRAPH, CALL_COPY, CALL_WAIT = 0, 1, 2, 5
MEASURED, UNTRACED, DEFINES_MODEL, PARTIAL_STACK = 1, 4, 16, 32
REPLAY, REPLAYED_ROLES = 2, (1, 2, 10)  # SM, memory and duration
MAIN, AUTOGRAD = 1, 2
PAGEABLE, PINNED, DEVICE = 1, 2, 3
SITE = "/venv/lib/python3.12/site-packages/"


def line(file, number, function="<module>"):
    return (PYTHON, function, file, number)


def module(path, class_name):
    return (MODULE, path, "", 0, class_name)


def operator(name, shapes=""):
    return (OPERATOR, name, "", 0, "", shapes)


def backward(node):
    return (BACKWARD, node)


def native(path, build_id, address):
    return (NATIVE, "", str(path), 0, "", "", "", build_id, address)


def varint(number):
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def encode(field):
    if isinstance(field, int):
        return varint(field)
    data = field if isinstance(field, bytes) else field.encode()
    return varint(len(data)) + data


class Program:
    def __init__(self, seed=1):
        self.records = []
        self.previous = {}
        self.ids = {}
        self.chance = random.Random(seed)
        self.now = self.gpu_free = 1000 * MS
        self.next_sample = self.now + SAMPLE_PERIOD_NS
        self.frames = ()
        self.thread = MAIN
        self.launch_count = 0
        self.is_traced = True
        self.new_operators = 0

        self.put(1, "command", "python train.py")
        self.put(3, MAIN, 100, 0, 1)
        self.put(3, AUTOGRAD, 101, self.string("pt_autograd_0"))
        self.put(6, 0, self.string("A GPU"))
        self.put(7, 1, 0, 1, 7)

    def put(self, kind, *fields):
        payload = b"".join(map(encode, fields))
        self.records.append(varint(kind) + varint(len(payload)) + payload)

    def delta(self, name, value):
        change = value - self.previous.get(name, 0)
        self.previous[name] = value
        return 2 * change if change >= 0 else -2 * change - 1

    def host(self, kind, *fields, at=None, thread=None):
        self.put(kind, thread or self.thread, self.delta("host", at or self.now), *fields)

    def define(self, table, key):
        """The key's id, and whether it is new."""
        ids = self.ids.setdefault(table, {})
        is_new = key not in ids
        return ids.setdefault(key, len(ids) + 1), is_new

    def string(self, text):
        if not text:
            return 0
        number, is_new = self.define("strings", text)
        if is_new:
            self.put(2, number, text)
        return number

    def stack(self, frames=None):
        parent = 0
        for frame in self.frames if frames is None else frames:
            number, is_new = self.define("frames", (parent, frame))
            if is_new:
                fields = [part if isinstance(part, int) else self.string(part) for part in frame]
                self.put(34, number, parent, *fields)
            parent = number
        return parent

    @contextmanager
    def at(self, *frames):
        outer = self.frames
        self.frames += frames
        self.new_operators += sum(frame[0] in (OPERATOR, BACKWARD) for frame in frames)
        yield
        self.frames = outer
        self.new_operators = 0

    @contextmanager
    def in_autograd(self, forward, node):
        """Backward work, while the main thread stays where it is."""
        outer = self.frames
        self.thread, self.frames, self.waiting_frames = AUTOGRAD, forward, outer
        with self.at(backward(node)):
            yield
        self.thread, self.frames = MAIN, outer

    @contextmanager
    def range(self, name):
        self.host(10, 0, self.string(name))
        yield
        self.host(11)

    def spend(self, time_ns):
        self.now += time_ns
        while self.next_sample < self.now:
            frames = self.frames if self.thread == MAIN else self.waiting_frames
            stack = self.stack([frame for frame in frames if frame[0] != OPERATOR])
            self.host(35, stack, SAMPLE_PERIOD_NS, at=self.next_sample, thread=MAIN)
            self.next_sample += self.chance.randrange(
                SAMPLE_PERIOD_NS // 2, SAMPLE_PERIOD_NS * 3 // 2
            )

    def hold_up(self, time_ns):
        """gpuprof's own overhead."""
        self.spend(time_ns)
        self.host(22, time_ns)

    def trace(self, is_on):
        self.is_traced = is_on
        self.host(33, int(is_on))

    def call(self, kind, name, length_ns, what, symbol="", flags=0):
        """Returns whether the launch is traced. `what` tells its model."""
        self.launch_count += 1
        model, is_new = self.define("models", what)
        is_traced = self.is_traced or is_new
        flags |= DEFINES_MODEL * is_new + UNTRACED * (not is_traced)

        stack = [0, 0]
        if is_traced:
            stack = [self.stack(), self.new_operators]
        elif kind == CALL_COPY or self.chance.randrange(16) == 0:
            flags |= PARTIAL_STACK
            frames = self.frames if self.thread == MAIN else self.waiting_frames
            stack = [self.stack([frame for frame in frames if frame[0] != OPERATOR]), 0]
        self.new_operators = 0

        names = [self.string(name), self.string(symbol)]
        launch = self.delta("launch", self.launch_count)
        self.host(15, kind, names[0], length_ns, launch, names[1], flags, 0, model, *stack)
        return is_traced

    def run(self, kind, time_ns, is_traced, *fields):
        start = max(self.gpu_free, self.now + CALL_NS)
        self.gpu_free = start + time_ns
        if is_traced:
            launch = self.delta("gpu launch", self.launch_count)
            self.put(kind, self.delta("gpu", start), launch, time_ns, 1, *fields)

    def config(self, name):
        number, is_new = self.define("configs", name)
        if is_new:
            self.put(8, number, self.string(name), 1024, 1, 1, 256, 1, 1)
        return number

    def launch(self, name, time_ns):
        config = self.config(name)
        is_traced = self.call(CALL_KERNEL, "cuLaunchKernel", CALL_NS, name, name)
        self.run(16, time_ns, is_traced, config)
        self.spend(CALL_NS)

    def replay(self, name, time_ns, sm_pct, memory_pct):
        """A launch whose counters are read."""
        if self.define("sets", 1)[1]:
            metrics = [(self.string(f"m{role}.pct"), role, 0, 0) for role in REPLAYED_ROLES]
            self.put(9, 1, REPLAY, 0, len(metrics), *(field for row in metrics for field in row))

        config = self.config(name)
        self.call(CALL_KERNEL, "cuLaunchKernel", 50 * MS, name, name, MEASURED)
        self.run(16, 40 * MS, True, config)
        self.spend(50 * MS)
        values = struct.pack("<3d", sm_pct, memory_pct, time_ns)
        self.put(20, self.delta("gpu", self.now), self.launch_count, 0, 0, 1, values)

    def capture(self, name, time_ns):
        """A node for `launch_graph`."""
        context, _ = self.define("contexts", object())
        self.put(32, context, 0, 0, 0, 0, 0, self.stack(), self.new_operators)
        return self.config(name), time_ns, context

    def launch_graph(self, nodes):
        is_traced = self.call(CALL_GRAPH, "cuGraphLaunch", CALL_NS, tuple(nodes))
        for number, (config, time_ns, context) in enumerate(nodes, 1):
            self.run(16, time_ns, is_traced, config, 1, number, context)
        self.spend(CALL_NS)

    def copy(self, size, time_ns, memory=PAGEABLE, name="cuMemcpyHtoDAsync"):
        blocks = memory == PAGEABLE or "Async" not in name
        end = max(self.gpu_free, self.now + CALL_NS) + time_ns
        length_ns = end - self.now if blocks else CALL_NS
        is_traced = self.call(CALL_COPY, name, length_ns, (size, memory))
        self.run(17, time_ns, is_traced, 0, 0, 0, size, 1, memory, DEVICE)
        self.spend(length_ns)

    def wait(self):
        length_ns = max(self.gpu_free - self.now, CALL_NS)
        name = self.string("cuStreamSynchronize")
        self.host(15, CALL_WAIT, name, length_ns, 0, 0, 0, 1, 7, 0, self.stack())
        self.spend(length_ns)
        self.put(25, self.now, self.launch_count + 1)

    def optimizer_step(self):
        self.host(36, self.stack((*self.frames, operator("Optimizer.step#AdamW.step"))))

    def save(self, directory):
        self.now = max(self.now, self.gpu_free)
        self.host(29)
        path = directory / "run" / "program.gpuprof"
        path.parent.mkdir(parents=True)
        path.write_bytes(b"GPUPROF\n" + struct.pack("<II", 2, 16) + block(b"".join(self.records)))
        return directory


def training(steps=40, first_line=30, loader_ms=40, optimizer=True, traced_every=1):
    """As a plain PyTorch program, with four things planted that leave the GPU idle."""
    program = Program()

    def at(offset, *frames):
        return program.at(line("/work/train.py", first_line + offset), *frames)

    def model_stack(path, class_name, *frames):
        call = line(SITE + "torch/nn/modules/module.py", 1750, "Module._call_impl")
        forward = line(SITE + "torchvision/models/resnet.py", 285, "ResNet.forward")
        return (call, module("", "ResNet"), forward, call, module(path, class_name), *frames)

    convolution = model_stack("conv1", "Conv2d", operator("aten::conv2d", "[[64, 3, 224, 224]]"))
    gate = model_stack("layer1.3", "SlowGate", line("/work/train.py", 12, "SlowGate.forward"))
    loader = line(SITE + "torch/utils/data/dataloader.py", 733, "_BaseDataLoaderIter.__next__")

    with at(-1):
        program.copy(1 << 20, 100 * US)
        program.spend(500 * MS)
    for step in range(steps):
        if traced_every > 1 and (step == 0 or program.is_traced != (step % traced_every < 2)):
            program.trace(step % traced_every < 2)
        with at(1, loader):
            with program.at(line("/work/train.py", 7, "Images.__getitem__")):
                program.spend(loader_ms * MS * 3 // 4)
            program.spend(loader_ms * MS // 4)
        with at(2, operator("aten::copy_")):
            program.copy(38 * 10**6, 12 * MS)
            program.wait()
        with at(3):
            with program.at(*convolution), program.at(operator("aten::cudnn_convolution")):
                program.launch("conv", 1 * MS)
            for _ in range(200):
                with program.at(*gate, operator("aten::mul", "[[64, 4], []]")):
                    program.spend(48 * US)
                    program.launch("mul", 5 * US)
        with at(4):
            forward = (line("/work/train.py", first_line + 3), *convolution)
            with program.in_autograd(forward, "ConvolutionBackward0"):
                program.launch("conv_backward", 20 * MS)
        with at(5, line("/work/train.py", first_line + 5, "<genexpr>")):
            for _ in range(100):
                program.spend(48 * US)
                with program.at(operator("aten::norm")):
                    program.launch("norm", 10 * US)
                program.wait()
        with at(6):
            program.launch("adam", 10 * US)
            if optimizer:
                program.optimizer_step()
    return program
