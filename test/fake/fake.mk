# The fake GPU, and the scripted program that runs on it.

fake_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard test/fake/$(1).c))
LINK_FAKE = @mkdir -p $(@D); $(LINK) -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../lib' $^ -ldl -o $@

$(BUILD)/test/fake/libcuda.so.1: $(call fake_objects,driver*)
	$(LINK_FAKE) -shared -Wl,-soname,$(@F),-Bsymbolic

# It keeps the real CUPTI's answers in a format of its own, so a new one starts without any.
$(BUILD)/test/fake/libcupti.so.13: $(call fake_objects,cupti_*) $(BUILD)/test/fake/libcuda.so.1
	@rm -rf $(@D)/answers && mkdir $(@D)/answers
	$(LINK_FAKE) -shared -Wl,-soname,$(@F),-Bsymbolic

$(BUILD)/test/fake/libnvidia-ml.so.1: $(call fake_objects,nvml)
	$(LINK_FAKE) -shared -Wl,-soname,$(@F)

$(BUILD)/test/fake/app: $(call fake_objects,app*) $(BUILD)/test/fake/libcuda.so.1
	$(LINK_FAKE)

$(BUILD)/test/fake/app-linked: $(call fake_objects,app*) $(BUILD)/test/fake/libcuda.so.1 $(BUILD)/lib/$(SONAME)
	@$(LINK) -Wl,--no-as-needed,-rpath,'$$ORIGIN:$$ORIGIN/../../lib' $^ -ldl -o $@

# The library loads the metric library that lies beside its CUPTI. The fake's is empty.
$(BUILD)/test/fake/libnvperf_host.so:
	@mkdir -p $(@D)
	@$(LINK) -shared -x c /dev/null -o $@

# A copy of the library whose calls can be made to fail.
WRAPPED := dlsym malloc calloc realloc reallocarray aligned_alloc mmap strdup strndup \
	pthread_create open mkdir rename fcntl write clock_gettime

$(BUILD)/test/fake/libgpuprof-faulty.so: $(call fake_objects,faults) $(LIBRARY_OBJECTS) $(BUILD)/obj/core.a \
		$(BUILD)/test/fake/libcuda.so.1
	$(LINK_FAKE) -shared $(LIBRARIES) $(WRAPPED:%=-Wl,--wrap=%) \
		-Wl,-soname,$(SONAME),--version-script=libinject/inject/exports.map,-Bsymbolic,-z,nodelete

$(BUILD)/test/fake/plugin.so: $(call fake_objects,plugin)
	$(LINK_FAKE) -shared

$(BUILD)/test/fake/launcher.so: $(call fake_objects,launcher) $(BUILD)/test/fake/libcuda.so.1
	$(LINK_FAKE) -shared

test-programs: $(addprefix $(BUILD)/test/fake/,libgpuprof-faulty.so plugin.so launcher.so \
	libnvperf_host.so)
