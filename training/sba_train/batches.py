"""Pairs as token ids, and an epoch's batches of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.cpus import usable_cpus
from sba_infer.tables import Pair
from sba_infer.tokenizer import CONTINUES, Tokenizer
from sba_train.pairs import texts_of
from sba_train.ragged import Integers, Ragged

POOL = 32  # batches that are sorted by length together: little padding, and still well mixed
SPLIT_PRIOR = 2.0  # a word seen n times is split with chance 2 / (2 + n), and at most half the time


class TokenizedPairs:
    def __init__(self, pairs: list[Pair], tokenizer: Tokenizer) -> None:
        numbers: dict[str, int] = {}
        sides = [numbers.setdefault(text, len(numbers)) for text in texts_of(pairs)]
        ids, lengths, truncated = tokenizer.ids(tuple(numbers), usable_cpus())
        self.texts = Ragged(ids, lengths)  # each distinct text once
        self.sides = np.array(sides).reshape(-1, 2)
        self.labels = np.array([pair.label for pair in pairs], np.float32)
        self.truncated = len(truncated)


class Batch(NamedTuple):
    texts: Ragged  # the pairs' first texts, then their second
    sides: Integers
    labels: Floats


class Batches:
    def __init__(self, pairs: TokenizedPairs, tokenizer: Tokenizer, size: int) -> None:
        self._pairs, self._size = pairs, size
        vocabulary = tokenizer.vocabulary
        self._ids = vocabulary.size
        # Row i spells id i as itself, and row i + ids spells it in pieces.
        whole = [[i] for i in range(vocabulary.size)]
        pieces = whole[: vocabulary.first_id] + [
            [i] if token.startswith(CONTINUES) or len(token) == 1 else tokenizer.pieces(token)
            for i, token in enumerate(vocabulary.tokens, vocabulary.first_id)
        ]
        self._spellings = Ragged.of(whole + pieces)
        counts = np.bincount(pairs.texts.values, minlength=vocabulary.size)
        self._split_chance = np.minimum(SPLIT_PRIOR / (SPLIT_PRIOR + counts), 0.5)

    def __len__(self) -> int:
        return -(-len(self._pairs.labels) // self._size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        pairs, texts = self._pairs, self._with_split_words(rng)
        longer = texts.lengths[pairs.sides].max(axis=1)
        order = rng.permutation(len(longer))
        order = order[np.lexsort((longer[order], np.arange(len(order)) // (POOL * self._size)))]
        for first in rng.permutation(len(self)) * self._size:
            rows = order[first : first + self._size]
            yield Batch(
                texts.take(pairs.sides[rows].T.ravel()), pairs.sides[rows], pairs.labels[rows]
            )

    def _with_split_words(self, rng: np.random.Generator) -> Ragged:
        """Spells some rare words as unknown ones would be, so that the pieces are trained."""
        texts = self._pairs.texts
        split = rng.random(len(texts.values)) < self._split_chance[texts.values]
        spelled = self._spellings.take(texts.values + split * self._ids)
        before = np.append(spelled.starts, len(spelled.values))
        return Ragged(spelled.values, before[texts.starts + texts.lengths] - before[texts.starts])
