"""Average linkage of vectors, in time that grows about as their count does.

The mean score between two clusters is the dot product of their mean vectors, so a cluster is
just its mean and its size. A few thousand are linked exactly. More are split into blocks of near
ones, which are linked apart, over several passes that lower the threshold and split them anew.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats

Rows = NDArray[np.intp]

_BLOCK = 2048  # clusters that are linked exactly
_PASSES = (0.7, 0.5, 0.35, 0.2, 0.1, 0, 0, 0)  # each one's place between the threshold and 1


def average_linkage(vectors: Floats, counts: Floats, threshold: float) -> Rows:
    """Returns a cluster's number for each vector. A vector stands for `counts` equal texts."""
    means, sizes, labels = vectors.copy(), counts.copy(), np.arange(len(vectors))
    random = np.random.default_rng(0)
    for height in _PASSES:
        is_last = len(means) <= _BLOCK
        level = threshold if is_last else threshold + height * (1 - threshold)
        parents = np.arange(len(means))
        for rows in _blocks(means, parents.copy(), random):
            for kept, joined in _merges(means[rows], sizes[rows], level):
                kept, joined = rows[kept], rows[joined]
                sizes[kept] += sizes[joined]
                means[kept] += (means[joined] - means[kept]) * (sizes[joined] / sizes[kept])
                parents[joined] = kept
        while (parents != parents[parents]).any():
            parents = parents[parents]
        roots, numbers = np.unique(parents, return_inverse=True)
        means, sizes, labels = means[roots], sizes[roots], numbers[labels]
        if is_last:
            break
    return labels


def _blocks(means: Floats, rows: Rows, random: np.random.Generator) -> Iterator[Rows]:
    """Halves the rows along a direction in which they spread, until each part fits a block."""
    if len(rows) <= _BLOCK:
        yield rows
        return
    sample = means[random.choice(rows, _BLOCK, replace=False)]
    sample -= sample.mean(axis=0)
    direction = sample[0]
    for _ in range(3):  # a few steps toward the principal component, so that passes differ
        direction = np.sign(sample @ direction) @ sample
    for half in np.array_split(rows[np.argsort(means[rows] @ direction, kind="stable")], 2):
        yield from _blocks(means, half, random)


def _merges(means: Floats, sizes: Floats, level: float) -> Iterator[tuple[int, int]]:
    """Yields the pairs that merge at `level` or above, by the nearest-neighbour chain."""
    scores = means @ means.T
    np.fill_diagonal(scores, -np.inf)
    starts = np.flatnonzero(scores.max(axis=1, initial=-np.inf) >= level).tolist()
    chain: list[int] = []
    while chain or starts:
        last = chain.pop() if chain else starts.pop()
        nearest = int(scores[last].argmax())
        if scores[last, nearest] < level:  # no merge raises a score, so it is finished
            continue
        if not chain or scores[last, chain[-1]] < scores[last, nearest]:
            chain += last, nearest
            continue
        kept = chain.pop()
        share = sizes[last] / (sizes[last] + sizes[kept])
        sizes[kept] += sizes[last]
        scores[kept] = scores[:, kept] = (1 - share) * scores[kept] + share * scores[last]
        scores[last] = scores[:, last] = -np.inf
        starts.append(kept)
        yield kept, last
