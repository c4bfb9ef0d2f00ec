# Every target does its own set-up, in .venv and .tools.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
VENV := .venv/.installed
BUF := $(CURDIR)/.tools/node_modules/.bin/buf
PYTEST := $(BIN)/pytest
APT := $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get

.PHONY: demo servers test lint stubs pins bench

demo: $(VENV)
	$(BIN)/veilml demo

$(VENV): pyproject.toml requirements/dev.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install -q -c requirements/dev.txt uv; }
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -r requirements/dev.txt -e .
	touch $@

$(BUF):
	npm install --silent --prefix .tools @bufbuild/buf@1

# The tests start their own Redis and PostgreSQL, but need the programs.
servers:
	@command -v redis-server > /dev/null && { command -v initdb || ls /usr/lib/postgresql/*/bin/initdb; } > /dev/null 2>&1 || \
	  { $(APT) update -qq && $(APT) install -y -qq --no-install-recommends redis-server postgresql; }

test: $(VENV) servers
	$(PYTEST) -n 2 --dist loadfile --ignore tests/identity --ignore tests/console --ignore tests/browser --ignore tests/clients --ignore tests/deploy --ignore tests/upgrade --ignore tests/operations --ignore tests/mutants --ignore tests/scale $(ARGS)

lint: $(VENV) $(BUF)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BUF) lint protos
	$(BIN)/python protos/generate.py --check

stubs: $(VENV)
	$(BIN)/python protos/generate.py

COMPILE := uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate
pins: $(VENV)
	$(BIN)/$(COMPILE) pyproject.toml --group dev -o requirements/dev.txt
	$(BIN)/$(COMPILE) --group services -c requirements/dev.txt -o requirements/services.txt
	echo 'ray[client]' | $(BIN)/$(COMPILE) - -c requirements/dev.txt -o requirements/ray.txt

bench: $(VENV) servers
	$(BIN)/python -m benchmarks $(ARGS)

include $(wildcard clients/*.mk clients/python/*.mk deploy/*.mk tests/*/*.mk benchmarks/*/*.mk)
