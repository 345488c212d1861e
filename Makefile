PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
SOURCES := audit cli core dashboard decoder jammer streamer
# Each worker has one thread: pools of threads would only spin against the services.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-slow lint types format docs bench gpu

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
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
.venv-peers/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet $(TORCH) --requirement benchmarks/requirements.txt --editable .
	.venv-peers/bin/pip install --quiet --no-deps torchattacks==3.5.1 torchvision==0.28.0
	rm -f .venv-peers/lib/python*/site-packages/torchaudio/lib/*.so
	touch $@

bench: .venv-peers/.installed
	.venv-peers/bin/python -m benchmarks $(ARGS)

# For a machine with a GPU: the CUDA tests, a large study's time and the live delay.
gpu: install
	$(BIN)/python -m benchmarks.gpu $(ARGS)
