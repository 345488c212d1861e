PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
SOURCES := audit cli core dashboard decoder examples jammer streamer
# Each worker has one thread: pools of threads would only spin against the services.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadfile --no-loadscope-reorder

# The release behind our figures. Where it has no wheel, an older or else a newer one is taken.
TORCH := torch>=2.9,<=2.13.0
# Without an NVIDIA card, torch's CPU build saves 2.5 GB. If its index is out of reach, or this is
# set to nothing, pip takes PyPI's build.
TORCH_INDEX ?= $(if $(shell command -v nvidia-smi 2>/dev/null),,https://download.pytorch.org/whl/cpu)
GET_TORCH := -m pip install --no-deps --retries 1 --timeout 15 $(TORCH_INDEX:%=--extra-index-url %)
CHECK_PYTHON := import sys; sys.version_info >= (3, 11) or sys.exit( \
	"neurojam needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")

.PHONY: install demo test test-slow lint types format docs bench gpu
.PRECIOUS: %/.torch

install: .venv/.installed

# An environment that is there already stays, and so does its torch.
%/.torch:
	@$*/$(SCRIPTS)/python -m pip --version >/dev/null 2>&1 || \
		{ $(PYTHON) -c '$(CHECK_PYTHON)' && $(PYTHON) -m venv $*; }
	@$*/$(SCRIPTS)/python -c 'import torch' 2>/dev/null || \
		$*/$(SCRIPTS)/python $(GET_TORCH) '$(TORCH)' || $*/$(SCRIPTS)/python $(GET_TORCH) torch
	touch $@

.venv/.demo: pyproject.toml | .venv/.torch
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/.installed: pyproject.toml | .venv/.torch
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/.demo

demo: .venv/.demo
	$(BIN)/neurojam demo $(ARGS)

test: install
	$(PYTEST) --numprocesses 2 --cov -m "not slow" $(ARGS)

# These tests often wait for a service, so it takes three workers to fill two cores.
# Coverage slows them. ARGS="--cov --cov-append" adds its lines to those of the last `make test`.
test-slow: install
	$(PYTEST) --numprocesses 3 -m slow $(ARGS)

docs: install
	$(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

# mypy finds a package by its path, so the folders are linked under their installed name.
types: install
	mkdir -p build/types/neurojam
	for folder in $(SOURCES); do ln -sfn ../../../$$folder build/types/neurojam/$$folder; done
	cd build/types && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p neurojam

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# torchaudio's compiled libraries may want CUDA. Without them it falls back to Python.
# torchattacks pins an old requests, which it can do without.
.venv-peers/.installed: pyproject.toml benchmarks/requirements.txt | .venv-peers/.torch
	.venv-peers/bin/pip install --quiet --requirement benchmarks/requirements.txt --editable .
	.venv-peers/bin/pip install --quiet --no-deps torchattacks==3.5.1 torchvision==0.28.0
	rm -f .venv-peers/lib/python*/site-packages/torchaudio/lib/*.so
	touch $@

bench: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks $(ARGS)

# For a machine with a GPU: the CUDA tests, a large study's time and the live delay.
gpu: install
	$(BIN)/python -m benchmarks.gpu $(ARGS)
