"""PyTorch workloads. Prints the time of a step, or with --profiler also its number of kernels.

transformer: a GPU-bound training step of about 120 kernels.
small: a training step of a narrow, deep model, bound by launches.
"""

import argparse
import contextlib
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("steps", type=int)
parser.add_argument("--model", choices=["transformer", "small"], default="transformer")
parser.add_argument("--repeats", type=int, default=1)
parser.add_argument("--emit-nvtx", action="store_true")
parser.add_argument("--profiler", action="store_true", help="run under torch.profiler")
options = parser.parse_args()

torch.manual_seed(0)
if options.model == "transformer":
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).cuda().bfloat16()
    batch = torch.randn(32, 512, 1024, device="cuda", dtype=torch.bfloat16)
else:
    layers = [part for _ in range(24) for part in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).cuda()
    batch = torch.randn(16, 64, device="cuda")
optimizer = torch.optim.AdamW(model.parameters())


def step():
    optimizer.zero_grad()
    model(batch).float().square().mean().backward()
    optimizer.step()


def observer():
    if options.profiler:
        return torch.profiler.profile()
    if options.emit_nvtx:
        return torch.autograd.profiler.emit_nvtx()
    return contextlib.nullcontext()


for _ in range(3):
    step()
torch.cuda.synchronize()
with observer() as profile:
    for _ in range(options.repeats):
        start = time.perf_counter()
        for _ in range(options.steps):
            with torch.cuda.nvtx.range("step"):
                step()
        torch.cuda.synchronize()
        print(f"{(time.perf_counter() - start) / options.steps * 1e3:.4f} ms/step")
if options.profiler and options.repeats == 1:
    kernels = [
        event
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
        and not event.is_user_annotation
        and not event.name.startswith(("Memcpy", "Memset"))
    ]
    print(f"{len(kernels) / options.steps} kernels/step")
