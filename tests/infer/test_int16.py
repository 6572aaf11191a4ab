"""The integer kernel: close to FP32, unable to overflow, and the default only when it passed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sba_export
import sba_infer
from sba_export import parity
from sba_infer import _native
from sba_infer.bundle import Bundle
from tests import made_up

each_path = pytest.mark.parametrize("instruction_set", _native.instruction_sets())


def errors(weights, instruction_set, lengths):
    """The largest differences from FP32, in a vector and in attention."""
    ids = np.random.default_rng(0).integers(0, len(weights["embedding"]), sum(lengths), np.int32)
    exact, rounded = (
        _native.Encoder(weights, instruction_set, precision, 0).encode(
            ids, np.array(lengths, np.int32), 1, True
        )
        for precision in ("fp32", "int16")
    )
    return [np.abs(a - b).max() for a, b in zip(exact, rounded, strict=True)]


@each_path
def test_scores_stay_within_the_bound_of_fp32(bundle, texts, instruction_set, monkeypatch):
    monkeypatch.setenv("SBA_ISA", instruction_set)
    exact, rounded = (sba_infer.load(bundle, precision=p).encode(texts) for p in ("fp32", "int16"))
    assert 0 < np.abs(exact @ exact.T - rounded @ rounded.T).max() < parity.BOUNDS["int16"].score


@each_path
@pytest.mark.parametrize("classes", [0, 5])
def test_any_layer_size_works(instruction_set, classes):
    @settings(max_examples=15)
    @given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 70))
    def agree(embedding, hidden, attention):
        weights = made_up.weights(embedding, hidden, attention, classes or 9, bool(classes))
        assert max(errors(weights, instruction_set, [1, 2, 0, 9, 40, 3, 3])) < 2e-3

    agree()


@each_path
@pytest.mark.parametrize("hidden", [1, 3, 128, 400])
@pytest.mark.parametrize("size", [1e-30, 1, -1, 1e6])
def test_the_largest_possible_sums_do_not_overflow(instruction_set, hidden, size):
    """Every input is 1 and an output's weights are all alike, so a wrapped sum flips a sign."""
    weights = made_up.weights(hidden, hidden, 4, 8)
    for name in ("embedding", "lstm.input", "lstm.recurrent"):
        weights[name][:] = 30
    weights["attention.weight"][:] = size
    weights["dense.weight"][:] = size * np.arange(-4, 4)[:, None]
    assert max(errors(weights, instruction_set, [20, 12])) < 2e-3


@each_path
@pytest.mark.parametrize("name", ["embedding", "lstm.input", "lstm.recurrent", "attention.weight"])
def test_a_layer_of_zeros_is_no_division_by_zero(instruction_set, name):
    weights = made_up.weights(8, 8, 8, 8)
    weights[name][:] = 0
    assert max(errors(weights, instruction_set, [5, 1])) < 2e-3


@pytest.mark.parametrize("precision", ["fp32", "int16"])
def test_a_weight_that_is_not_finite_is_refused(precision):
    weights = made_up.weights(8, 8, 8, 8)
    weights["lstm.recurrent"][1, 2, 3] = np.inf
    with pytest.raises(ValueError, match="not finite"):
        _native.Encoder(weights, "generic", precision, 0)


@each_path
def test_auto_takes_int16_where_it_is_the_faster(bundle, instruction_set, monkeypatch):
    monkeypatch.setenv("SBA_ISA", instruction_set)
    assert Bundle(bundle).checked["native"] == ["int16", "fp32"]
    assert sba_infer.load(bundle).precision == ("fp32" if instruction_set == "generic" else "int16")


def test_a_model_that_int16_cannot_follow_is_exported_for_fp32(tmp_path, caplog):
    checkpoint = made_up.untrained(embedding=8, hidden=8)
    # Such a word has no room left in 16 bits for the values that matter.
    checkpoint.weights["embedding.weight"][:, 0] = 20_000
    for name, value in checkpoint.weights.items():
        if "weight_ih" in name:
            value[:, 0] = 0
    checkpoint.save(tmp_path / "model.pt")
    path = sba_export.export(tmp_path / "model.pt")
    assert "native will use fp32 by default" in caplog.text
    assert sba_infer.load(path).precision == "fp32"
    assert sba_infer.load(path, precision="int16").precision == "int16"
