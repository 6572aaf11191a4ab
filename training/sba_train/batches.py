"""Rows as token ids, and an epoch's batches of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.cpus import usable_cpus
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.ragged import Integers, Ragged

POOL = 32  # batches that are sorted by length together: little padding, and still well mixed
SPLIT_PRIOR = 2.0  # a word seen n times is split with chance 2 / (2 + n), and at most half the time


class TokenizedRows:
    """Rows of one text or of two, each with a label."""

    def __init__(self, rows: Sequence[tuple[tuple[str, ...], float]], tokenizer: Tokenizer) -> None:
        numbers: dict[str, int] = {}
        sides = [[numbers.setdefault(text, len(numbers)) for text in texts] for texts, _ in rows]
        self.strings = tuple(numbers)  # each distinct text once
        ids, lengths, truncated = tokenizer.ids(self.strings, usable_cpus())
        self.texts = Ragged(ids, lengths)
        self.sides = np.array(sides)
        self.labels = np.array([label for _, label in rows], np.float32)
        self.truncated = len(truncated)

    def __len__(self) -> int:
        return len(self.labels)


class Batch(NamedTuple):
    texts: Ragged  # the rows' first texts, then their second
    numbers: Integers  # of those texts, among all
    labels: Floats


class Batches:
    def __init__(
        self,
        rows: TokenizedRows,
        vocabulary: Vocabulary,
        tokenizer: Tokenizer,
        size: int,
        split: bool,
    ) -> None:
        self._rows, self._size = rows, size
        self._ids = vocabulary.size
        # Row i spells id i as itself, and row i + ids spells it in pieces.
        whole = [[i] for i in range(vocabulary.size)]
        pieces = whole[: vocabulary.first_id] + [
            [i] if token.startswith(CONTINUES) or len(token) == 1 else tokenizer.pieces(token)
            for i, token in enumerate(vocabulary.tokens, vocabulary.first_id)
        ]
        self._spellings = Ragged.of(whole + pieces)
        counts = np.bincount(rows.texts.values, minlength=vocabulary.size)
        self._split_chance = split * np.minimum(SPLIT_PRIOR / (SPLIT_PRIOR + counts), 0.5)

    def __len__(self) -> int:
        return -(-len(self._rows) // self._size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        sides, texts = self._rows.sides, self._with_split_words(rng)
        longer = texts.lengths[sides].max(axis=1)
        order = rng.permutation(len(longer))
        order = order[np.lexsort((longer[order], np.arange(len(order)) // (POOL * self._size)))]
        for first in rng.permutation(len(self)) * self._size:
            rows = order[first : first + self._size]
            numbers = sides[rows].T.ravel()
            yield Batch(texts.take(numbers), numbers, self._rows.labels[rows])

    def _with_split_words(self, rng: np.random.Generator) -> Ragged:
        """Spells some rare words as unknown ones would be, so that the pieces are trained."""
        texts = self._rows.texts
        split = rng.random(len(texts.values)) < self._split_chance[texts.values]
        spelled = self._spellings.take(texts.values + split * self._ids)
        before = np.append(spelled.starts, len(spelled.values))
        return Ragged(spelled.values, before[texts.starts + texts.lengths] - before[texts.starts])
