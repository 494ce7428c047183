PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test lint benchmark

run: $(VENV)/installed
	$(BIN)/bcsbench run $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(VENV)/installed-peers
	$(BIN)/pytest tests/benchmarks --benchmark-only --benchmark-columns=min,median --benchmark-sort=name $(ARGS)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

$(VENV)/installed-peers: $(VENV)/installed-dev
	$(INSTALL) --editable '.[peers]'
	touch $@
