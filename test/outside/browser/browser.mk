# The HTML report in headless Chromium, and the checks of its scripts and style sheets.

.PHONY: test-browser lint-html format-html chromium
test-outside: test-browser lint-html
outside-tools: $(DEPS)/playwright $(DEPS)/html-tools chromium $(BUILD)/test/bench/generate

# Playwright only drives the system's Chromium, and downloads no browser.
$(DEPS)/playwright:
	@$(FETCH_TOOL) pip $(@F) playwright==1.66.1

$(DEPS)/html-tools:
	@$(FETCH_TOOL) conda $(@F) biome=2.4.10 typescript=5.9.3

# It needs too many libraries to be unpacked into $(DEPS), so apt installs it, which takes root.
chromium:
	@command -v chromium >/dev/null || { apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends \
			chromium fonts-liberation >/dev/null; } || \
		{ echo "These tests need chromium on PATH." >&2; exit 1; }

HTML_TOOL = export CONDA_PREFIX=$(abspath $(DEPS)/html-tools); PATH=$$CONDA_PREFIX/bin:$$PATH
BIOME_INPUT = --config-path test/outside/browser $(wildcard libinject/tool/html/web/*.js libinject/tool/html/web/*.css)

format-html: $(DEPS)/html-tools
	@$(HTML_TOOL) biome format --write $(BIOME_INPUT)

lint-html: $(DEPS)/html-tools
	@$(HTML_TOOL) biome check --error-on-warnings $(BIOME_INPUT)
	@$(HTML_TOOL) tsc --project test/outside/browser

test-browser: test-programs $(BUILD)/test/bench/generate $(DEPS)/playwright chromium
	@export PYTHONPATH=$(abspath $(DEPS)/playwright); $(PYTEST) test/outside/browser
