.PHONY: test-scale

test-scale: $(VENV) servers
	$(PYTEST) tests/scale $(ARGS)
