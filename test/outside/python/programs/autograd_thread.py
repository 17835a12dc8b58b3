"""Runs backward work on one of autograd's own threads, as it does for a GPU."""

import threading
import time
from pathlib import Path

import fake_gpu
import fake_torch  # noqa: F401
import torch

MAX_REENTRANT_DEPTH = 60


class Nest(torch.autograd.Function):
    """Past a depth, autograd hands a nested backward() to another thread."""

    @staticmethod
    def forward(context, x, depth):
        context.depth = depth
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            if context.depth:
                Nest.apply(torch.ones(1, requires_grad=True), context.depth - 1).backward()
            else:
                loss.backward()
        return gradient, None


def is_asleep(thread):
    """Reading releases the GIL, which wakes a thread that only waits for that."""
    return "State:\tS" in Path(f"/proc/self/task/{thread}/status").read_text()


fake_gpu.start()
weight = torch.ones(2, 2, requires_grad=True)
weight.register_post_accumulate_grad_hook(lambda _: fake_gpu.launch("accumulated"))
threads = []
weight.register_hook(lambda _: threads.append(threading.get_native_id()))

loss = (torch.ones(2, 2) @ weight).sum()
Nest.apply(torch.ones(1, requires_grad=True), MAX_REENTRANT_DEPTH).backward()

# That thread takes the GIL again to free its task. If Python is ending by then, PyTorch aborts.
while not is_asleep(threads[0]):
    time.sleep(0.01)
