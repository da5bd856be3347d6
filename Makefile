# Each target installs what it needs into .venv. Choose another Python with PYTHON=/path/to/python.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
WHEEL_BIN := $(BIN:.venv/%=.cache/wheel/%)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-bounds test-wheel lint benchmark

demo: .venv/installed
	$(BIN)/penchant demo

test: .venv/installed-dev
	$(PYTEST)

# The kernels again, with every index checked, and compiled for a processor with narrower vectors.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(PYTEST) tests/kernels tests/models tests/conformance

# As a user installs it: a wheel, no extras, and the newest versions of its dependencies.
test-wheel:
	$(PYTHON) -m venv --clear .cache/wheel
	$(WHEEL_BIN)/python -m pip install --quiet . pytest pytest-timeout
	$(WHEEL_BIN)/penchant demo
	$(WHEEL_BIN)/pytest --noconftest tests/engine/test_formats.py tests/engine/test_model_file.py -k "not index"

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks $(JOBS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) .
	@echo > $@

.venv/installed-dev: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) ".[dev]"
	@echo > $@
