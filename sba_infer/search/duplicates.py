"""De-duplication: each text is kept unless it repeats an earlier one that was kept."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from sba_infer import _native
from sba_infer.arrays import Floats
from sba_infer.coverage import checking_coverage, readable
from sba_infer.errors import InputTypeError
from sba_infer.model import Model, pipeline_of
from sba_infer.search import arguments
from sba_infer.search.entries import extended
from sba_infer.search.nearest import SLACK, nearest
from sba_infer.texts import blocks

# Of the way from the model's threshold to 1. docs/search.md has the measurements.
_STRICTNESS = 2 / 3
_STEP = 512  # texts that are compared with each other at once


class Duplicate(NamedTuple):
    position: int
    duplicate_of: int
    score: float


class Deduplicated(NamedTuple):
    kept: list[int]
    dropped: list[Duplicate]


def default_threshold(model: Model) -> float:
    """Stricter than the model's: a text that meets thousands has as many chances of an error."""
    return model.threshold + _STRICTNESS * (1 - model.threshold)


def deduplicate(model: Model, texts: Iterable[str], threshold: float | None = None) -> Deduplicated:
    """Keeps the first of each group of texts that mean the same.

    A dropped text names the earlier kept text that it scores highest with, at `threshold` or more.
    Texts with no tokens are all kept. One that the model cuts short repeats only an equal text,
    and one whose words it does not know only a text with the same tokens.
    """
    arguments.check_model(model)
    if isinstance(texts, str):
        raise InputTypeError("`texts` must be a list of texts, not one str.")
    wanted = default_threshold(model) if threshold is None else threshold
    sieve = _Sieve(model, arguments.checked_score(wanted, "threshold"))
    for block in blocks(checking_coverage(model, chain.from_iterable(blocks(texts)))):
        for first in range(0, len(block), _STEP):
            sieve.take(block[first : first + _STEP])
    return sieve.result


class _Sieve:
    def __init__(self, model: Model, threshold: float) -> None:
        self.result = Deduplicated([], [])
        self._model = model
        self._threshold = threshold
        self._by_text: dict[str, int] = {}  # the positions of the kept texts that have tokens
        self._by_tokens: dict[bytes, int] = {}  # and of those that the model cannot read
        self._vectors = model.encode([]).copy()  # of the kept texts that were read whole
        self._positions: list[int] = []  # of those vectors

    def take(self, texts: tuple[str, ...]) -> None:
        kept, dropped = self.result
        start = len(kept) + len(dropped)
        fresh = tuple(text for text in dict.fromkeys(texts) if text not in self._by_text)
        rows = {text: row for row, text in enumerate(fresh)}
        vectors, has_tokens, unreadable = self._encode(fresh)
        comparable = np.count_nonzero(vectors, axis=1).tolist()
        threads = pipeline_of(self._model).threads
        earlier = list(nearest(vectors, self._vectors, 1, self._threshold, threads))
        close = vectors @ vectors.T >= self._threshold - SLACK
        places = np.full(len(fresh), -1)  # the position at which each fresh text was kept

        for position, text in enumerate(texts, start):
            if text in self._by_text:
                dropped.append(Duplicate(position, self._by_text[text], 1.0))
                continue
            row = rows[text]
            if row in unreadable:
                first = self._by_tokens.setdefault(unreadable[row], position)
                if first != position:
                    dropped.append(Duplicate(position, first, 1.0))
                    continue
            rivals = [(self._positions[other], score) for other, score in earlier[row]]
            (others,) = (close[row] & (places >= 0)).nonzero()
            if comparable[row] and len(others):
                scores = _native.pearson(vectors[row : row + 1], vectors[others])
                rivals += zip(places[others].tolist(), scores.tolist(), strict=True)
            original, score = max(rivals, key=lambda r: (r[1], -r[0]), default=(0, -np.inf))
            if score >= self._threshold:
                dropped.append(Duplicate(position, original, score))
                continue
            kept.append(position)
            if has_tokens[row]:
                self._by_text[text] = position
            if comparable[row]:
                places[row] = position

        self._vectors = extended(self._vectors, vectors[places >= 0])
        self._positions += places[places >= 0].tolist()

    def _encode(self, texts: tuple[str, ...]) -> tuple[Floats, list[bool], dict[int, bytes]]:
        """The vectors, whether each text has tokens, and the ids of each unreadable text.

        A text that is cut or unreadable gets the zero vector, which matches nothing.
        """
        pipeline = pipeline_of(self._model)
        vectors, lengths, truncated = pipeline.encode(texts)
        rows = {*np.flatnonzero(~readable(self._model, texts) & (lengths > 0)).tolist()}
        unreadable = {r: pipeline.ids(texts[r : r + 1]).ids.tobytes() for r in rows - {*truncated}}
        vectors[[*truncated, *unreadable]] = 0
        return vectors, (lengths > 0).tolist(), unreadable
