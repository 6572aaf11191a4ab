"""An index's entries in memory, as states that searches can read without a lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats
from sba_infer.search.nearest import Bytes, Rows, as_bytes

Id = int | str


class Stored(NamedTuple):
    """A text of an index. The phrasings of one entry follow each other, and share its id."""

    id: Id
    text: str
    metadata: str  # as JSON


class Defaults(NamedTuple):
    """The settings that are stored with an index."""

    min_score: float | None = None
    min_score_fixed: bool = False  # If so, None is the threshold. If not, it follows the entries.
    group_by: str | None = None  # the key of the answers


class State(NamedTuple):
    """What one search sees. Later states share its memory, but write only beyond its end.

    So a deleted entry keeps its row until `compacted` makes a copy without it.
    """

    vectors: Floats
    rounded: Bytes
    entries: list[Stored]  # may be longer than `vectors`
    deleted: Rows  # with the rows of texts that have no tokens, since no search finds either
    size: int  # the count of rows that are not deleted
    next_id: int
    has_phrasings: bool
    cache: dict[Any, Any]  # It holds what has been worked out from `entries`, which only grow.

    @classmethod
    def of(cls, vectors: Floats, entries: list[Stored], next_id: int) -> Self:
        """Takes over `vectors` and `entries`."""
        vectors = np.require(
            vectors, None, ["C", "A", "O"] if vectors.flags.writeable else ["C", "A"]
        )
        has_phrasings = len({entry.id for entry in entries}) < len(entries)
        rounded, deleted = as_bytes(vectors), _blank(vectors).copy()
        return cls(vectors, rounded, entries, deleted, len(entries), next_id, has_phrasings, {})

    def adding(self, vectors: Floats, entries: Sequence[Stored]) -> "State":
        end = len(self.vectors)
        self.entries[end:] = entries
        numbers = (id + 1 for id, _, _ in entries if isinstance(id, int))
        return self._replace(
            vectors=extended(self.vectors, vectors),
            rounded=extended(self.rounded, as_bytes(vectors)),
            deleted=extended(self.deleted, _blank(vectors) + end),
            size=self.size + len(entries),
            next_id=max(self.next_id, max(numbers, default=0)),
        )

    def removing(self, rows: Sequence[int]) -> "State":
        deleted = extended(self.deleted, np.array(rows, np.intp))
        return self._replace(deleted=deleted, size=self.size - len(rows))

    @property
    def is_sparse(self) -> bool:
        """Whether a quarter of the rows are deleted. Compacting then costs each a constant."""
        return 4 * self.size < 3 * len(self.vectors)

    def compacted(self, rows: Sequence[int]) -> "State":
        vectors = self.vectors[np.array(rows, np.intp)]
        return self.of(vectors, [self.entries[row] for row in rows], self.next_id)


def _blank(vectors: Floats) -> Rows:
    return np.flatnonzero(~vectors.any(axis=1))


def extended(array: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
    """`array` and then `more`: in the room that an earlier call left after `array`, if it can.

    `array` owns its memory, is read-only, or is the latest result of this function.
    """
    if not len(more):
        return array
    end = len(array) + len(more)
    room = array.base
    if room is None or not array.flags.writeable or len(room) < end:
        room = np.empty((end + len(array) // 2, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
    room[len(array) : end] = more
    return room[:end]
