"""How alike base-1 finds two words. Alone it cannot tell synonyms from siblings."""

from collections.abc import Iterator, Sequence

import numpy as np

import sba_infer


def similar_pairs(words: Sequence[str], least: float) -> Iterator[tuple[str, str]]:
    """The pairs of words whose score is at least `least`, of those that are one token."""
    model = sba_infer.load("base-1")
    tokens = [
        word for word, size in zip(words, model.token_ids(words)[1], strict=True) if size == 1
    ]
    vectors = model.encode(tokens)
    for first in range(0, len(tokens), 1024):
        scores = vectors[first : first + 1024] @ vectors[: first + 1024].T
        for row, column in np.argwhere(scores >= least).tolist():
            if column < first + row:
                yield tokens[first + row], tokens[column]
