"""Quality beside speed: how far a contender's scores are from FP32's, and how well they rank."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sba_bench.timing import Batch
from sba_infer import load
from sba_infer.arrays import Floats
from sba_infer.bundle import Bundle
from sba_infer.data import Pair, ReadOptions, read_pairs
from sba_infer.errors import InputError
from sba_infer.evaluation.metrics import auc

BATCH = 256
MOST_PAIRS = 20_000


@dataclass(frozen=True)
class Quality:
    score_error: float | None = None  # the largest, against native fp32
    flipped: int | None = None  # decisions
    auc: float | None = None


def labelled_pairs(data: Path, reading: ReadOptions) -> list[Pair]:
    """A random sample of the file's pairs. None unless it has pairs, labelled 0 or 1."""
    if not data.is_file():  # a pipe cannot be read again
        return []
    try:
        pairs = list(read_pairs(data, reading, labels="binary"))
    except InputError:
        return []
    return random.Random(0).sample(pairs, min(len(pairs), MOST_PAIRS))


class Judge:
    """Scores up to `count` of the pairs. Without any, it pairs each text with the next."""

    def __init__(self, bundle: Bundle, pairs: list[Pair], texts: list[str], count: int) -> None:
        self._bundle = bundle
        pairs = pairs[:count]
        self.labelled = bool(pairs) and not bundle.labels
        self._truth = np.array([pair.label == 1 for pair in pairs])
        self._texts = [text for pair in pairs for text in (pair.a, pair.b)]
        if not pairs:
            self._texts = texts[: 2 * min(count, len(texts) // 2)]
        self.pairs = len(self._texts) // 2
        with load(bundle.path, "native", "fp32", threads=1) as model:
            self._expected = self._vectors(model.encode)

    def quality(self, encode: Callable[[Batch], Any], our_tokens: bool) -> Quality:
        """Errors are given only for our network on our tokens, where they are the arithmetic's."""
        if not (our_tokens or self.labelled):
            return Quality()
        vectors = self._vectors(encode)
        ranking = auc(self._scores(vectors), self._truth) if self.labelled else None
        if not our_tokens:
            return Quality(auc=ranking)
        error = np.abs(self._scores(vectors) - self._scores(self._expected)).max()
        flipped = (self._decisions(vectors) != self._decisions(self._expected)).sum()
        return Quality(float(error), int(flipped), ranking)

    def _vectors(self, encode: Callable[[Batch], Any]) -> Floats:
        starts = range(0, len(self._texts), BATCH)
        return np.concatenate([encode(self._texts[first : first + BATCH]) for first in starts])

    def _scores(self, vectors: Floats) -> NDArray[Any]:
        """A classifier's are its probabilities."""
        if self._bundle.labels:
            return vectors
        return np.asarray((vectors[::2] * vectors[1::2]).sum(axis=1, dtype=np.float64))

    def _decisions(self, vectors: Floats) -> NDArray[Any]:
        if self._bundle.labels:
            return np.asarray(vectors.argmax(axis=1))
        return self._scores(vectors) >= self._bundle.threshold
