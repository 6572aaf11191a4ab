"""Without a GPU, a driver or a package, there is one line with the cause and the remedy."""

import re
import sys
from types import ModuleType

import onnxruntime
import pytest

from sba_infer.backends import ON_GPU
from sba_infer.backends.cuda import engines
from tests.gpu import double_bindings, double_tensorrt, kernels


@pytest.fixture
def refusal(sba, bundle):
    def ask(backend, *options):
        result = sba("score", bundle, "a", "b", "--backend", backend, *options, status=1)
        (line,) = result.output.splitlines()
        return line

    return ask


@pytest.mark.parametrize("backend", ON_GPU)
def test_no_driver(no_gpu, refusal, backend):
    assert ") is not installed. Install it" in refusal(backend)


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
        ("tensorrt", ["tensorrt", "tensorrt_rtx"], 'pip install ".[tensorrt-cu13]"'),
        ("tensorrt", ["pycuda.driver"], "pip install pycuda"),
        ("cuda", ["cuda.bindings.nvrtc"], 'pip install ".[cuda-cu13]"'),
        ("onnx-cuda", ["onnxruntime"], 'pip install ".[onnx-cu13]"'),
        ("onnx-cpu", ["onnxruntime"], 'pip install ".[cpu]"'),
    ],
)
def test_a_missing_package(double, refusal, monkeypatch, backend, missing, remedy):
    for name in missing:
        monkeypatch.setitem(sys.modules, name, None)
    line = refusal(backend)
    assert f"{missing[0]} is not installed" in line
    assert remedy in line


@pytest.mark.parametrize("backend", ON_GPU)
def test_a_driver_too_old_for_any_back_end(double, refusal, backend):
    double.version = 11080
    assert "needs CUDA 12. NVIDIA's driver is for CUDA 11.8: update it, or" in refusal(backend)


def test_a_driver_older_than_the_libraries(double, on_double, refusal, sba, bundle, monkeypatch):
    on_double().close()
    double.version, double.kernel = 12040, kernels.by_native(bundle)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    old, engines = "NVIDIA's driver is for CUDA 12.4: update it, or", ("--engine-dir", "engines")
    assert f"NVRTC 13.0 needs CUDA 13.0. {old} install the 'cuda-cu12' extra" in refusal("cuda")
    assert f"needs CUDA 13.0. {old} install the 'onnx-cu12' extra" in refusal("onnx-cuda")
    for line in (
        refusal("tensorrt", "--precision", "fp32", *engines),
        sba("build", bundle, *engines, status=1).output.splitlines()[-1],
    ):
        assert "could not start: CUDA initialization failure" in line
        assert line.endswith(f"{old} install the 'tensorrt-cu12' extra.")


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_too_little_memory(double, on_double, refusal, bundle, backend):
    on_double("fp16").close()
    double.memory, double.kernel = 100_000, kernels.by_native(bundle)
    line = refusal(backend, "--engine-dir", "engines")
    assert re.search(r"(?i)GPU 0 \(Double 0\) failed: .*out.of.memory.*another device", line)


def test_no_nvrtc_or_one_that_fails(double, refusal, monkeypatch):
    def absent():
        raise RuntimeError('Failure finding "libnvrtc.so"')

    assert re.search(r"the kernel: The double has no kernel\. .*\[cuda-cu13\]", refusal("cuda"))
    monkeypatch.setattr(double_bindings.NVRTC, "nvrtcVersion", absent)
    assert re.search(r"NVRTC is not installed\. .*\[cuda-cu13\]", refusal("cuda"))


def test_a_gpu_too_old_for_the_kernel(double, refusal):
    double.capability = (6, 1)
    assert "7.5 or later, and the Double 0 is sm61. Use" in refusal("cuda")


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
    result = sba("bench", bundle, "--backend", "tensorrt", status=1)
    assert "no GPU" in result.stderr.splitlines()[-1]
    assert not result.stdout
