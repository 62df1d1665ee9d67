PYTHON ?= python3
BIN := .venv/bin
# cuDF cannot be imported without 3 GB of libraries. Its source alone is enough to check our calls against.
CUDF_SOURCE := .venv/cudf-source

# Compiling every installed module takes minutes. Python compiles the few that are used, and must keep them.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest real-cupy real-cupy-all gpu-check gpu-wheels lint docs bench

# With an NVIDIA driver this installs the CuPy that goes with torch, and then the demo chooses the GPU.
demo: .venv/installed
	@extra=$$($(BIN)/python -m eventbatch.tools.demo.cuda_extra) && \
		if [ -n "$$extra" ]; then $(INSTALL) --editable ".[$$extra]"; fi
	$(BIN)/eventbatch demo

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs=3 lint pytest real-cupy gpu-check docs

pytest: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations=10 tests eventbatch --doctest-modules

# Real CuPy and NVRTC's PTX, with no GPU: the oracle, every kernel, the real data and the costs.
real-cupy: .venv/installed-dev
	$(BIN)/pytest --real-cupy tests/real_cupy tests/test_oracle.py tests/gpu/test_kernels.py tests/test_real_data.py

# The same for every test that takes a device.
real-cupy-all: .venv/installed-dev
	$(BIN)/pytest --real-cupy -n 2 --durations=10 tests

gpu-check: .venv/installed-dev
	$(BIN)/python -m benches.gpu_check

# What `benches.gpu_check` needs and a CUDA image is likely to lack, for a Linux machine with no network.
GPU_PYTHON ?= 3.12
GPU_ARCH ?= x86_64
GPU_PLATFORMS := $(foreach tag,manylinux_2_28 manylinux_2_17 manylinux2014,--platform $(tag)_$(GPU_ARCH))

# Wheels of an earlier download are removed, because pip refuses two versions of one library.
gpu-wheels:
	rm -f .whl/*.whl
	$(PYTHON) -m pip download --quiet --dest .whl --only-binary=:all: --implementation cp \
		--python-version $(GPU_PYTHON) $(GPU_PLATFORMS) 'pydantic>=2.10' tzdata 'faker>=30' 'sqlglot>=30.41,<31'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, with a reference that is made from the code. A broken link fails it.
docs: .venv/installed-dev
	$(BIN)/python -m docs_site

bench: .venv/installed-dev
	$(BIN)/python -m benches.bank
	$(BIN)/python -m benches.saving
	$(BIN)/python -m benches.serving
	$(BIN)/python -m benches.text_files
	$(BIN)/python -m benches.derived
	$(BIN)/python -m benches.second_keys --rows 400000
	$(BIN)/python -m benches.even_ranks
	$(BIN)/python -m benches.label_negatives

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) torch==2.13.0 --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) torch==2.13.0 --group dev
ifeq ($(shell uname -s),Linux)
	$(INSTALL) --no-deps --upgrade --target $(CUDF_SOURCE) 'cudf-cu13==26.10.*'
	$(INSTALL) torch==2.13.0 --group torchrec-needs
	$(INSTALL) --no-deps torchrec==1.8.0
endif
	touch $@
