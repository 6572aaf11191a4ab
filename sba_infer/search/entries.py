"""An index's entries in memory, as states that searches can read without a lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats
from sba_infer.search.nearest import Rows

Id = int | str
Entry = tuple[Id, str, str]  # the id, the text, and the metadata as JSON


class State(NamedTuple):
    """What one search sees. Later states share its memory, but write only beyond its end.

    So a removed entry keeps its row, hidden, until `compacted` makes a copy without it.
    """

    vectors: Floats
    entries: list[Entry]  # may be longer than `vectors`
    hidden: Rows  # those removed, and those of texts with no tokens
    size: int  # entries that are not removed
    next_id: int

    @classmethod
    def of(cls, vectors: Floats, entries: list[Entry], next_id: int) -> Self:
        """Takes over `vectors` and `entries`."""
        vectors = np.require(vectors, requirements=["C", "O"])
        return cls(vectors, entries, _blank(vectors).copy(), len(entries), next_id)

    def adding(self, vectors: Floats, entries: Sequence[Entry]) -> "State":
        end = len(self.vectors)
        self.entries[end:] = entries
        numbers = (id + 1 for id, _, _ in entries if isinstance(id, int))
        return State(
            extended(self.vectors, vectors),
            self.entries,
            extended(self.hidden, _blank(vectors) + end),
            self.size + len(entries),
            max(self.next_id, max(numbers, default=0)),
        )

    def removing(self, rows: Sequence[int]) -> "State":
        hidden = extended(self.hidden, np.array(rows, np.intp))
        return self._replace(hidden=hidden, size=self.size - len(rows))

    @property
    def is_sparse(self) -> bool:
        """A fixed share, so that compacting costs each removal a constant."""
        return 4 * self.size < 3 * len(self.vectors)

    def compacted(self, rows: Sequence[int]) -> "State":
        vectors = self.vectors[np.array(rows, np.intp)]
        return self.of(vectors, [self.entries[row] for row in rows], self.next_id)


def _blank(vectors: Floats) -> Rows:
    return np.flatnonzero(~vectors.any(axis=1))


def extended(array: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    """`array` and then `more`: in the room that an earlier call left after `array`, if it can.

    `array` either owns its memory or is the latest result of this function.
    """
    if not len(more):
        return array
    end = len(array) + len(more)
    room = array.base
    if room is None or len(room) < end:
        room = np.empty((end + len(array) // 2, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
    room[len(array) : end] = more
    return room[:end]
