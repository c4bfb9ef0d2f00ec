.PHONY: load

load: $(VENV)
	$(BIN)/python -m benchmarks.load $(ARGS)
