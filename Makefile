PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# With pip's own build environment, which is new each time, all the C++ would be compiled again.
INSTALL := $(PIP) --no-build-isolation --editable

PACKAGES := pyproject.toml constraints.txt
LIGHT := cpu,tables,serve,dev
HEAVY := train,teacher,ray,peers,test
# NVRTC and TensorRT's builder run without a GPU, and the tests check our calls against the bindings.
ifeq ($(shell uname -sm),Linux x86_64)
HEAVY := $(HEAVY),cuda,rtx
CUDA := "cuda-bindings==13.0.*" "cuda-toolkit==13.0.*"
BINDINGS := $(addprefix $(VENV)/tensorrt-bindings/,10.16.1.11 11.4.0.106)
endif

.PHONY: check check-gpu demo lint sanitize test test-windows wheels

demo: $(VENV)/.for-demo
	$(BIN)/sba demo

# A thread each: PyTorch's spin while they wait, which makes two processes slower than one.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
RUFF := $(BIN)/ruff check . && $(BIN)/ruff format --check .

check: $(VENV)/.core
	$(RUFF)
	$(PYTEST) --light -m "not slow" -q -rfE $(TESTS)

test: $(VENV)/.for-tests $(BINDINGS)
	$(PYTEST) $(TESTS)

lint: $(VENV)/.for-tests
	$(RUFF)
	$(BIN)/mypy

sanitize: $(VENV)/.core
	VENV=$(VENV) .ci/sanitize address

# In $(VENV) if there is one, and else in the active environment. It installs nothing there.
check-gpu:
	PATH="$(abspath $(BIN)):$$PATH" .ci/check-gpu

test-windows:
	.ci/test-windows $(TESTS)

# For this machine and Python, by way of the source archive, and for Windows where wine is at hand.
wheels: $(VENV)/.tools
	$(BIN)/python -m build --outdir dist
	if command -v wine && command -v micromamba; then .ci/test-windows --wheel-only; fi

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Without isolation, the packages that come as source archives build with this setuptools too.
$(VENV)/.tools: constraints.txt | $(BIN)/python
	$(PIP) build cmake nanobind ninja scikit-build-core "setuptools>=70.1"
	touch $@

$(VENV)/.core: $(PACKAGES) CMakeLists.txt $(shell find sba_infer/native -type f) $(VENV)/.tools
	$(INSTALL) ".[$(LIGHT)]"
	touch $@

$(VENV)/.for-demo: $(PACKAGES) | $(VENV)/.core
	$(INSTALL) ".[train]"
	touch $@

$(VENV)/.for-tests: $(PACKAGES) | $(VENV)/.core
	$(INSTALL) ".[$(LIGHT),$(HEAVY)]" $(CUDA)
	touch $@ $(VENV)/.for-demo

$(VENV)/tensorrt-bindings/%: | $(BIN)/python
	$(PIP) --no-deps --target $@ tensorrt-cu13-bindings==$*
