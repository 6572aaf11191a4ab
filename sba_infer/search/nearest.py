"""Exact top-k search. The work is done in native/search/."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.cpus import instruction_set

Rows = NDArray[np.intp]

NO_ROWS: Rows = np.empty(0, np.intp)
NO_GROUPS: Ints = np.empty(0, np.int32)
_SCORES_A_CALL = 1 << 30  # about a second's work, so that Ctrl-C gets through


def nearest(
    queries: Floats,
    vectors: Floats,
    top_k: int,
    min_score: float,
    threads: int,
    deleted: Rows = NO_ROWS,
    groups: Ints = NO_GROUPS,
) -> Iterator[list[tuple[int, float]]]:
    """Each query's best rows with their scores, best first and then in order of row.

    Of the rows in one of `groups`, only the best counts. A zero query finds nothing.
    """
    size = len(vectors) or 1
    options = deleted, groups, min(top_k, size), min_score, threads, instruction_set()
    step = min(max(_SCORES_A_CALL // size, 256), 4096)
    for first in range(0, len(queries), step):
        yield from _native.nearest(queries[first : first + step], vectors, *options)
