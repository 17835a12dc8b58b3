# One binary on every CUPTI: NVIDIA's wheels, the last of each release from 12.6 Update 2 on.

.PHONY: test-cupti test-gpu-cupti

CUPTI_VERSIONS ?= 12.6.80 12.8.90 12.9.79 13.0.85 13.1.115 13.2.86 13.3.75 13.4.92 13.5.76
GPU_CUPTI_VERSIONS ?= $(firstword $(CUPTI_VERSIONS)) $(lastword $(CUPTI_VERSIONS))

# The CUDA and NVTX headers that go with the oldest and the newest.
$(DEPS)/cuda-12: PACKAGES := $(addsuffix -cu12==12.6.77,nvidia-cuda-runtime nvidia-cuda-nvcc nvidia-nvtx)
$(DEPS)/cuda-13: PACKAGES := nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79 nvidia-nvtx==13.5.76
$(DEPS)/elftools: PACKAGES := pyelftools==0.33
$(DEPS)/cuda-12 $(DEPS)/cuda-13 $(DEPS)/elftools:
	@$(FETCH_TOOL) pip $(@F) --no-deps $(PACKAGES)

# From 13.2 on CUPTI needs a driver's library, though no GPU, to plan metrics.
$(DEPS)/driver:
	@$(FETCH_TOOL) conda $(@F) --no-deps cuda-compat-impl=595.45.04

CUPTI_TOOLS := $(addprefix $(DEPS)/,$(CUPTI_VERSIONS:%=cupti-%.mk) cuda-12 cuda-13 driver elftools)

test-outside: test-cupti
outside-tools: $(CUPTI_TOOLS)
test-cupti: test-programs $(CUPTI_TOOLS)
	@export PYTHONPATH=$(abspath $(DEPS)/elftools); TEST_CUPTI_VERSIONS="$(CUPTI_VERSIONS)" $(PYTEST) test/outside/cupti

test-gpu-cupti: require-gpu all $(DEPS)/pytest.mk $(GPU_CUPTI_VERSIONS:%=$(DEPS)/cupti-%.mk) \
		$(addprefix $(BUILD)/test/gpu/,zoo cases)
	@TEST_CUPTI_VERSIONS="$(GPU_CUPTI_VERSIONS)" $(PYTEST) test/gpu/cupti_versions.py
ifdef TEST_LONG
	@set -e; for version in $(GPU_CUPTI_VERSIONS); do \
		TEST_LONG= GPUPROF_CUPTI=$$(echo $(abspath $(DEPS))/cupti-$$version/lib/libcupti.so.*) $(MAKE) test-gpu; \
	done
endif
