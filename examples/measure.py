"""Measures the kernels of PyTorch code in process."""

import libgpuprof
import torch

x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)

result = libgpuprof.measure(lambda: torch.relu(x @ x), metrics=["throughput", "dram_read_bytes"])
for kernel in result:
    print(
        f"{kernel.short_name[:30]:30} {kernel.median_ns:>9} ns  SM {kernel.sm_pct:.1f}%"
        f"  memory {kernel.memory_pct:.1f}%  read {kernel.metrics['dram_read_bytes']} bytes"
    )
for warning in result.warnings:
    print(warning)
