PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint floors bench

demo: .venv/.dev
	$(BIN)/python -m examples.demo outputs/demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

floors: .venv/.dev
	bash .ci/floors $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,onnx,ray,render,sweep]'
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	touch $@
