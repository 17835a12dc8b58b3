# The formatters and the linters. Those of the HTML report are in test/outside/browser.

.PHONY: format lint lint-format lint-c lint-python lint-structure lint-shell

C_FILES := $(shell find include libinject examples test -name '*.[ch]' -o -name '*.cu')
LINTER = PYTHONPATH=$(abspath $(DEPS)/lint) $(DEPS)/lint/bin/

format: $(DEPS)/lint.mk
	@$(LINTER)clang-format -i $(C_FILES)
	@$(LINTER)ruff format -q .

# The quick ones come first.
lint: lint-format lint-python lint-structure lint-c

lint-format: $(DEPS)/lint.mk
	@$(LINTER)clang-format --dry-run -Werror $(C_FILES)
	@$(LINTER)ruff format --check -q .

lint-python: $(DEPS)/lint.mk
	@$(LINTER)ruff check -q .
	@$(LINTER)mypy

lint-structure: $(CORE_OBJECTS) $(LIBRARY_OBJECTS) $(COMMAND_OBJECTS)
	@$(PYTHON) test/lint/structure.py $^

lint-c: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

# How far the analyzer follows the paths through one function. Its own limit, 225000, takes six
# times as long.
ANALYZER_NODES ?= 20000
ANALYZER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

# The program itself: the script in bin would start Python for each file.
CLANG_TIDY = $(DEPS)/lint/clang_tidy/data/bin/clang-tidy

# A file is checked again only when it, or a header that it includes, has changed.
$(BUILD)/tidy/%.ok: % .clang-tidy $(DEPS)/lint.mk
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(DEFINES) $(ANALYZER_FLAGS) > $@.log 2>&1 || \
		{ cat $@.log; exit 1; }
	@$(CC) $(DEFINES) -MM -MP -MT $@ -MF $@.d $<
	@touch $@

ifneq ($(filter lint lint-c $(BUILD)/tidy/%,$(MAKECMDGOALS)),)
-include $(C_FILES:%=$(BUILD)/tidy/%.ok.d)
endif

# This is apart from `lint`, since its tool comes from conda-forge.
$(DEPS)/shell-tools:
	@$(FETCH_TOOL) conda $(@F) shellcheck=0.10.0

lint-shell: $(DEPS)/shell-tools
	@$</bin/shellcheck .ci/run $(shell find libinject examples -name '*.sh' -o -name '*.bash')
