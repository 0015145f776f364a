PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint gpu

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
	$(BIN)/mypy

gpu: setup
	$(BIN)/python -m benchmarks.gpu
