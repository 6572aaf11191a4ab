"""FP16, as far as a CPU can tell."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sba_export import export, parity, samples
from sba_export.reference import TorchBackend, emulated_fp16
from sba_infer import SbaError, backends
from sba_infer.bundle import Bundle
from sba_train.checkpoint import Checkpoint
from tests import made_up


def test_fp16_arithmetic_keeps_a_trained_models_scores_and_decisions(checkpoint, bundle, texts):
    trained, bundle = Checkpoint.load(checkpoint), Bundle(bundle)
    tokenizer = bundle.tokenizer()
    sample = samples.real_texts(tokenizer, texts) + samples.odd_shapes(tokenizer)
    assert {0, 1, 128} <= {length for _, lengths in sample.calls for length in lengths}
    found = sample.through(TorchBackend(emulated_fp16(trained)))
    expected = sample.through(TorchBackend(trained.network()))
    result = parity.measure(("", "fp16", ""), sample, expected, found, bundle)
    assert result.passed
    assert result.score_error > 1e-5


def test_the_emulation_rounds_the_arithmetic_and_not_only_the_weights():
    checkpoint = made_up.untrained(embedding=1, hidden=1)
    for name, value in checkpoint.weights.items():
        if name.startswith("bilstm"):
            value.zero_()
    # With open gates the cell adds 0.5 a step, which FP16 loses once it has reached 1024.
    # Then 2,100 steps take 0.5 off again: FP32 is left with 25, and FP16 with -26.
    checkpoint.weights["bilstm.forwards.bias_ih_l0"][[0, 1, 3]] = 30
    checkpoint.weights["bilstm.forwards.weight_ih_l0"][2] = 1
    x = torch.atanh(torch.tensor([0.5] * 2150 + [-0.5] * 2100))[None, :, None]
    real, network = torch.ones(x.shape[:2], dtype=torch.bool), checkpoint.network()
    with torch.no_grad():
        assert network.bilstm(x, real)[0, -1, 0] > 0.99
        assert emulated_fp16(checkpoint).bilstm(x, real)[0, -1, 0] < -0.99


@pytest.mark.parametrize("name", ["embedding.weight", "bilstm.backwards.weight_hh_l0"])
def test_a_weight_that_fp16_cannot_hold_is_refused_by_name(tmp_path, name):
    checkpoint = made_up.untrained(hidden=4)
    checkpoint.weights[name][3, 1] = -7e4
    checkpoint.save(tmp_path / "model.pt")
    with pytest.raises(SbaError, match=rf"7e\+04 in {name}, and FP16"):
        export(tmp_path / "model.pt")
    assert not (tmp_path / "model.sba").exists()


def test_a_model_that_misses_the_bounds_is_exported_for_fp32(sba, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)
    monkeypatch.setitem(parity.BOUNDS, "fp16", parity.BOUNDS["fp16"]._replace(score=1e-7))
    made_up.untrained(hidden=4).save(tmp_path / "model.pt")
    assert "Warning: Against PyTorch" in sba("export").stderr
    for name in backends.GPU_GRAPHS:
        assert backends.choose(Bundle("model.sba"), name, "auto") == (name, "fp32")


@pytest.mark.parametrize(
    ("pairs", "flipped", "passed"),
    [(100, 3, True), (100, 4, False), (10_000, 10, True), (10_000, 11, False)],
)
def test_a_few_flips_are_chance_and_more_must_stay_within_the_share(pairs, flipped, passed):
    expected = np.ones((2 * pairs, 1), np.float32)
    found = expected.copy()
    found[: 2 * flipped] -= 1e-4
    sample, attention = samples.Sample([""] * len(found), []), np.zeros(1)
    bundle = SimpleNamespace(threshold=1.0, labels=())
    result = parity.measure(
        ("", "fp16", ""), sample, (expected, attention), (found, attention), bundle
    )
    assert (result.flipped, result.passed) == (flipped, passed)
