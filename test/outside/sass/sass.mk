# What gpuprof reads of cubins, against NVIDIA's disassembler and CUPTI. TEST_CUBINS adds files.

.PHONY: test-sass

$(DEPS)/nvdisasm:
	@$(FETCH_TOOL) pip $(@F) --no-deps nvidia-cuda-nvdisasm==13.5.76

$(BUILD)/test/outside/sass/list_code: $(BUILD)/obj/test/outside/sass/list_code.o $(BUILD)/obj/parts.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(COMMAND_LIBRARIES) -o $@

test-outside: test-sass
outside-tools: $(DEPS)/nvdisasm
test-sass: $(BUILD)/test/outside/sass/list_code $(DEPS)/nvdisasm
	@$(PYTEST) test/outside/sass
