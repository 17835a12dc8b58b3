# The tests on a real GPU.

.PHONY: gpu-programs require-gpu test-gpu test-gpu-quick

GPU_PROGRAMS := $(patsubst %.cu,$(BUILD)/%,$(wildcard test/gpu/*.cu))

$(GPU_PROGRAMS): $(wildcard test/gpu/*.h)
$(addprefix $(BUILD)/test/gpu/,stalls untuned): NVCC_FLAGS := -lineinfo
$(BUILD)/test/gpu/endless: NVCC_FLAGS := -g
$(BUILD)/test/gpu/zoo: NVCC_FLAGS := -lcublas
$(BUILD)/test/gpu/untuned: NVCC_FLAGS := -lineinfo
$(addprefix $(BUILD)/test/gpu/,hazards reloaded memory_kinds partitions): NVCC_FLAGS := -lcuda
$(addprefix $(BUILD)/test/gpu/,nested device_graph): NVCC_FLAGS := -rdc=true -lcudadevrt
$(BUILD)/test/gpu/plugin: NVCC_FLAGS := -shared -Xcompiler -fPIC,-fvisibility-inlines-hidden,-fno-gnu-unique

gpu-programs: examples $(GPU_PROGRAMS)

require-gpu: $(BUILD)/examples/demo
	@$< --check || { echo "This needs a GPU, and there is none here." >&2; exit 1; }

test-gpu: require-gpu $(DEPS)/pytest.mk
	@$(MAKE) gpu-programs
	@$(PYTEST) test/gpu

# The main paths, in under two minutes: for after any change to the library.
test-gpu-quick: require-gpu $(DEPS)/pytest.mk
	@$(MAKE) gpu-programs
	@$(PYTEST) -m quick test/gpu
