"""Lists of ids of different lengths, in one flat array."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sba_infer.cpus import usable_cpus
from sba_infer.tokenizer import Tokenizer

Integers = NDArray[np.integer[Any]]


class Ragged:
    def __init__(self, values: Integers, lengths: Integers) -> None:
        self.values = values.astype(np.int64, copy=False)
        self.lengths = lengths.astype(np.int64, copy=False)
        self.starts = np.cumsum(self.lengths) - self.lengths

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> Self:
        lists = list(lists)
        values = np.fromiter(chain.from_iterable(lists), np.int64)
        return cls(values, np.fromiter(map(len, lists), np.int64))

    @classmethod
    def tokenized(cls, texts: Iterable[str], tokenizer: Tokenizer) -> Self:
        return cls(*tokenizer.ids(tuple(texts), usable_cpus())[:2])

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Integers]:
        return (self.values[s : s + n] for s, n in zip(self.starts, self.lengths, strict=True))

    def take(self, rows: Integers) -> "Ragged":
        lengths = self.lengths[rows]
        shifts = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        return Ragged(self.values[np.arange(len(shifts)) + shifts], lengths)

    def __add__(self, other: "Ragged") -> "Ragged":
        return Ragged(np.append(self.values, other.values), np.append(self.lengths, other.lengths))

    def spelled(self, spellings: "Ragged") -> "Ragged":
        """With each value replaced by that row of `spellings`."""
        spelled = spellings.take(self.values)
        before = np.append(spelled.starts, len(spelled.values))
        return Ragged(spelled.values, before[self.starts + self.lengths] - before[self.starts])

    def where(self, kept: NDArray[np.bool_]) -> "Ragged":
        before = np.append(0, kept.cumsum())
        return Ragged(self.values[kept], before[self.starts + self.lengths] - before[self.starts])

    def cut_at(self, most: int) -> "Ragged":
        return self.where(np.arange(len(self.values)) - self.starts.repeat(self.lengths) < most)

    def padded(self) -> Integers:
        """Rows by positions, with 0 on the right, and at least one position."""
        real = np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]
        padded = np.zeros(real.shape, np.int64)
        padded[real] = self.values
        return padded
