"""Exact top-k search, in blocks.

BLAS only nominates rows, since its last bits depend on where a row lies in the matrix. Nominees
are scored again as `Model.score` does, so equal vectors tie, and a repeat scores exactly 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sba_infer import _native
from sba_infer.arrays import Floats

Rows = NDArray[np.intp]

SLACK = 1e-4  # well above what BLAS, or a vector from another precision, takes off a score
_CELLS = 1 << 19  # scores in a block
_QUERIES = 256  # in a block
_LANE = 64  # rows
_SMALL = 1 << 16  # rows, up to which NumPy's cost for each call counts in a lone query
_RESCORED = 2048  # pairs at a time


class Found(NamedTuple):
    """Pairs of a query and a row, by their positions."""

    queries: Rows
    rows: Rows
    scores: Floats


def nearest(
    queries: Floats, vectors: Floats, hidden: Rows, top_k: int, least: float
) -> Iterator[list[tuple[int, float]]]:
    """Each query's best rows with their scores, best first and then in order of row.

    Scores may fall short of `least` by SLACK. A zero query finds nothing.
    """
    if len(queries) == 1 and len(vectors) <= _SMALL:
        yield _nearest_one(queries, vectors, hidden, top_k, least)
        return
    step = max(1, min(_QUERIES, _CELLS // top_k))
    for first in range(0, len(queries), step):
        block = queries[first : first + step]
        found = _nearest_many(block, vectors, hidden, top_k, least)
        pairs = list(zip(found.rows.tolist(), found.scores.tolist(), strict=True))
        start = 0
        for end in np.bincount(found.queries, minlength=len(block)).cumsum().tolist():
            yield pairs[start:end]
            start = end


def _nearest_one(
    query: Floats, vectors: Floats, hidden: Rows, top_k: int, least: float
) -> list[tuple[int, float]]:
    if not (query[0, 0] or query.any()):
        return []
    scores = vectors.dot(query[0])
    if len(hidden):
        scores[hidden] = -np.inf
    if len(scores) > top_k:
        parted = scores.copy()
        parted.partition(-top_k)
        least = max(least, parted.item(-top_k))
    (rows,) = (scores >= least - SLACK).nonzero()
    exact = _native.pearson(query, vectors.take(rows, 0))
    pairs = zip(rows.tolist(), exact.tolist(), strict=True)
    return sorted(pairs, key=lambda pair: -pair[1])[:top_k]


def _nearest_many(
    queries: Floats, vectors: Floats, hidden: Rows, top_k: int, least: float
) -> Found:
    # What a row must score to count. It rises as better rows are found.
    floors = np.where(queries.any(axis=1), least, np.inf).astype(np.float32)
    wanted = len(queries) * top_k
    parts = [Found(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
    pending = 0
    # A block's rows are dealt into lanes, and only a lane's best score is looked at to begin with.
    lanes = max(1, min(max(2 * top_k, _CELLS // _LANE // len(queries)), len(vectors)))
    for first, scores in _scored_blocks(queries, vectors, hidden, lanes):
        scores = scores.reshape(-1, lanes * len(queries))
        peaks = scores.max(axis=0).reshape(lanes, -1)
        hopeful = np.flatnonzero(peaks >= floors - SLACK)
        if len(hopeful) > wanted:
            np.maximum(floors, np.partition(peaks, -top_k, axis=0)[-top_k], out=floors)
            hopeful = np.flatnonzero(peaks >= floors - SLACK)
        if not len(hopeful):
            continue
        lane, which = np.divmod(hopeful, len(queries))
        passed = np.flatnonzero(scores.take(hopeful, 1) >= floors[which] - SLACK)
        depth, place = np.divmod(passed, len(hopeful))
        parts.append(_rescored(queries, vectors, which[place], first + depth * lanes + lane[place]))
        pending += len(passed)
        if pending >= wanted:
            parts, pending = [_best(parts, top_k, floors)], 0
    return _best(parts, top_k, floors)


def _scored_blocks(
    queries: Floats, vectors: Floats, hidden: Rows, lanes: int
) -> Iterator[tuple[int, Floats]]:
    """Each block's first row, and its scores by row and query, padded to fill the lanes."""
    step = lanes * max(1, min(_CELLS // len(queries), len(vectors) + lanes - 1) // lanes)
    scores = np.empty((step, len(queries)), np.float32)
    columns = queries.T.copy()  # BLAS is up to twice as fast this way round
    hidden = np.sort(hidden)
    for first in range(0, len(vectors), step):
        block = vectors[first : first + step]
        np.matmul(block, columns, out=scores[: len(block)])
        if len(hidden):
            scores[hidden[slice(*hidden.searchsorted((first, first + step)))] - first] = -np.inf
        scores[len(block) :] = -np.inf
        yield first, scores[: len(block) + -len(block) % lanes]


def _rescored(queries: Floats, vectors: Floats, which: Rows, rows: Rows) -> Found:
    scores = np.empty(len(rows), np.float32)
    for first in range(0, len(rows), _RESCORED):
        part = slice(first, first + _RESCORED)
        scores[part] = _native.pearson(queries[which[part]], vectors[rows[part]])
    return Found(which, rows, scores)


def _best(parts: list[Found], top_k: int, floors: Floats) -> Found:
    """Keeps each query's best, in order, and raises the floor of each that has enough."""
    queries, rows, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((rows, -scores, queries))
    ranks = np.arange(len(order)) - np.searchsorted(queries[order], queries[order])
    last = order[ranks == top_k - 1]
    floors[queries[last]] = np.maximum(floors[queries[last]], scores[last])
    kept = order[ranks < top_k]
    return Found(queries[kept], rows[kept], scores[kept])
