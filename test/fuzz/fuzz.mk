# make fuzz   runs each libFuzzer target of test/fuzz for FUZZ_SECONDS, under ASan and UBSan.
# FUZZ_TARGETS picks some. Their corpora grow in build/fuzz/corpus from one run to the next.

.PHONY: fuzz test-fuzz fuzz-programs

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(patsubst test/fuzz/%_fuzz.c,%,$(wildcard test/fuzz/*_fuzz.c))

$(BUILD)/test/fuzz/%: $(BUILD)/obj/test/fuzz/%_fuzz.o $(BUILD)/obj/test/fuzz/fuzz.o \
		$(BUILD)/obj/test/fuzz/records.o $(BUILD)/obj/parts.a
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -fsanitize=fuzzer $^ $(COMMAND_LIBRARIES) -o $@

fuzz-programs: $(FUZZ_TARGETS:%=$(BUILD)/test/fuzz/%)

# The seeds are recorded on the fake, by the plain build.
fuzz: all $(FAKES) $(DEPS)/pytest.mk
	@command -v $(FUZZ_CC) >/dev/null || \
		{ echo "Fuzzing needs clang and its libFuzzer; install them, or set FUZZ_CC." >&2; exit 1; }
	@$(MAKE) BUILD=$(BUILD)/fuzz CC="$(FUZZ_CC)" WERROR= CFLAGS="-O1 -g1" \
		SANITIZE=fuzzer-no-link,address,undefined fuzz-programs
	@PYTHONPATH=test/support:$(abspath $(DEPS)/python) TEST_BUILD=$(abspath $(BUILD)) \
		TEST_CUPTI=$(abspath $(CUPTI_LIBRARY)) \
		$(PYTHON) test/fuzz/run.py $(FUZZ_SECONDS) $(FUZZ_TARGETS)

test-fuzz:
	@$(MAKE) fuzz FUZZ_SECONDS=3 FUZZ_SEED=1

test-outside: test-fuzz
