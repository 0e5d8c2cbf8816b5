PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint

demo: $(VENV)/installed
	$(BIN)/bearingbench run quickstart

test: lint
	$(BIN)/pytest -n auto --dist worksteal -m "not slow"

test-slow: $(VENV)/installed
	$(BIN)/pytest -n auto --dist worksteal -m slow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c '' 2>/dev/null || { \
	    echo "$(PYTHON) was not found. Get Python $(PYTHON_VERSION) from https://www.python.org/downloads/" \
	        "or with 'uv python install $(PYTHON_VERSION)', or pass its path: make PYTHON=PATH" >&2; \
	    exit 1; }
	@test ! -e $(BIN)/python || test "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" || { \
	    echo "$(VENV) was not created with $$($(PYTHON) -V). Delete it, and run make again." >&2; \
	    exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	$(BIN)/python -m compileall -q harness plugins
	touch $@
