import copy
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import sba_infer
from sba_infer import SbaError
from sba_infer.errors import TruncationWarning
from sba_infer.texts import BLOCK

EMPTY = ["", " ", "\u200b"]


def test_vectors_are_centred_and_of_unit_length(each_model, texts):
    vectors = each_model.encode([*texts, "🦜", "\ud800", "a\0b"])
    assert (vectors.shape, vectors.dtype) == ((len(texts) + 3, 128), np.float32)
    np.testing.assert_allclose(vectors.mean(axis=1), 0, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert each_model.encode("refund").shape == (128,)


@pytest.mark.slow
def test_the_score_is_pearsons_r_and_symmetric(each_model, texts):
    a, b = texts[:100], texts[100:200]
    scores = each_model.score(a, b)
    vectors = zip(each_model.encode(a), each_model.encode(b), strict=True)
    np.testing.assert_allclose(scores, [np.corrcoef(u, v)[0, 1] for u, v in vectors], atol=1e-6)
    if each_model.backend == "native":
        assert scores.tolist() == each_model.score(b, a).tolist()
    assert (each_model.score(texts, texts) == 1).all()


def test_one_pair_gives_plain_values_and_one_text_meets_many(model, texts):
    a, b = texts[:2]
    results = model.score(a, b), model.match(a, b), model.probability(a, b)
    assert list(map(type, results)) == [float, bool, float]
    expected = [model.score(a, other) for other in texts[:5]]
    assert model.score(a, texts[:5]).tolist() == model.score(texts[:5], a).tolist() == expected
    assert model.score(a, []).shape == model.score([], []).shape == (0,)


def test_a_lone_text_or_pair_gets_exactly_what_a_list_gets(bundle, texts):
    model = sba_infer.load(bundle)
    model.threshold = 0
    a, b = [*texts[:30], "", "order 10 boxes"], [*texts[20:50], "refund", "order 20 boxes"]
    assert [model.encode(text).tolist() for text in a] == model.encode(a).tolist()
    assert list(map(model.score, a, b)) == model.score(a, b).tolist()
    assert list(map(model.compare, a, b)) == list(zip(*model.compare(a, b), strict=True))
    assert model.compare(a[-1], b[-1]).conflict


def test_lists_of_different_lengths_are_refused(model):
    with pytest.raises(ValueError, match=r"1 texts.*has 2"):
        model.score(["a"], ["b", "c"])


def test_match_and_probability_follow_the_score(model, pairs):
    a, b, labels = zip(*pairs, strict=True)
    model = copy.copy(model)
    model.checks = "none"
    scores, chances = model.score(a, b), model.probability(a, b)
    assert model.match(a, b).tolist() == [score >= model.threshold for score in scores.tolist()]
    assert (np.diff(chances[np.argsort(scores)]) >= -1e-6).all()
    assert chances.mean() == pytest.approx(np.mean(labels), abs=0.1)


@pytest.mark.parametrize("empty", EMPTY)
def test_a_text_with_no_tokens_scores_zero_and_matches_nothing(load_fp32, bundle, empty):
    model = load_fp32(bundle)
    model.threshold = -1.0
    assert not model.encode(empty).any()
    assert model.score(empty, [empty, "hi"]).tolist() == [0, 0]
    assert model.match("hi", [empty, "hi"]).tolist() == [False, True]
    assert model.probability(empty, empty) == 0
    assert model.tokenize(empty) == model.explain(empty) == []


def test_similarity_compares_each_with_each(model, texts):
    u, v = model.encode(texts[:3]), model.encode(texts[3:8])
    expected = [model.score(text, texts[3:8]) for text in texts[:3]]
    np.testing.assert_allclose(model.similarity(u, v), expected, atol=1e-6)
    np.testing.assert_allclose(model.similarity(3 * u[0] + 1, v), expected[:1], atol=1e-5)
    with pytest.raises(ValueError, match="shape"):
        model.similarity(u[:, :5], v)
    with pytest.raises(TypeError, match="vectors"):
        model.similarity(texts[:2], v)


def test_explain_gives_each_token_its_share(each_model):
    text = "How do I cancel 我的订单?"
    tokens, weights = zip(*each_model.explain(text), strict=True)
    assert list(tokens) == each_model.tokenize(text)
    assert sum(weights) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "container",
    [tuple, iter, np.array, lambda texts: pd.Series(texts, index=range(len(texts), 0, -1))],
)
def test_ordinary_containers_work(model, texts, container):
    assert np.array_equal(model.encode(container(texts[:9])), model.encode(texts[:9]))
    assert np.array_equal(model.score(container(texts[:9]), "hi"), model.score(texts[:9], "hi"))


def test_no_texts_give_no_rows(each_model):
    assert (each_model.encode([]).shape, each_model.encode([]).dtype) == ((0, 128), np.float32)


@pytest.mark.slow
def test_input_longer_than_a_block_keeps_its_order(model, texts):
    rows = np.arange(2 * BLOCK + 5) % len(texts)
    many = [texts[row] for row in rows]
    assert np.array_equal(model.encode(iter(many)), model.encode(texts)[rows])
    assert np.array_equal(model.score(many, "hi"), model.score(texts, "hi")[rows])


@pytest.mark.parametrize("bad", [None, float("nan"), b"ok", 7, ["nested"]])
@pytest.mark.parametrize("position", [0, 1, BLOCK + 3])
def test_a_bad_element_is_named_by_its_position(model, bad, position):
    batch = ["ok"] * position + [bad]
    for call in (model.encode, lambda texts: model.score("ok", texts)):
        with pytest.raises(TypeError, match=f"position {position} ") as caught:
            call(batch)
        assert isinstance(caught.value, SbaError)


@pytest.mark.parametrize("bad", [None, 7, b"ok", {"a": "b"}, pd.DataFrame({"a": ["b"]})])
def test_what_is_not_texts_is_refused(model, bad):
    for call in (model.encode, model.tokenize, model.explain, model.segmenter.cut):
        with pytest.raises(TypeError, match="must be a str"):
            call(bad)


def test_a_cut_text_warns_at_the_callers_line(model):
    with warnings.catch_warnings(action="error"):
        whole = model.encode("a " * 128)
    for call in (model.encode, model.tokenize, model.explain, lambda text: model.score(text, "a")):
        with pytest.warns(TruncationWarning, match="128 tokens") as caught:
            call("a " * 129)
        assert caught[0].filename == __file__
    with pytest.warns(TruncationWarning):
        assert np.array_equal(model.encode("a " * 128 + "b"), whole)


@pytest.mark.parametrize("text", ["a" * 1_000_001, "款" * 333_334], ids=["Latin", "Chinese"])
def test_a_text_over_a_megabyte_is_refused(model, text):
    with pytest.raises(ValueError, match=r"position 1 .*1 MB"):
        model.encode(["ok", text])
    with pytest.warns(TruncationWarning):
        assert model.encode(text[:-1]).any()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "tpu"}, ValueError, "native"),
        ({"precision": "fp16"}, ValueError, "fp32"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": "2"}, TypeError, "threads"),
    ],
)
def test_bad_options_are_named(bundle, options, error, message):
    with pytest.raises(error, match=message) as caught:
        sba_infer.load(bundle, **options)
    assert isinstance(caught.value, SbaError)


def test_a_back_end_that_cannot_run_raises_and_names_its_extra(bundle, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SbaError, match=r"onnxruntime is not installed.*\[cpu\]"):
        sba_infer.load(bundle, "onnx-cpu")


def test_a_closed_model_says_so(bundle):
    with sba_infer.load(bundle) as model:
        assert model.backend == "native"
    model.close()
    with pytest.raises(SbaError, match="closed"):
        model.encode("hi")
