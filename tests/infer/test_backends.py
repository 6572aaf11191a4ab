"""Every back end gives PyTorch's vectors, whatever the batch."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sba_infer
from sba_export.parity import bounds_of
from sba_export.reference import TorchBackend
from sba_infer import _native
from sba_infer.bundle import WEIGHTS, Bundle
from sba_train.checkpoint import Checkpoint
from tests import made_up

LENGTHS = st.lists(st.integers(0, 12) | st.integers(0, 128), min_size=1, max_size=60)
SIZES = [(1, 1, 1, 3), (5, 7, 3, 9), (16, 16, 64, 64), (33, 47, 65, 130), (300, 200, 50, 32)]
# The last number is that of the classes.
CLASSIFIER_SIZES = [(5, 7, 1, 2), (128, 128, 1, 19), (20, 33, 1, 70)]


def random_ids(lengths, size):
    ids = np.random.default_rng(lengths).integers(1, size, sum(lengths), np.int32)
    return ids, np.array(lengths, np.int32)


@pytest.fixture(scope="module", params=["trained", *SIZES, *CLASSIFIER_SIZES], ids=str)
def exported(request, tmp_path_factory):
    if request.param == "trained":
        return Checkpoint.load(request.getfixturevalue("checkpoint")), request.getfixturevalue(
            "bundle"
        )
    names = ("embedding", "hidden", "attention", "dimension")
    sizes = dict(zip(names, request.param, strict=True))
    classes = map(str, range(sizes["dimension"])) if request.param in CLASSIFIER_SIZES else ()
    checkpoint = made_up.untrained(scale=2.0, classes=list(classes), **sizes)
    return checkpoint, made_up.unchecked_bundle(tmp_path_factory.mktemp("sized"), checkpoint)


@pytest.mark.slow
def test_vectors_and_attention_are_those_of_pytorch(exported, load_fp32):
    checkpoint, bundle = exported
    model = load_fp32(bundle)
    reference, backend = TorchBackend(checkpoint.network()), model.pipeline.backend
    bound = bounds_of(model.backend, "fp32").vector

    @settings(max_examples=12)
    @given(LENGTHS)
    def agree(lengths):
        batch = random_ids(lengths, checkpoint.sizes.vocabulary)
        for found, expected in zip(
            backend.encode(*batch, True), reference.encode(*batch, True), strict=True
        ):
            np.testing.assert_allclose(found, expected, rtol=0, atol=bound)

    agree()


@pytest.mark.slow
def test_a_vector_does_not_depend_on_its_batch_or_threads(load_fp32, bundle, texts):
    check_batches(partial(load_fp32, bundle), texts)


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_nor_does_it_in_integers(bundle, texts, instruction_set, precision, monkeypatch):
    monkeypatch.setenv("SBA_ISA", instruction_set)
    check_batches(partial(sba_infer.load, bundle, precision=precision), texts)


def check_batches(load, texts):
    texts = [*texts, "", "refund", "order " * 60]
    model = load(threads=1)
    alone = np.stack([model.encode(text) for text in texts])
    rng = np.random.default_rng(0)
    for threads in (1, 2, 5):
        model = load(threads=threads)
        for size in (*range(2, 30), 257, len(texts)):
            rows = rng.permutation(len(texts))[:size]
            found = model.encode([texts[row] for row in rows])
            if model.backend == "native":
                assert found.tobytes() == alone[rows].tobytes()
            else:
                bound = bounds_of(model.backend, "fp32").vector
                np.testing.assert_allclose(found, alone[rows], rtol=0, atol=bound)


@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
@pytest.mark.parametrize("precision", ["fp32", "int16", "int8"])
def test_a_token_has_the_same_bits_in_the_table_or_out_of_it(bundle, instruction_set, precision):
    weights = Bundle(bundle).tensors(WEIGHTS)
    batch = random_ids(list(range(40)), len(weights["embedding"]))
    encoders = (_native.Encoder(weights, instruction_set, precision, 1 << n) for n in (0, 21, 30))
    none, some, every = (encoder.encode(*batch, 2, False)[0].tobytes() for encoder in encoders)
    assert none == some == every


@pytest.mark.slow
def test_saturated_gates_stay_finite_and_right(tmp_path, load_fp32):
    checkpoint = made_up.untrained(hidden=8)
    checkpoint.weights["embedding.weight"] *= 100
    model = load_fp32(made_up.unchecked_bundle(tmp_path, checkpoint))
    batch = random_ids([1, 5, 128], checkpoint.sizes.vocabulary)
    expected = TorchBackend(checkpoint.network()).encode(*batch, False)[0]
    found = model.pipeline.backend.encode(*batch, False)[0]
    np.testing.assert_allclose(found, expected, atol=10 * bounds_of(model.backend, "fp32").vector)


def test_the_network_is_a_packed_bidirectional_lstm():
    ours = made_up.untrained(embedding=6, hidden=5).network().bilstm
    usual = torch.nn.LSTM(6, 5, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": value for name, value in ours.backwards.state_dict().items()}
    usual.load_state_dict(ours.forwards.state_dict() | backwards)
    x, lengths = torch.randn(4, 9, 6), torch.tensor([3, 9, 1, 6])
    real = torch.arange(9) < lengths[:, None]
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
    expected = torch.nn.utils.rnn.pad_packed_sequence(usual(packed)[0], True)[0]
    torch.testing.assert_close(ours(x, real)[real], expected[real])


@pytest.mark.parametrize(
    ("ids", "lengths"), [([-1], [1]), ([10**6], [1]), ([1], [2]), ([1, 1], [1]), ([1], [-1, 2])]
)
def test_the_native_encoder_refuses_bad_ids_and_lengths(model, ids, lengths):
    with pytest.raises(ValueError, match=r"length|id"):
        model.pipeline.backend.encode(np.array(ids, np.int32), np.array(lengths, np.int32), False)


@pytest.mark.parametrize("name", _native.instruction_sets())
def test_the_environment_forces_a_path(bundle, monkeypatch, name):
    monkeypatch.setenv("SBA_ISA", name)
    assert sba_infer.load(bundle).pipeline.backend.detail == name


def test_a_path_that_the_cpu_lacks_is_refused(bundle, monkeypatch):
    monkeypatch.setenv("SBA_ISA", "sve")
    with pytest.raises(sba_infer.SbaError, match=r"SBA_ISA=sve.*generic"):
        sba_infer.load(bundle)
