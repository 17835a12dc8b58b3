# gpuprof serve and the examples for it, against Debian's Prometheus and promtool.

.PHONY: test-prometheus

test-outside: test-prometheus
outside-tools: $(DEPS)/prometheus.mk
test-prometheus: all $(FAKES) $(BUILD)/test/fake/libnvperf_host.so $(DEPS)/prometheus.mk
	@$(PYTEST) test/outside/prometheus
