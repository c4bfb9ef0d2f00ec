.PHONY: test-upgrade test-lowest

# Needs the repository's history, from which it takes the earlier releases.
test-upgrade: $(VENV) servers
	$(PYTEST) tests/upgrade $(ARGS)

# Each direct dependency at exactly the lower bound that pyproject.toml states.
LOWEST := $(CURDIR)/.tools/lowest
test-lowest: $(VENV)
	mkdir -p $(dir $(LOWEST))
	$(BIN)/python tests/upgrade/lower_bounds.py > $(LOWEST).txt
	$(BIN)/uv venv -q --clear -p $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --compile-bytecode -p $(LOWEST) -r $(LOWEST).txt --reinstall-package veilml .
	$(LOWEST)/bin/veilml demo
	$(LOWEST)/bin/veilml cluster demo
