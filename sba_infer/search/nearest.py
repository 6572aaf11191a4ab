"""Exact top-k search, and the ranking of an FAQ's answers. The work is done in native/search/."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.cpus import instruction_set

Rows = NDArray[np.intp]
Bytes = NDArray[np.int8]

NO_ROWS: Rows = np.empty(0, np.intp)
NO_GROUPS: Ints = np.empty(0, np.int32)
NO_BYTES: Bytes = np.empty(0, np.int8)
_SCORES_A_CALL = 1 << 30  # This is about a second's work, so that Ctrl-C gets through.


def nearest(
    queries: Floats,
    vectors: Floats,
    top_k: int,
    min_score: float,
    threads: int,
    deleted: Rows = NO_ROWS,
    groups: Ints = NO_GROUPS,
    rounded: Bytes = NO_BYTES,
) -> Iterator[list[tuple[int, float]]]:
    """Each query's best rows with their scores, best first and then in order of row.

    Of the rows in one of `groups`, only the best counts. A zero query finds nothing.
    """
    options = deleted, groups, min(top_k, len(vectors) or 1), min_score, threads, instruction_set()
    for block in _blocks(queries, vectors):
        yield from _native.nearest(queries[block], vectors, rounded, *options)


def as_bytes(vectors: Floats) -> Bytes:
    """A rounded copy, through which a single query finds the same rows with less to read."""
    _native.round_to_bytes(vectors, rounded := np.empty(vectors.shape, np.int8))
    return rounded


class Ranker:
    """Orders answers by all of their phrasings, and by the words that they share with a query."""

    def __init__(self, texts: Iterable[str], vectors: Floats, deleted: Rows, groups: Ints) -> None:
        live = np.delete(np.arange(len(vectors)), deleted)
        self.vectors, self.answers = vectors, np.full(len(vectors), -1, np.int32)
        _, self.answers[live], self.sizes = np.unique(
            groups[live], return_inverse=True, return_counts=True
        )
        self._path = instruction_set()
        self._core = _native.Ranker(_folded(texts), vectors, self.answers)

    def rank(
        self,
        texts: Sequence[str],
        queries: Floats,
        top_k: int,
        min_score: float,
        threads: int,
        deleted: Rows,
        rounded: Bytes,
        every_phrasing: bool,
    ) -> Iterator[list[tuple[int, float, float]]]:
        """Each query's most relevant rows, each with its score and its relevance."""
        vectors = self.vectors
        options = min(top_k, len(vectors)), min_score, every_phrasing, threads, self._path
        for block in _blocks(queries, vectors):
            asked = _folded(texts[block])
            yield from self._core.rank(asked, queries[block], vectors, rounded, deleted, *options)


def _blocks(queries: Floats, vectors: Floats) -> list[slice]:
    step = min(max(_SCORES_A_CALL // (len(vectors) or 1), 256), 4096)
    return [slice(first, first + step) for first in range(0, len(queries), step)]


def _folded(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple([unicodedata.normalize("NFKC", text).casefold() for text in texts])
