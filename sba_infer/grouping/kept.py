"""Finding, among the rows that de-duplication has kept, the few that a new row may repeat."""

import math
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
