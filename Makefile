PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := train,cpu,tables,dev
INSTALLED := $(VENV)/.installed

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/sba demo

test: $(INSTALLED)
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
