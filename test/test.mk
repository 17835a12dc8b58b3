# The tests that need no GPU and no other tools. Included by the Makefile; it includes the makefile
# of each folder of test in turn.

.PHONY: test test-plain test-asan test-tsan test-outside outside-tools test-programs sanitized-programs

ifneq ($(filter-out test-gpu%,$(filter test% lint lint-c $(BUILD)/tidy/test/unit/% $(BUILD)/test/unit/%,$(MAKECMDGOALS))),)
include $(DEPS)/test.mk
endif

FAKES := $(addprefix $(BUILD)/test/fake/,libcuda.so.1 libcupti.so.13 libnvidia-ml.so.1 app app-linked)
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard test/unit/*_test.c))
PYTEST = PYTHONPATH=$(abspath $(DEPS)/python):$$PYTHONPATH TEST_BUILD=$(abspath $(BUILD)) \
	TEST_DEPS=$(abspath $(DEPS)) TEST_CUPTI=$(abspath $(CUPTI_LIBRARY)) TEST_SANITIZE=$(SANITIZE) \
	TEST_CUDA_INCLUDES="$(CUDA_INCLUDES)" $(PYTHON) -m pytest $(PYTEST_FLAGS)

# The tests mostly wait, so there are more workers than cores.
PYTEST_WORKERS ?= $(shell expr $$(nproc) + $(if $(SANITIZE),4,6))
IN_PARALLEL = --numprocesses $(PYTEST_WORKERS) --maxprocesses 16 --dist worksteal

# It is no failure if PYTEST_FLAGS leaves a step without tests, for which pytest's status is 5.
OR_NONE_PICKED = $(if $(PYTEST_FLAGS),|| [ $$? = 5 ])

# The fake GPU runs in real time, so a crowded machine can starve a thread that has to keep up with
# it. Then the few tests that failed must pass by themselves; see test/e2e/conftest.py.
REMEMBERING = -o addopts=-q -o cache_dir=$(BUILD)/pytest-cache
OR_STARVED = || (status=$$?; [ $$status = 75 ] || exit $$status; \
	$(PYTEST) $(REMEMBERING) --last-failed -m "$(1)" $(E2E_TESTS))

# TSan gets the unit tests that start threads, and the tests that are about the library's threads.
E2E_TESTS := test/e2e
ifeq ($(SANITIZE),thread)
UNITS := $(patsubst %.c,$(BUILD)/%,$(shell grep -lE 'pthread_create|thread_start' test/unit/*_test.c))
E2E_TESTS := $(addprefix test/e2e/,hazards library/test_api.py tracing/test_budget.py \
	$(patsubst %,counters/test_%.py,counter_properties explain_turns no_harm replay rotate sampling stalls))
endif

$(BUILD)/obj/test/%.o: test/%.c
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(COMPILE) -c $< -o $@

# Everything but the entry points, for tests to take their parts from.
$(BUILD)/obj/parts.a: $(filter-out %/main.o %/entry.o,$(CORE_OBJECTS) $(LIBRARY_OBJECTS) $(COMMAND_OBJECTS))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/test/unit/%: $(BUILD)/obj/test/unit/%.o $(BUILD)/obj/parts.a
	@mkdir -p $(@D)
	@$(LINK) $^ $(CMOCKA_LIBRARY) -Wl,-rpath,$(abspath $(dir $(CMOCKA_LIBRARY))) $(COMMAND_LIBRARIES) -o $@

test-programs: all $(FAKES) $(UNITS)

# Units run side by side, so each prints its output as a whole.
.PHONY: $(UNITS:=.run)
$(UNITS:=.run): %.run: % test-programs
	@$< >$<.log 2>&1; status=$$?; cat $<.log; exit $$status

# Tests that compare real times run last, with the machine to themselves, and without a sanitizer.
test-plain: $(UNITS:=.run)
	@$(PYTEST) $(REMEMBERING) --cache-clear $(IN_PARALLEL) -m "not alone" $(E2E_TESTS) \
		$(call OR_STARVED,not alone) $(OR_NONE_PICKED)
ifeq ($(SANITIZE),)
	@$(PYTEST) $(REMEMBERING) --cache-clear -m alone $(E2E_TESTS) \
		$(call OR_STARVED,alone) $(OR_NONE_PICKED)
endif

# With every field's code inlined and instrumented, this one file would take minutes to compile.
ifneq ($(SANITIZE),)
$(BUILD)/obj/libinject/core/recording/codec.o: TUNING += -Dalways_inline=unused
endif

# Undefined behaviour ends in an illegal instruction, whose stack ASan prints. UBSan's messages need
# tables that double the cost of starting a program; for them, build anew with UBSAN_FLAGS empty.
UBSAN_FLAGS ?= -fsanitize-undefined-trap-on-error

# A sanitizer's reports need only line numbers, which are much quicker to compile.
WITH_ASAN = BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS="-O1 -g1 $(UBSAN_FLAGS)"

# TSan is there for the library, so its tests use a copy of the plain command.
TSAN_COMMAND = $(BUILD)/tsan/bin/gpuprof
WITH_TSAN = BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS="-O1 -g1" COMMAND_OBJECTS= \
	--old-file=$(TSAN_COMMAND)

$(TSAN_COMMAND): $(BUILD)/bin/gpuprof
	@install -D $< $@

test-asan:
	@ASAN_OPTIONS=handle_sigill=1 $(MAKE) $(WITH_ASAN) test-plain

test-tsan: $(TSAN_COMMAND)
	@$(MAKE) $(WITH_TSAN) test-plain

sanitized-programs: $(TSAN_COMMAND)
	@nice $(MAKE) $(WITH_ASAN) test-programs >/dev/null
	@nice $(MAKE) $(WITH_TSAN) test-programs >/dev/null

# The sanitized programs are built while the plain tests wait.
test: test-programs
	@$(MAKE) test-plain sanitized-programs
	@$(MAKE) test-asan
	@$(MAKE) test-tsan

# Tests against other people's tools. The makefile of each suite adds its own, and the tools
# that it downloads.
test-outside:
outside-tools:

include $(wildcard test/*/*.mk test/outside/*/*.mk)
