PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint docs oldest newest gpu

setup: .venv/installed

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/python train.py data=demo run_dir=runs/demo
	$(BIN)/python evaluate.py runs/demo

# One thread for each worker: torch's threads slow down badly when they must share cores.
test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: setup
	$(BIN)/mkdocs build --strict

gpu: setup
	$(BIN)/python -m benchmarks.gpu

# The oldest Python with the lowest bounds, and the newest with the newest libraries. Each runs the
# demo and the tests that lean most on other libraries, with caches of its own. The oldest also
# compiles its kernels for a processor with no AVX-512, which gives them another width.
VERSIONED_TESTS := $(patsubst %,tests/lipread/test_%.py,media sound_files corpora leaks stored app report) \
	tests/diffnet/test_estimators.py tests/diffnet/test_sampling.py tests/diffnet/test_transforms.py
.venv-oldest/installed: VERSIONS := 3.11 lowest-direct
.venv-newest/installed: VERSIONS := 3.13 highest

.venv-%/installed: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(firstword $(VERSIONS)) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --resolution $(lastword $(VERSIONS)) --editable ".[cluster]"
	$(BIN)/uv pip install --quiet --python $(@D) beartype hypothesis pytest scikit-image
	touch $@

oldest: PROCESSOR = NUMBA_CPU_NAME=generic
oldest: VERSIONED_TESTS += tests/diffnet/test_cpu.py tests/lipread/test_descriptors.py
oldest newest: RUN = $(PROCESSOR) OMP_NUM_THREADS=1 XDG_CACHE_HOME="$(CURDIR)/.venv-$@/cache" \
	NUMBA_CACHE_DIR="$(CURDIR)/.venv-$@/cache" .venv-$@/bin/python
oldest newest: %: .venv-%/installed
	rm -rf .venv-$@/cache
	$(RUN) train.py data=demo run_dir=.venv-$@/cache/demo
	$(RUN) evaluate.py .venv-$@/cache/demo
	$(RUN) -m pytest -q $(VERSIONED_TESTS)
