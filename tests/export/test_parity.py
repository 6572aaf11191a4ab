import json
import sys
from pathlib import Path

import numpy as np
import pytest

from sba_infer.backends.native import NativeBackend
from tests import made_up


@pytest.fixture
def parity(sba, bundle, texts):
    Path("texts.txt").write_text("\n".join(texts), encoding="utf-8")

    def run(*options, status=0):
        result = sba("parity", bundle, "--data", "texts.txt", "--json", *options, status=status)
        report = json.loads(result.stdout)
        return report, {(row["backend"], row["precision"]): row for row in report["results"]}

    return run


def test_every_back_end_agrees_with_pytorch(parity, checkpoint):
    report, results = parity("--checkpoint", checkpoint)
    assert report["reference"].startswith("PyTorch")
    for backend in ("native", "onnx-cpu"):
        assert 0 < results[backend, "fp32"]["vector_error"] < 1e-5
        assert (results[backend, "fp32"]["flipped"], results[backend, "fp32"]["pairs"]) == (0, 300)


def test_it_works_bare_against_onnxruntime(sba, own_bundle):
    shown = sba("parity").stdout
    assert "against onnx-cpu fp32" in shown
    assert " ok " in shown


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
    def all_alike(self, ids, lengths, attention):
        return np.full((len(lengths), 128), 128**-0.5, np.float32), np.zeros(len(ids), np.float32)

    unmatched = int((~model.match(texts[::2], texts[1::2])).sum())
    monkeypatch.setattr(NativeBackend, "encode", all_alike)
    assert parity(status=1)[1]["native", "fp32"]["flipped"] == unmatched > 0


def test_a_back_end_that_cannot_run_is_listed_with_the_reason(parity, checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report, results = parity("--checkpoint", checkpoint)
    reasons = {skipped["backend"]: skipped["reason"] for skipped in report["skipped"]}
    assert "onnxruntime is not installed" in reasons["onnx-cpu"]
    assert results["native", "fp32"]["passed"]


def test_another_models_checkpoint_is_refused(sba, bundle):
    made_up.untrained(hidden=4).save(Path("other.pt"))
    assert "not exported from" in sba("parity", bundle, "--checkpoint", "other.pt", status=1).stderr
