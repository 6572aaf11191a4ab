"""The integer kernels: close to FP32, unable to overflow, and the default only if they passed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sba_export
import sba_infer
from sba_export import parity
from sba_infer import _native, backends
from sba_infer.bundle import WEIGHTS, Bundle
from tests import made_up

each_path = pytest.mark.parametrize("instruction_set", _native.instruction_sets())
each_precision = pytest.mark.parametrize("precision", ["int16", "int8", "int8v2"])
each_int8 = pytest.mark.parametrize("precision", ["int8", "int8v2"])


def is_close(weights, instruction_set, precision, lengths):
    """To FP32, in the vectors and in attention."""
    ids = np.random.default_rng(0).integers(0, len(weights["embedding"]), sum(lengths), np.int32)
    exact, rounded = (
        _native.Encoder(weights, instruction_set, each, 0).encode(
            ids, np.array(lengths, np.int32), 1, True
        )
        for each in ("fp32", precision)
    )
    error = np.max([np.abs(a - b).max() for a, b in zip(exact, rounded, strict=True)])
    return error < (2e-3 if precision == "int16" else 3e-2)  # a few units average out little


@pytest.mark.slow
@each_path
@each_precision
def test_scores_stay_within_the_bound(bundle, texts, instruction_set, precision):
    opened = Bundle(bundle)
    weights, tokens = opened.tensors(WEIGHTS), opened.tokenizer().ids(tuple(texts))[:2]
    exact, rounded = (
        _native.Encoder(weights, instruction_set, each, 0).encode(*tokens, 1, False)[0]
        for each in ("fp32", precision)
    )
    bound = parity.BOUNDS[precision.removesuffix("v2")].score
    assert 0 < np.abs(exact @ exact.T - rounded @ rounded.T).max() < bound


@each_path
@pytest.mark.parametrize("hidden", [40, 64])
@each_precision
def test_a_vector_has_the_same_bits_in_any_batch_and_table(instruction_set, precision, hidden):
    """A table of 30,000 bytes has some tokens from the start, takes in more, and then is full."""
    weights, rng = made_up.weights(16, hidden, 64, 32, tokens=200), np.random.default_rng(0)
    texts = [rng.integers(0, 200, size, np.int32) ** 2 // 200 for size in rng.integers(0, 20, 90)]
    lengths = np.array(list(map(len, texts)), np.int32)
    bare = _native.Encoder(weights, instruction_set, precision, 0)
    alone = [bare.encode(text, lengths[[row]], 1, False)[0] for row, text in enumerate(texts)]
    for table_bytes in (30_000, 1 << 20):
        encoder = _native.Encoder(weights, instruction_set, precision, table_bytes)
        for threads in (3, 1):
            found, _ = encoder.encode(np.concatenate(texts), lengths, threads, False)
            assert found.tobytes() == np.concatenate(alone).tobytes()


@each_path
@pytest.mark.parametrize("classes", [0, 5])
@each_precision
def test_any_layer_size_works(instruction_set, precision, classes):
    @settings(max_examples=15)
    @given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 70))
    def agree(embedding, hidden, attention):
        weights = made_up.weights(embedding, hidden, attention, classes or 9, bool(classes))
        assert is_close(weights, instruction_set, precision, [1, 2, 0, 9, 40, 3, 3])

    agree()


@pytest.mark.slow
@each_path
@pytest.mark.parametrize("hidden", [1, 3, 64, 400])
@pytest.mark.parametrize("size", [1e-30, 1, -1, 1e6])
@each_precision
def test_the_largest_possible_sums_do_not_overflow(instruction_set, precision, hidden, size):
    """Every input is 1 and an output's weights are all alike, so a wrapped sum flips a sign."""
    weights = made_up.weights(hidden, hidden, 4, 8)
    for name in ("embedding", "lstm.input", "lstm.recurrent"):
        weights[name][:] = 30
    weights["attention.weight"][:] = size
    weights["dense.weight"][:] = size * np.arange(-4, 4)[:, None]
    assert is_close(weights, instruction_set, precision, [20, 12])


@each_path
@pytest.mark.parametrize("pair", [(1, 1), (-1, -1), (1, 0.01), (63.5, 63.5), (2, -1)])
@each_int8
def test_sums_of_16_bits_do_not_overflow_in_int8(instruction_set, precision, pair):
    """All units have one state, so each input is the largest byte. The gates stay sensitive."""
    weights = made_up.weights(4, 32, 4, 8)
    weights["lstm.input"][:], weights["lstm.bias"][:] = 0, 0.5
    weights["lstm.recurrent"][:] = np.tile(pair, 16) / abs(sum(pair)) / 16
    assert is_close(weights, instruction_set, precision, [9])


@each_int8
@pytest.mark.parametrize("hidden", [64, 128])
def test_int8_has_the_same_states_on_every_path_with_fused_multiply_adds(precision, hidden):
    """A sum that differed would move vectors by int8's error. Later layers add in other orders."""
    weights, lengths = made_up.weights(128, hidden, 128, 128), np.arange(40, dtype=np.int32)
    ids = np.random.default_rng(0).integers(0, len(weights["embedding"]), lengths.sum(), np.int32)
    found = [
        _native.Encoder(weights, path, precision, 0).encode(ids, lengths, 1, True)[1]
        for path in _native.instruction_sets()
        if path != "generic"
    ]
    if len(found) < 2:
        pytest.skip("this CPU has no two such paths")
    assert np.ptp(found, axis=0).max() < 1e-6


@each_path
@pytest.mark.parametrize("name", ["embedding", "lstm.input", "lstm.recurrent", "attention.weight"])
@each_precision
def test_a_layer_of_zeros_is_no_division_by_zero(instruction_set, precision, name):
    weights = made_up.weights(8, 8, 8, 8)
    weights[name][:] = 0
    assert is_close(weights, instruction_set, precision, [5, 1])


@pytest.mark.parametrize("precision", ["fp32", "int16", "int8"])
def test_a_weight_that_is_not_finite_is_refused(precision):
    weights = made_up.weights(8, 8, 8, 8)
    weights["lstm.recurrent"][1, 2, 3] = np.inf
    with pytest.raises(ValueError, match="not finite"):
        _native.Encoder(weights, "generic", precision, 0)


@pytest.mark.parametrize(
    ("path", "with_int8", "without"),
    [
        ("avx512vnni", "int8", "int16"),
        ("avx2", "int8", "int16"),
        ("dotprod", "int8", "fp32"),
        ("generic", "fp32", "fp32"),
    ],
)
def test_auto_takes_the_fastest_that_passed(bundle, monkeypatch, path, with_int8, without):
    monkeypatch.setattr(backends, "instruction_set", lambda: path)
    opened = Bundle(bundle)
    assert opened.checked["native"] == ["int8", "int16", "fp32"]
    assert backends.choose(opened, "auto", "auto") == ("native", with_int8)
    opened.checked["native"].remove("int8")  # as in a bundle of an earlier release
    assert backends.choose(opened, "auto", "auto") == ("native", without)


@pytest.mark.slow
def test_a_model_that_int8_cannot_follow_is_exported_for_int16(sba, tmp_path):
    checkpoint = made_up.untrained(embedding=8, hidden=8)
    # Beside this weight, those of the other units round to zero in 8 bits. Its own unit is shut.
    for name, value in checkpoint.weights.items():
        if "weight_hh" in name:
            value[:, 0] = 100
        elif "bias_hh" in name:
            value[::8] = -200
    checkpoint.save(tmp_path / "model.pt")
    assert "native will use int16 by default" in sba("export").stderr
    assert Bundle("model.sba").checked["native"] == ["int16", "fp32"]
    assert "over, not in use" in sba("parity").stdout


@pytest.mark.slow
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
