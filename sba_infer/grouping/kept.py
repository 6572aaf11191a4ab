"""The vectors that de-duplication has kept so far, searched exactly or through FAISS."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sba_infer import _native
from sba_infer.arrays import Floats
from sba_infer.errors import require
from sba_infer.model import Model
from sba_infer.search.nearest import nearest

Match = tuple[int, float]  # a kept text's position, and the score

_FEW = 16_384  # vectors, up to which the exact search is the faster
_PROBES = 3  # lists of the inverted file that a query looks into
_TEXTS_A_LIST = 24  # to find the lists' centres from
_ROUNDING = 0.01  # well above what FAISS's 8-bit codes take off a score


def trained_inverted_file(model: Model, texts: list[str]) -> Any:
    """An empty FAISS index whose lists suit these texts."""
    faiss = require("faiss", "faiss")
    lists = max(1, min(2 * math.isqrt(len(texts)), len(texts) // _TEXTS_A_LIST))
    chosen = np.random.default_rng(0).permutation(len(texts))[: lists * _TEXTS_A_LIST]
    pipeline = model.pipeline
    ids, lengths, _ = pipeline.tokenizer.ids(tuple(texts[n] for n in chosen), pipeline.threads)
    index = faiss.index_factory(model.dimension, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.by_residual, index.nprobe = False, _PROBES
    index.cp.niter, index.cp.min_points_per_centroid = 4, 1
    index.train(pipeline.backend.encode(ids, lengths, False)[0])
    return index


class Kept:
    def __init__(self, dimension: int, threads: int, new_index: Callable[[], Any] | None) -> None:
        """With `new_index`, the search turns approximate once there are many vectors."""
        self._vectors = np.empty((0, dimension), np.float32)
        self._positions: list[int] = []
        self._threads, self._new_index = threads, new_index
        self._index: Any = None

    def add(self, vectors: Floats, positions: list[int]) -> None:
        start, end = len(self._positions), len(self._positions) + len(positions)
        if end > len(self._vectors):  # in place, so that the peak stays near its size
            self._vectors.resize((end + start // 8, vectors.shape[1]), refcheck=False)
        self._vectors[start:end] = vectors
        self._positions += positions
        if self._new_index and end > _FEW:
            self._index = self._index or self._new_index()
            self._index.add(self._vectors[self._index.ntotal : end])

    def search(self, queries: Floats, top_k: int, threshold: float) -> dict[int, list[Match]]:
        """For each query that has any, its best matches, with their true scores."""
        vectors, positions = self._vectors[: len(self._positions)], self._positions
        if self._index is None:
            found = enumerate(nearest(queries, vectors, top_k, threshold, self._threads))
            return {n: [(positions[row], s) for row, s in hits] for n, hits in found if hits}
        rough, rows = self._index.search(queries, top_k + 1)
        asked, ranks = np.nonzero((rough >= threshold - _ROUNDING) & (rows >= 0))
        nominees = rows[asked, ranks]
        scores = _native.pearson(queries[asked], vectors[nominees])
        matches: dict[int, list[Match]] = {}
        for n, row, score in zip(asked.tolist(), nominees.tolist(), scores.tolist(), strict=True):
            if score >= threshold:
                matches.setdefault(n, []).append((positions[row], score))
        return matches
