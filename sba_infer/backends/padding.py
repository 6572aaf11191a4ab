"""Padded batches, for the back ends that run the ONNX graph."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats, Ints


class PaddedBatch(NamedTuple):
    ids: Ints  # batch by tokens, with 0 on the right
    lengths: Ints
    rows: NDArray[np.intp]  # each text's position among all texts
    tokens: NDArray[np.intp]  # each real token's position among all tokens


def padded_batches(ids: Ints, lengths: Ints, size: int) -> Iterator[PaddedBatch]:
    """Batches of texts of similar length, since padding costs the graph as much as tokens do."""
    starts = np.cumsum(lengths) - lengths
    order = np.argsort(lengths, kind="stable")
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        batch_lengths = lengths[rows]
        steps = np.arange(max(batch_lengths[-1], 1))
        real = steps < batch_lengths[:, None]
        tokens = (starts[rows, None] + steps)[real]
        padded = np.zeros(real.shape, np.int32)
        padded[real] = ids[tokens]
        yield PaddedBatch(padded, batch_lengths, rows, tokens)


class Outputs:
    """Gathers the results of padded batches in the order of the texts."""

    def __init__(self, ids: Ints, lengths: Ints, dimension: int, attention: bool) -> None:
        self._vectors = np.empty((len(lengths), dimension), np.float32)
        self._attention = np.empty(len(ids), np.float32) if attention else None

    def put(self, batch: PaddedBatch, vectors: Floats, attention: Floats | None) -> None:
        self._vectors[batch.rows] = vectors
        if self._attention is not None:
            assert attention is not None
            real = np.arange(attention.shape[1]) < batch.lengths[:, None]
            self._attention[batch.tokens] = attention[real]

    def result(self) -> tuple[Floats, Floats | None]:
        return self._vectors, self._attention
