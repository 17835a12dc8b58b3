# make install, the tarball, the wheel and the sdist, each used outside the checkout.

.PHONY: packages test-install test-gpu-packages

packages:
	@rm -rf $(BUILD)/packages
	@$(MAKE) DIST=$(BUILD)/packages dist wheel

$(DEPS)/install-tools:
	@$(FETCH_TOOL) conda $(@F) cmake pkg-config zsh fish groff

test-outside: test-install
outside-tools: $(DEPS)/install-tools $(OUR_SYSROOT:=.mk) $(DEPS)/wheel.mk
test-install: test-programs $(DEPS)/install-tools
	@$(MAKE) packages
	@$(MAKE) $(AS_RELEASE) $(addprefix $(RELEASE)/test/fake/,app libcupti.so.13)
	@$(PYTEST) test/outside/install

# It takes the packages that are there, so that they can come from another machine.
test-gpu-packages: require-gpu $(DEPS)/pytest.mk $(BUILD)/test/gpu/zoo
	@[ -d $(BUILD)/packages ] || $(MAKE) packages
	@$(PYTEST) test/gpu/packages.py
