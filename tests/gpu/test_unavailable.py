"""Without a GPU, a driver or a package, there is one line with the cause and the remedy."""

import importlib.metadata
import sys
from types import ModuleType

import onnxruntime
import pytest

from sba_infer.backends import ON_GPU
from sba_infer.backends.cuda import engines
from tests.gpu import double_tensorrt


@pytest.fixture
def refusal(sba, bundle):
    def ask(backend, *options):
        result = sba("score", bundle, "a", "b", "--backend", backend, *options, status=1)
        (line,) = result.output.splitlines()
        return line

    return ask


@pytest.mark.parametrize("backend", ON_GPU)
def test_no_driver(no_gpu, refusal, backend):
    assert "driver (libcuda.so.1) is not installed. Install it" in refusal(backend)


@pytest.mark.parametrize("backend", ON_GPU)
@pytest.mark.parametrize(
    ("status", "message"),
    [(100, "finds none. Check nvidia-smi"), (803, "DRIVER_MISMATCH). Check nvidia-smi")],
)
def test_a_driver_that_does_not_start(double, refusal, backend, status, message):
    double.init_status = status
    assert message in refusal(backend)


@pytest.mark.parametrize("backend", ON_GPU)
def test_no_such_device(double, refusal, backend):
    assert "no GPU 2: the CUDA driver finds 2, numbered from 0" in refusal(backend, "--device", 2)


@pytest.mark.parametrize(
    ("backend", "missing", "remedy"),
    [
        ("tensorrt", ["tensorrt", "tensorrt_rtx"], 'pip install ".[gpu]"'),
        ("tensorrt", ["pycuda"], "pip install pycuda"),
        ("onnx-cuda", ["onnxruntime"], 'pip install ".[gpu]"'),
        ("onnx-cpu", ["onnxruntime"], 'pip install ".[gpu]"'),  # since tensorrt is installed
    ],
)
def test_a_missing_package(double, refusal, monkeypatch, backend, missing, remedy):
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    for name in missing:
        monkeypatch.setitem(sys.modules, name, None)
    line = refusal(backend)
    assert f"{missing[0]} is not installed" in line
    assert line.endswith(remedy)


def test_a_package_that_does_not_load(double, refusal, tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text("raise OSError('libnvinfer.so.11:\\n not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt")
    assert "does not load: libnvinfer.so.11: not found. Reinstall" in refusal("tensorrt")


def test_an_old_tensorrt(double, refusal, monkeypatch):
    monkeypatch.setattr(double_tensorrt, "__version__", "8.6.1")
    assert "tensorrt 8.6.1 is too old" in refusal("tensorrt")


def test_the_cpus_onnxruntime(double, refusal, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert "pip uninstall onnxruntime" in refusal("onnx-cuda")


def test_an_onnxruntime_gpu_that_lost_its_files(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", ModuleType("onnxruntime"))
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [name])
    assert refusal("onnx-cpu").endswith("--force-reinstall --no-deps onnxruntime-gpu")


@pytest.mark.parametrize(
    ("system", "remedy"),
    [("linux x86_64", 'pip install ".[rtx]"'), ("darwin arm64", "use the native back end.")],
)
def test_building_with_no_gpu_and_no_rtx(no_gpu, sba, own_bundle, monkeypatch, system, remedy):
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    monkeypatch.setattr(engines, "SYSTEM", system)
    (line,) = sba("build", status=1).output.splitlines()
    assert "no GPU" in line
    assert line.endswith(remedy)


def test_timing_a_gpu_back_end_never_falls_back(no_gpu, sba, bundle):
    (line,) = sba("bench", bundle, "--backend", "tensorrt", status=1).output.splitlines()
    assert "no GPU" in line
