"""Finding, among the rows that de-duplication has kept, the few that a new row may repeat."""

import math
import re
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.errors import require
from sba_infer.search.nearest import nearest

CANDIDATES = 8  # that one search gives for a row. This bounds the checks for conflicts

_FEW = 16_384  # vectors, up to which the exact search is the faster
_PROBES = 3  # lists of the inverted file that a query looks into
_VECTORS_A_LIST = 24  # from which the lists' centres are found
_ROUNDING = 0.01  # well above what FAISS's 8-bit codes take off a score
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")  # a Chinese character or a symbol counts as one
_POSTINGS = 2048  # that a search by words reads at most


class VectorSearch:
    """Searches the first rows of `vectors`: exactly, or through FAISS once they are many."""

    def __init__(self, vectors: Floats, exact: bool, threads: int) -> None:
        self._vectors, self._exact, self._threads = vectors, exact, threads
        self._index: Any = None

    def find(self, queries: Floats, count: int, least: float) -> list[list[int]]:
        """Returns, for each query, its nearest among the first `count` rows."""
        if self._exact or count <= _FEW:
            found = nearest(queries, self._vectors[:count], CANDIDATES, least, self._threads)
            return [[row for row, _ in hits] for hits in found]
        self._index = self._index or self._inverted_file()
        self._index.add(self._vectors[self._index.ntotal : count])
        scores, rows = self._index.search(queries, CANDIDATES)
        counts = np.count_nonzero(scores >= least - _ROUNDING, axis=1)
        return [best[:n] for best, n in zip(rows.tolist(), counts.tolist(), strict=True)]

    def _inverted_file(self) -> Any:
        faiss, (size, dimension) = require("faiss", "faiss"), self._vectors.shape
        faiss.omp_set_num_threads(self._threads)
        lists = max(1, min(2 * math.isqrt(size), size // _VECTORS_A_LIST))
        index = faiss.index_factory(dimension, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.by_residual, index.nprobe = False, _PROBES
        index.cp.niter, index.cp.min_points_per_centroid = 4, 1
        sample = np.random.default_rng(0).permutation(size)[: lists * _VECTORS_A_LIST]
        index.train(self._vectors[sample])
        return index


class WordSearch:
    """Searches rows by their rare words, which tell apart texts that fill in one template."""

    def __init__(self) -> None:
        self._rows: set[int] = set()
        self._postings = defaultdict[str, "array[int]"](lambda: array("i"))

    def add(self, row: int, cells: tuple[str, ...]) -> None:
        if row not in self._rows:
            self._rows.add(row)
            for word in _words(cells):
                self._postings[word].append(row)

    def find(self, cells: tuple[str, ...]) -> list[int]:
        """Returns the rows whose shared words have the highest inverse document frequency."""
        postings = sorted(filter(None, map(self._postings.get, _words(cells))), key=len)
        sizes = np.array([len(each) for each in postings], int)
        if not (rare := np.count_nonzero(sizes.cumsum() <= _POSTINGS)):
            return []
        rows, places = np.unique(np.concatenate(postings[:rare]), return_inverse=True)
        weights = np.log(len(self._rows) / sizes[:rare]).repeat(sizes[:rare])
        best = np.argsort(-np.bincount(places, weights), kind="stable")[:CANDIDATES]
        return list(rows[best].tolist())


def _words(cells: tuple[str, ...]) -> dict[str, None]:
    return dict.fromkeys(_WORD.findall(" ".join(cells).casefold()))
