PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint constraints.txt

.PHONY: install up demo test test-install lint peers

install: .venv/installed

up: install
	$(BIN)/charloom up --port $(PORT)

demo: install
	$(BIN)/charloom up --port $(PORT) --demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Installs everything again, as the Dockerfile, a wheel and a git URL do.
test-install: .venv/installed-dev
	$(BIN)/pytest -m install

# llama.cpp for the sampling benchmark, built for this processor.
peers: install
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --no-binary llama-cpp-python llama-cpp-python==0.3.38 gguf

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# labml-nn is the tests' oracle. Its layers need none of the large packages that it asks for.
.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]' gitpython
	$(PIP) --no-deps labml-nn labml
	touch $@
