PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := train,cpu,tables,dev
# NVIDIA's builder runs without a GPU, and the tests check our calls against TensorRT's bindings.
ifeq ($(shell uname -sm),Linux x86_64)
EXTRAS := $(EXTRAS),rtx
BINDINGS := $(addprefix $(VENV)/tensorrt-bindings/,10.16.1.11 11.4.0.106)
endif
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/sba demo

test: $(INSTALLED) $(BINDINGS)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

# The install is editable, so only a change to these files needs another.
$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard sba_infer/native/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

$(VENV)/tensorrt-bindings/%: | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --target $@ tensorrt-cu13-bindings==$*
