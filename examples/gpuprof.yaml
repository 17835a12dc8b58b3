# gpuprof run --config examples/gpuprof.yaml -- build/examples/demo
ranges: [stream, compute]
warmup: 1
metrics: [occupancy, dram__bytes_read.sum]
tags: {experiment: baseline}
