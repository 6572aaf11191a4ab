"""Padded batches, for the back ends that run the ONNX graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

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


def encode_padded(
    run: Callable[[PaddedBatch], Sequence[Any]],
    ids: Ints,
    lengths: Ints,
    attention: bool,
    size: int,
    dimension: int,
) -> tuple[Floats, Floats | None]:
    """`Backend.encode`, for a `run` that gives a batch's vectors and padded attention weights."""
    vectors = np.empty((len(lengths), dimension), np.float32)
    weights = np.empty(len(ids), np.float32) if attention else None
    for batch in padded_batches(ids, lengths, size):
        vectors[batch.rows], padded = run(batch)
        if weights is not None:
            weights[batch.tokens] = padded[np.arange(padded.shape[1]) < batch.lengths[:, None]]
    return vectors, weights
