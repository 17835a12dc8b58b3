# From the repository's root:
#   make examples && build/bin/gpuprof sweep examples/gemm-sweep.yaml
command: build/examples/gemm {N} {DTYPE}
axes:
  N: {from: 512, to: 8192, factor: 2}
  DTYPE: [fp32, fp16, bf16]
exclude:
  - {N: 8192, DTYPE: fp32}  # the slowest point
timeout: 2min
settings: {ranges: gemm, warmup: 2, counters: sample}
