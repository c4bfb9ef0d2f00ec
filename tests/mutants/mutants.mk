.PHONY: test-mutants

test-mutants: $(VENV) servers
	$(PYTEST) -n 2 tests/mutants $(ARGS)
