# Measurements of accuracy and cost.

.PHONY: bench bench-programs

BENCH_PROGRAMS := $(addprefix $(BUILD)/test/bench/,floor.so storm.so steady soak after_graph \
	stalled_exit windows nvtx_pairs generate)

$(BUILD)/test/bench/floor.so: $(BUILD)/obj/test/bench/floor.o
	@mkdir -p $(@D)
	@$(LINK) -shared $< $(CUPTI_LIBRARY) -Wl,-rpath,$(abspath $(dir $(CUPTI_LIBRARY))) -o $@

$(addprefix $(BUILD)/test/bench/,soak after_graph): test/bench/heap.h
$(BUILD)/test/bench/stalled_exit: NVCC_FLAGS := -lcuda

$(BUILD)/test/bench/storm.so: test/bench/storm.cu
	@mkdir -p $(@D)
	@$(NVCC) -O2 -arch=$(GPU_ARCH) -shared -Xcompiler -fPIC $< -o $@

$(addprefix $(BUILD)/test/bench/,nvtx_pairs generate): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/parts.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(COMMAND_LIBRARIES) -o $@

bench-programs: all $(addprefix $(BUILD)/test/gpu/,edges untuned zoo) $(BUILD)/examples/gallery \
	$(BENCH_PROGRAMS)

# PARTS picks some of it, as in PARTS="nvtx inference:waited,storm". Only these need a GPU.
GPU_PARTS := zoo pytorch inference% accuracy% explain% process graphs soak stalled_exit \
	timed windows
bench: $(DEPS)/pytest.mk $(if $(filter $(GPU_PARTS),$(or $(PARTS),$(GPU_PARTS))),require-gpu)
	@$(MAKE) bench-programs $(if $(filter fake_soak keep stacks watch collectives,$(or $(PARTS),stacks)),$(FAKES) \
		$(addprefix $(BUILD)/test/fake/,libnvperf_host.so launcher.so))
	@PYTHONPATH=test:test/support:test/gpu:$(abspath $(DEPS)/python) \
		TEST_BUILD=$(abspath $(BUILD)) TEST_CUPTI=$(abspath $(CUPTI_LIBRARY)) \
		$(PYTHON) -m bench.bench $(PARTS)
