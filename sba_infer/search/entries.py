"""An index's entries in memory, as states that searches can read without a lock."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Floats
from sba_infer.search.nearest import NO_ROWS, Bytes, Rows, as_bytes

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
    deleted: Rows  # that no search finds: the removed rows, and the texts that have no tokens
    removed: Rows
    next_id: int
    has_phrasings: bool
    defaults: Defaults
    cache: dict[Any, Any]  # It holds what has been worked out from `entries`, which only grow.

    @classmethod
    def of(cls, vectors: Floats, entries: list[Stored], next_id: int, defaults: Defaults) -> Self:
        """Takes over `vectors` and `entries`."""
        vectors = np.require(
            vectors, None, ["C", "A", "O"] if vectors.flags.writeable else ["C", "A"]
        )
        has_phrasings = len({entry.id for entry in entries}) < len(entries)
        rounded, blank = as_bytes(vectors), _blank(vectors).copy()
        return cls(vectors, rounded, entries, blank, NO_ROWS, next_id, has_phrasings, defaults, {})

    def adding(self, vectors: Floats, entries: Sequence[Stored]) -> "State":
        end = len(self.vectors)
        self.entries[end:] = entries
        numbers = (id + 1 for id, _, _ in entries if isinstance(id, int))
        return self._replace(
            vectors=extended(self.vectors, vectors),
            rounded=extended(self.rounded, as_bytes(vectors)),
            deleted=extended(self.deleted, _blank(vectors) + end),
            next_id=max(self.next_id, max(numbers, default=0)),
        )

    def removing(self, rows: Sequence[int]) -> "State":
        gone = np.array(rows, np.intp)
        deleted, removed = extended(self.deleted, gone), extended(self.removed, gone)
        return self._replace(deleted=deleted, removed=removed)

    def setting(self, **defaults: Any) -> "State":
        return self._replace(defaults=self.defaults._replace(**defaults))

    def without_measured_floor(self) -> "State":
        return self if self.defaults.min_score_fixed else self.setting(min_score=None)

    @property
    def size(self) -> int:
        return len(self.vectors) - len(self.removed)

    def live_rows(self) -> list[int]:
        return list(np.delete(np.arange(len(self.vectors)), self.removed).tolist())

    def compacted(self) -> "State":
        entries = [self.entries[row] for row in self.live_rows()]
        vectors = np.delete(self.vectors, self.removed, axis=0)
        return self.of(vectors, entries, self.next_id, self.defaults)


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
