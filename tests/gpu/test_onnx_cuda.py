"""The onnx-cuda back end's own code, on real onnxruntime with the CPU in the GPU's place."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import sba_infer
from sba_infer import SbaError
from sba_infer.backends.cuda import onnx as onnx_cuda

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@pytest.fixture
def falling_back(double, monkeypatch):
    """As onnxruntime-gpu is without its libraries: it offers CUDA, and runs on the CPU."""
    asked = {}

    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers, **rest):
            asked.update(providers)
            super().__init__(graph, options, providers=[CPU], **rest)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    return SimpleNamespace(session=Session, asked=asked)


@pytest.fixture
def on_cpu(falling_back, monkeypatch):
    monkeypatch.setattr(onnx_cuda, "PROVIDER", CPU)


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("fp32", 0, 1e-5), ("fp16", 1e-5, 5e-3), ("auto", 1e-5, 5e-3)]
)
def test_it_gives_the_cpus_answers(on_cpu, bundle, model, texts, precision, least, most):
    texts = ["", *texts[:300]]
    with sba_infer.load(bundle, "onnx-cuda", precision) as gpu:
        assert least < np.abs(gpu.encode(texts) - model.encode(texts)).max() < most
        weights = dict(gpu.explain("cancel my order"))
    assert weights == pytest.approx(dict(model.explain("cancel my order")), abs=most)


def test_a_session_that_fell_back_on_the_cpu_is_refused(falling_back, bundle):
    with pytest.raises(
        SbaError, match=r"cannot use the Double 1: it would run the LSTM on the CPU"
    ):
        sba_infer.load(bundle, "onnx-cuda", device=1)
    assert falling_back.asked == {CUDA: {"device_id": 1, "use_tf32": 0}}


def test_a_missing_cuda_library_is_named(falling_back, bundle, monkeypatch, capsys):
    printed = "Failed to load libcublas.so.13: cannot open it\nPlease install CUDA."
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print(printed))
    with pytest.raises(SbaError, match=r"libcublas.so.13 does not load\. .*pip install"):
        sba_infer.load(bundle, "onnx-cuda")
    assert not capsys.readouterr().out


def test_a_failed_run_is_our_error(on_cpu, falling_back, bundle):
    def fail(*_):
        raise RuntimeError("CUDNN failure 5000:\nEXECUTION_FAILED")

    falling_back.session.run = fail
    with pytest.raises(SbaError, match=r"GPU 0 .* 5000: EXECUTION_FAILED"):
        sba_infer.load(bundle, "onnx-cuda", "fp32").encode("hi")
