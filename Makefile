PYTHON ?= python3
BIN := .venv/bin
# cuDF cannot be imported without 3 GB of libraries. Its source alone is enough to check our calls against.
CUDF_SOURCE := .venv/cudf-source

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/eventbatch demo

# Tests start many processes. Compiling once spares each of them that, even where Python may not cache it.
test: lint
	$(BIN)/python -m compileall -q eventbatch cpu_fallback gpu
	$(BIN)/pytest -n 2 --dist loadfile tests eventbatch --doctest-modules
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
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet torch==2.13.0 --group dev
ifeq ($(shell uname -s),Linux)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(CUDF_SOURCE) 'cudf-cu13==26.10.*'
endif
	touch $@
