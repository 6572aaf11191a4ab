"""Rows as token ids, and an epoch's batches of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.data import Pair
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.dataset.noise import add_noise
from sba_train.dataset.ragged import Integers, Ragged

POOL = 32  # batches that are sorted by length together: little padding, and still well mixed
GENERAL_BATCH_SIZE = 16
SPLIT_PRIOR = 2.0  # a word seen n times is split with chance 2 / (2 + n), and at most half the time


@dataclass
class TokenizedRows:
    """Rows of one text or of two, each with a label."""

    strings: tuple[str, ...]  # each distinct text once
    texts: Ragged  # their ids
    sides: Integers  # for each row, the numbers of its texts
    labels: Floats

    def __len__(self) -> int:
        return len(self.labels)


def distinct_texts(rows: Sequence[Pair], width: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for row in rows for text in (row.a, row.b)[:width]))


def tokenized(
    rows: Sequence[Pair], tokenizer: Tokenizer, width: int, texts: tuple[str, ...] = ()
) -> TokenizedRows:
    """`width` is the number of texts in a row. `texts` may hold more than the rows' own."""
    texts = texts or distinct_texts(rows, width)
    numbers = {text: number for number, text in enumerate(texts)}
    sides = np.array([[numbers[text] for text in (row.a, row.b)[:width]] for row in rows])
    labels = np.array([row.label or 0 for row in rows], np.float32)
    return TokenizedRows(texts, Ragged.tokenized(texts, tokenizer), sides, labels)


class Batch(NamedTuple):
    texts: Ragged  # the rows' first texts, then their second, then the general texts
    numbers: Integers  # of the rows' texts, among all
    labels: Floats
    general: Integers  # the numbers of the general texts


class WordSplitter:
    """Spells some rare words as unknown ones would be, so that the pieces are trained."""

    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer, texts: Ragged) -> None:
        # Row i spells id i as itself, and row i + vocabulary.size spells it in pieces.
        whole = [[i] for i in range(vocabulary.size)]
        pieces = whole[: vocabulary.first_id] + [
            [i] if token.startswith(CONTINUES) or len(token) == 1 else tokenizer.pieces(token)
            for i, token in enumerate(vocabulary.tokens, vocabulary.first_id)
        ]
        self._spellings = Ragged.of(whole + pieces)
        counts = np.bincount(texts.values, minlength=vocabulary.size)
        self._chances = np.minimum(SPLIT_PRIOR / (SPLIT_PRIOR + counts), 0.5)

    def split(self, texts: Ragged, rng: np.random.Generator) -> Ragged:
        chosen = rng.random(len(texts.values)) < self._chances[texts.values]
        rows = texts.values + chosen * len(self._chances)
        return Ragged(rows, texts.lengths).spelled(self._spellings)


@dataclass
class Batches:
    rows: TokenizedRows
    tokenizer: Tokenizer
    size: int
    repeats: int = 1  # how often an epoch has each row
    splitter: WordSplitter | None = None
    noise: float = 0.0  # the share of the texts that get some
    token_dropout: float = 0.0
    general: TokenizedRows | None = None  # everyday texts, for rehearsal

    def __len__(self) -> int:
        return -(-len(self.rows) * self.repeats // self.size)

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        order = rng.permutation(len(self.rows) * self.repeats) % len(self.rows)
        numbers = self.rows.sides[order]
        texts = self._noisy(self.rows, numbers.ravel(), self.noise, rng)
        if self.splitter:
            texts = self.splitter.split(texts, rng)
        if self.token_dropout:
            kept = rng.random(len(texts.values)) >= self.token_dropout
            texts = texts.where(kept | (texts.lengths < 3).repeat(texts.lengths))
        places = np.arange(numbers.size).reshape(numbers.shape)
        longer = texts.lengths[places].max(axis=1)
        pooled = np.lexsort((longer, np.arange(len(longer)) // (POOL * self.size)))
        batches = np.split(pooled, range(self.size, len(pooled), self.size))
        batches.sort(key=lambda rows: longer[rows].max())
        general = self._general(rng)
        for turn in rng.permutation(len(batches)):
            rows, (general_numbers, general_texts) = batches[turn], general[turn]
            yield Batch(
                texts.take(places[rows].T.ravel()) + general_texts,
                numbers[rows].T.ravel(),
                self.rows.labels[order[rows]],
                general_numbers,
            )

    def _general(self, rng: np.random.Generator) -> list[tuple[Integers, Ragged]]:
        """Some general texts for each batch, the shortest first."""
        if self.general is None:
            return [(np.empty(0, np.int64), Ragged.of([]))] * len(self)
        numbers = rng.integers(len(self.general), size=len(self) * GENERAL_BATCH_SIZE)
        texts = self._noisy(self.general, numbers, 2 * self.noise, rng)
        parts = np.split(np.argsort(texts.lengths, kind="stable"), len(self))
        return [(numbers[part], texts.take(part)) for part in parts]

    def _noisy(
        self, rows: TokenizedRows, numbers: Integers, share: float, rng: np.random.Generator
    ) -> Ragged:
        chosen = np.flatnonzero(rng.random(len(numbers)) < share)
        random = Random(int(rng.integers(1 << 62)))
        noisy = [add_noise(rows.strings[n], self.tokenizer.words, random) for n in numbers[chosen]]
        numbers = numbers.copy()
        numbers[chosen] = len(rows.texts) + np.arange(len(chosen))
        return (rows.texts + Ragged.tokenized(noisy, self.tokenizer)).take(numbers)
