PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# The install is editable, so only a change to these files needs another.
BUILT_FROM := pyproject.toml constraints.txt CMakeLists.txt $(shell find sba_infer/native -type f)
EXTRAS := train,cpu,tables,teacher,serve,ray,peers,dev
# NVIDIA's builder runs without a GPU, and the tests check our calls against TensorRT's bindings.
ifeq ($(shell uname -sm),Linux x86_64)
EXTRAS := $(EXTRAS),rtx
BINDINGS := $(addprefix $(VENV)/tensorrt-bindings/,10.16.1.11 11.4.0.106)
endif

.PHONY: check check-gpu demo test lint sanitize

demo: $(VENV)/.for-demo
	$(BIN)/sba demo

# A thread each: PyTorch's spin while they wait, which makes two processes slower than one.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: lint
	$(PYTEST) -m "not slow"

test: $(VENV)/.for-tests $(BINDINGS)
	$(PYTEST)

lint: $(VENV)/.for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sanitize: $(VENV)/.for-tests
	VENV=$(VENV) .ci/sanitize address

# In $(VENV) if there is one, and else in the active environment. It installs nothing.
check-gpu:
	PATH="$(abspath $(BIN)):$$PATH" .ci/check-gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.for-demo: $(BUILT_FROM) | $(BIN)/python
	$(PIP) --editable ".[train,cpu]"
	touch $@

$(VENV)/.for-tests: $(BUILT_FROM) | $(BIN)/python
	$(PIP) --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/.for-demo

$(VENV)/tensorrt-bindings/%: | $(BIN)/python
	$(PIP) --no-deps --target $@ tensorrt-cu13-bindings==$*
