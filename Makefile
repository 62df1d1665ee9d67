PYTHON ?= python3
BIN := .venv/bin
# cuDF cannot be imported without 3 GB of libraries. Its source alone is enough to check our calls against.
CUDF_SOURCE := .venv/cudf-source

# Compiling every installed module takes minutes. Python compiles the few that are used, and must keep them.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest gpu-check lint bench

demo: .venv/installed
	$(BIN)/eventbatch demo

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs=3 lint pytest gpu-check

pytest: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations=10 tests eventbatch --doctest-modules

gpu-check: .venv/installed-dev
	$(BIN)/python -m benches.gpu_check

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benches.bank
	$(BIN)/python -m benches.saving

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) torch==2.13.0 --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) torch==2.13.0 --group dev
ifeq ($(shell uname -s),Linux)
	$(INSTALL) --no-deps --upgrade --target $(CUDF_SOURCE) 'cudf-cu13==26.10.*'
endif
	touch $@
