# NVIDIA's own `nsys stats`, which comes with Nsight Compute and needs no GPU, against ours.

.PHONY: test-nsys

NSIGHT ?= $(DEPS)/nsight

$(DEPS)/nsight:
	@$(FETCH_TOOL) conda $(@F) --no-deps nsight-compute=2026.1.0.9

$(DEPS)/matplotlib:
	@$(FETCH_TOOL) pip $(@F) matplotlib==3.10.7

test-outside: test-nsys
outside-tools: $(NSIGHT) $(DEPS)/matplotlib
test-nsys: test-programs $(NSIGHT) $(DEPS)/matplotlib
	@TEST_NSIGHT=$(abspath $(NSIGHT)) $(PYTEST) test/outside/nsys
