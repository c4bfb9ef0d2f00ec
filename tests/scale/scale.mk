.PHONY: test-scale

# Ray starts dozens of interpreters, which should not each compile it.
test-scale: $(VENV) servers
	PYTHONDONTWRITEBYTECODE= $(PYTEST) tests/scale $(ARGS)
