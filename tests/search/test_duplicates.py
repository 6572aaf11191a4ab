import random
import sys
import tracemalloc

import numpy as np
import pytest

from sba_infer import deduplicate
from sba_infer.errors import TruncationWarning
from sba_infer.grouping import duplicates, kept


def one_at_a_time(model, texts, threshold):
    kept, dropped = [], []
    scores = {text: model.score(text, texts) for text in set(texts)}
    for position, text in enumerate(texts):
        earlier = [(float(scores[text][k]), -k) for k in kept if text and texts[k]]
        score, original = max(earlier, default=(-2, 0))
        if score >= threshold:
            dropped.append((position, -original, score))
        else:
            kept.append(position)
    return kept, dropped


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [-1, 0.5, 0.8, 1])
def test_blocks_give_what_comparing_one_at_a_time_gives(model, texts, threshold, monkeypatch):
    monkeypatch.setattr(duplicates, "_STEP", 16)
    monkeypatch.setattr(duplicates, "without_boilerplate", lambda _: {})
    given = random.Random(0).choices([*texts[:60], "", "ORDER 123", "ＯＲＤＥＲ １２３"], k=100)
    result = deduplicate(model, iter(given), threshold)
    assert (result.kept, result.dropped) == one_at_a_time(model, given, threshold)
    assert result.dropped


@pytest.mark.slow
def test_the_approximate_search_checks_each_drop_by_its_true_score(model, texts, monkeypatch):
    pytest.importorskip("faiss")
    for module, name, value in ((kept, "_FEW", 20), (duplicates, "_STEP", 16)):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(kept, "_PROBES", 1)
    exact, found = (deduplicate(model, texts, 0.9, exact=exact) for exact in (True, False))
    assert 0.7 * len(exact.dropped) < len(found.dropped) < len(exact.dropped)
    for position, original, score in found.dropped:
        assert model.score(texts[position], texts[original]) == score >= 0.9
        assert original in found.kept
        assert original < position


def test_without_faiss_the_default_is_exact_and_says_so(model, texts, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setattr(duplicates, "_MANY", 10)
    assert deduplicate(model, texts[:50]) == deduplicate(model, texts[:50], exact=True)
    assert "FAISS would search this many texts faster" in caplog.text
    with pytest.raises(RuntimeError, match="'faiss' extra"):
        deduplicate(model, texts[:5], exact=False)


def test_a_chain_is_not_followed(model, texts):
    scores = model.similarity(*[model.encode(texts[:100])] * 2)
    close = (scores > 0.71) & (scores < 0.99)
    a, b, c = np.argwhere(close[:, :, None] & close[None] & (scores < 0.69)[:, None])[0]
    result = deduplicate(model, [texts[a], texts[b], texts[c]], 0.7)
    assert result.kept == [0, 2]
    assert result.dropped == [(1, 0, model.score(texts[a], texts[b]))]


def test_texts_that_differ_after_the_cut_are_kept_and_equal_ones_are_not(model):
    start = "1 " * 128
    given = [start + "yes", start + "no", start, start + "yes", start + "maybe"]
    with pytest.warns(TruncationWarning):
        result = deduplicate(model, given)
    assert (result.kept, result.dropped) == ([0, 1, 2, 4], [(3, 0, 1.0)])


def test_texts_with_no_tokens_are_all_kept(model):
    assert deduplicate(model, ["", "refund", "", " ", "\u200b"], -1).kept == [0, 1, 2, 3, 4]
    assert deduplicate(model, []) == ([], [])


def test_the_default_is_stricter_than_the_models_threshold_and_follows_it(other_model, texts):
    counts = []
    for other_model.threshold in (0.2, 0.7):
        dropped = deduplicate(other_model, texts[:200]).dropped
        assert min(score for _, _, score in dropped) > other_model.threshold + 0.1
        counts.append(len(dropped))
    assert counts[0] > counts[1]


def test_no_step_holds_every_pair(model):
    count = 6000
    tracemalloc.start()
    try:
        assert len(deduplicate(model, map(str, range(count)), 1).kept) > count * 0.9
        assert tracemalloc.get_traced_memory()[1] < count * count  # a byte a pair
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["refund"], TypeError, "not one str"),
        ([["a", None]], TypeError, "position 1"),
        ([["a"], 90], ValueError, "from -1 to 1"),
    ],
)
def test_bad_arguments_are_named(model, arguments, error, message):
    with pytest.raises(error, match=message):
        deduplicate(model, *arguments)
