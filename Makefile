# Each target sets up .venv first. PYTHON must be 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
# JAX's CUDA plugin takes 4 GB, so compile-check keeps it apart.
CUDA_VENV ?= .venv-cuda
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Each worker starts on one half of the files, whose neighbours share programs, and then helps the other.
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal
# Container images often set this, and each process that a test starts would then compile the sources again.
unexport PYTHONDONTWRITEBYTECODE
# PyTorch would find a GPU by itself, so JAX must too.
BENCH_EXTRAS ?= $(shell nvidia-smi >/dev/null 2>&1 && echo bench,cuda || echo bench)

.PHONY: install run test test-fast lint docs bench compile-check
install: $(VENV)/.run

run: $(VENV)/.run
	$(BIN)/python -m maze_jax.main --config=configs/seq.py $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

test-fast: $(VENV)/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict $(ARGS)

bench: $(VENV)/.bench
	@$(BIN)/python -m benchmarks $(ARGS)

compile-check: $(CUDA_VENV)/.installed
	@$(CUDA_VENV)/bin/python -m benchmarks.compile_check $(ARGS)

$(CUDA_VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -m venv $(CUDA_VENV)
	@$(CUDA_VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[cuda,pretrained]' >&2
	@touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@

$(VENV)/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[docs]'
	touch $@

$(VENV)/.bench: pyproject.toml constraints.txt | $(BIN)/python
	@$(INSTALL) --editable '.[$(BENCH_EXTRAS)]' >&2
	@touch $@
