"""The native search, on every CPU path, against scoring every pair."""

import numpy as np
import pytest

from sba_infer import _native
from sba_infer.search.nearest import NO_BYTES, NO_GROUPS, as_bytes, nearest


def unit_vectors(count, size):
    vectors = np.random.default_rng(size).standard_normal((count, size), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def every_pair(query, vectors, top_k, min_score, deleted, groups):
    scores, best = _native.pearson(query[None], vectors), {}
    order = np.argsort(-scores, kind="stable")
    for row in order[~np.isin(order, deleted) & (scores[order] >= min_score)].tolist():
        best.setdefault(groups[row] if len(groups) else row, (row, float(scores[row])))
        if len(best) == top_k:
            break
    return list(best.values()) * bool(query.any())


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
@pytest.mark.parametrize(
    ("count", "size", "top_k", "min_score", "grouped"),
    [
        (1, 128, 3000, -1, False),
        (3, 7, 5, -1, True),
        (70, 128, 1, -1, False),
        (70, 21, 7, 0.25, True),
        (600, 16, 3, -1, False),
    ],
)
def test_hits_are_exact(instruction_set, count, size, top_k, min_score, grouped, monkeypatch):
    monkeypatch.setenv("SBA_ISA", instruction_set)
    queries, vectors = np.split(unit_vectors(count + 2003, size), [count])
    vectors = vectors[np.argsort(vectors @ queries[0])]  # the first query's scores only rise
    vectors[100:150] = queries[-1] + 1e-5 * vectors[:50]  # closer than the kernel's rounding
    vectors[[5, 1500]] = queries[-1]
    queries[1:2] = 0
    deleted = np.arange(2002, 0, -3)
    groups = np.arange(2003, dtype=np.int32) % 40 if grouped else NO_GROUPS
    expected = [every_pair(q, vectors, top_k, min_score, deleted, groups) for q in queries]
    for threads, rounded in ((1, NO_BYTES), (3, as_bytes(vectors))):
        found = nearest(queries, vectors, top_k, min_score, threads, deleted, groups, rounded)
        assert list(found) == expected


@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
@pytest.mark.parametrize("step", [1 / 127, 1 / 8192])
@pytest.mark.parametrize("size", [17, 128, 1000])
def test_the_worst_rounding_loses_no_hit(instruction_set, step, size, monkeypatch):
    """All of the score comes from values that round to zero, in the query or in the row."""
    monkeypatch.setenv("SBA_ISA", instruction_set)
    pair = np.array([[1] + [0.49 * step] * (size - 1), [0] + [1] * (size - 1)], np.float32)
    pair /= np.linalg.norm(pair, axis=1, keepdims=True)
    for query, row in (pair[:, None], pair[::-1, None]):
        score = _native.pearson(query, row).item()
        assert list(nearest(query.repeat(9, axis=0), row, 1, score, 1)) == [[(0, score)]] * 9
        assert list(nearest(query, row, 1, score, 1, rounded=as_bytes(row))) == [[(0, score)]]


def test_impossible_arguments_are_refused():
    vectors = unit_vectors(9, 8)
    for wrong in ({"deleted": np.array([9])}, {"groups": np.zeros(8, np.int32)}):
        with pytest.raises(ValueError, match="row"):
            list(nearest(vectors, vectors, 1, -1, 1, **wrong))
    with pytest.raises(ValueError, match="shapes"):
        list(nearest(unit_vectors(1, 7), vectors, 1, -1, 1))
