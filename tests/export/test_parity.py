import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from sba_export.parity import bounds_of
from sba_infer.backends import PRECISIONS
from sba_infer.backends.native import NativeBackend
from sba_train.checkpoint import Checkpoint
from tests import made_up
from tests.gpu import kernels


@pytest.fixture
def parity(sba, own_bundle, texts):
    Path("texts.txt").write_text("\n".join(texts), encoding="utf-8")

    def run(*options, status=0):
        result = sba("parity", "--data", "texts.txt", "--json", *options, status=status)
        report = json.loads(result.stdout)
        return report, {(row["backend"], row["precision"]): row for row in report["results"]}

    return run


def on_gpu(backend):
    return [pytest.param("gpu", backend, p, marks=pytest.mark.gpu) for p in PRECISIONS[backend]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "backend", "precision"),
    [
        ("cpu", "native", "fp32"),
        ("cpu", "onnx-cpu", "fp32"),
        ("double", "tensorrt", "fp16"),
        ("double", "cuda", "fp16"),
        *on_gpu("cuda"),
        *on_gpu("onnx-cuda"),
        *on_gpu("tensorrt"),
    ],
)
def test_a_back_end_agrees_with_pytorch_and_onnxruntime(
    request, parity, sba, need_gpu, checkpoint, bundle, device, backend, precision
):
    if device == "gpu":
        need_gpu(backend)
    elif device == "double":
        request.getfixturevalue("double").kernel = kernels.by_native(bundle)
    if backend == "tensorrt":
        sba("build", bundle, "--precision", precision, "--engine-dir", "engines")
    references = {"PyTorch": ("--checkpoint", checkpoint), "onnx-cpu": ()}
    references.pop(backend, None)
    for reference, options in references.items():
        report, results = parity("--engine-dir", "engines", *options)
        assert report["reference"].startswith(reference)
        assert (backend, precision) in results, report["skipped"]
        result = results[backend, precision]
        assert 0 < result["vector_error"] < bounds_of(backend, precision).vector
        assert result["pairs"] == 300
        assert result["flipped"] <= (0 if device == "cpu" else 3)


def test_it_works_bare_against_onnxruntime(sba, own_bundle):
    shown = sba("parity").stdout
    assert "against onnx-cpu fp32" in shown
    assert " ok " in shown


@pytest.mark.parametrize(("name", "beside"), [("model", "model"), ("a", "a"), ("a", "model")])
def test_the_checkpoint_beside_the_bundle_is_the_reference(sba, checkpoint, bundle, name, beside):
    shutil.copytree(bundle, f"out/{name}.sba")
    shutil.copy(checkpoint, f"out/{beside}.pt")
    Path("texts.txt").write_text("my order\na refund\n")
    result = sba("parity", f"out/{name}.sba", "--data", "texts.txt")
    assert f"Using out/{beside}.pt" in result.stderr
    assert "against PyTorch" in result.stdout


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("retrained", "not exported from"), ("damaged", "is damaged"), ("no torch", "pip install")],
)
def test_a_checkpoint_beside_the_bundle_that_cannot_serve_is_passed_over(
    sba, checkpoint, own_bundle, monkeypatch, fault, reason
):
    trained = Checkpoint.load(checkpoint)
    trained.weights["dense.bias"][0] += 1e-3
    trained.save(path := Path("model.pt"))
    if fault == "damaged":
        path.write_bytes(path.read_bytes()[:-99])
    elif fault == "no torch":
        monkeypatch.setitem(sys.modules, "torch", None)
    Path("texts.txt").write_text("my order\na refund\n")
    result = sba("parity", "--data", "texts.txt")
    assert "Not using model.pt" in result.stderr
    assert reason in result.stderr
    assert "against onnx-cpu" in result.stdout


@pytest.mark.parametrize("fault", [1e-4, np.nan])
def test_one_wrong_row_is_caught(parity, texts, monkeypatch, fault):
    encode = NativeBackend.encode

    def one_wrong_row(*arguments):
        vectors, attention = encode(*arguments)
        vectors[417, 5] += fault
        return vectors, attention

    monkeypatch.setattr(NativeBackend, "encode", one_wrong_row)
    report, results = parity(status=1)
    wrong = results["native", "fp32"]
    assert not report["passed"]
    assert (wrong["passed"], wrong["worst_row"], wrong["worst_text"]) == (False, 417, texts[417])


def test_flipped_decisions_are_counted(parity, model, texts, monkeypatch):
    """Pairs that a conflict would refuse count too, so the check hides no error."""

    def all_alike(self, ids, lengths, attention):
        return np.full((len(lengths), 128), 128**-0.5, np.float32), np.zeros(len(ids), np.float32)

    unmatched = int((model.score(texts[::2], texts[1::2]) < model.threshold).sum())
    monkeypatch.setattr(NativeBackend, "encode", all_alike)
    assert parity(status=1)[1]["native", "fp32"]["flipped"] == unmatched > 0


def test_a_back_end_that_cannot_run_is_listed_with_the_reason(parity, checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report, results = parity("--checkpoint", checkpoint)
    reasons = {skipped["backend"]: skipped["reason"] for skipped in report["skipped"]}
    assert reasons["onnx-cpu"].startswith("onnxruntime")
    assert "pip install" in reasons["onnx-cpu"]
    assert results["native", "fp32"]["passed"]


def test_another_models_checkpoint_is_refused(sba, bundle):
    made_up.untrained(hidden=4).save(Path("other.pt"))
    assert "not exported from" in sba("parity", bundle, "--checkpoint", "other.pt", status=1).stderr
