"""Quality beside speed: how far a contender's scores are from FP32's, and how well they rank."""

import random
from pathlib import Path
from typing import Any

import numpy as np

from sba_bench.speed.contenders import NATIVE, Contender
from sba_bench.timing import Figures
from sba_infer import load
from sba_infer.bundle import Bundle
from sba_infer.data import Pair, ReadOptions, read_pairs
from sba_infer.errors import InputError
from sba_infer.evaluation.metrics import auc

BATCH = 256
MOST_PAIRS = 20_000
UNMEASURED: Figures = {"score_error": None, "flipped": None, "auc": None}


def labelled_pairs(data: Path, reading: ReadOptions) -> list[Pair]:
    """A random sample of the file's pairs. None unless it has pairs, labelled 0 or 1."""
    try:  # a pipe cannot be read again
        pairs = list(read_pairs(data, reading, labels="binary")) if data.is_file() else []
    except InputError:
        return []
    return random.Random(0).sample(pairs, min(len(pairs), MOST_PAIRS))


class Reference:
    """Native FP32 on up to `count` of the pairs. Without any, each text pairs with the next."""

    def __init__(self, bundle: Bundle, pairs: list[Pair], texts: list[str], count: int) -> None:
        self._bundle, pairs = bundle, pairs[:count]
        self._truth = np.array([pair.label == 1 for pair in pairs])
        texts = [text for pair in pairs for text in (pair.a, pair.b)] or texts
        self.pairs = min(count, len(texts) // 2)
        self._texts, self._labelled = texts[: 2 * self.pairs], bool(pairs) and not bundle.labels
        with load(bundle.path, NATIVE, "fp32", threads=1) as model:
            self._scores, self._decisions = self._answers(model.encode)

    def quality(self, contender: Contender) -> Figures:
        """Errors are given only for our network on our tokens, where they are the arithmetic's."""
        figures = dict(UNMEASURED)
        if contender.our_tokens or self._labelled:
            scores, decisions = self._answers(contender.whole.run)
            figures["auc"] = auc(scores, self._truth) if self._labelled else None
            if contender.our_tokens:
                figures["score_error"] = float(np.abs(scores - self._scores).max())
                figures["flipped"] = int((decisions != self._decisions).sum())
        return figures

    def _answers(self, encode: Any) -> tuple[Any, Any]:
        """Scores and decisions. A classifier's scores are its probabilities."""
        starts = range(0, len(self._texts), BATCH)
        vectors = np.concatenate([encode(self._texts[first : first + BATCH]) for first in starts])
        if self._bundle.labels:
            return vectors, vectors.argmax(axis=1)
        scores = (vectors[::2] * vectors[1::2]).sum(axis=1, dtype=np.float64)
        return scores, scores >= self._bundle.threshold
