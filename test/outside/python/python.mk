# Stacks in real interpreters and real releases of PyTorch, on the fake.

.PHONY: test-python pythons
test-outside: test-python
outside-tools: pythons

# What each folder holds. gpuprof cannot read the first and the last.
PYTHON_3.9 := python=3.9
PYTHON_3.10 := python=3.10 'pytorch=2.4.1=cpu_generic*'
PYTHON_3.11 := python=3.11
PYTHON_3.12 := python=3.12 'pytorch=2.13.0=cpu_generic*'
PYTHON_3.13 := python=3.13
PYTHON_3.14 := python=3.14
PYTHON_3.14t := python-freethreading=3.14

$(DEPS)/pythons/%/.ok:
	@$(FETCH_TOOL) conda pythons/$* $(PYTHON_$*)
	@touch $@

pythons: $(patsubst %,$(DEPS)/pythons/%/.ok,3.9 3.10 3.11 3.12 3.13 3.14 3.14t)

test-python: test-programs pythons
	@$(PYTEST) --numprocesses 2 test/outside/python
