"""Texts with their vectors, to search by meaning."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.errors import InputError
from sba_infer.model import Model, whole_number
from sba_infer.search import arguments, folder
from sba_infer.search.entries import Defaults, Id, State, Stored
from sba_infer.search.floor import choose_floor
from sba_infer.search.hits import Hit, Search, from_json
from sba_infer.search.metadata import answer_key_of, check_key, keys_of, ranker_of, rows_outside
from sba_infer.storage import StrPath, as_path

Where = Mapping[str, Any] | None

# Writers hold this briefly, and never while they encode. A fork waits for it, so that no child
# inherits half a change.
_WRITING = threading.Lock()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_WRITING.acquire, after_in_parent=_WRITING.release, after_in_child=_WRITING.release
    )


class Entry(NamedTuple):
    id: Id
    text: str
    metadata: Any


class Index:
    """Exact search among texts. Threads may share it: a search sees each change whole or not."""

    state: State

    def __init__(self, model: Model, *, state: State | None = None) -> None:
        """It starts empty. `state` is for our own callers that have encoded the entries."""
        arguments.check_model(model)
        self.model = model
        # For each folder that it came from or went to, the checksums that the folder had then.
        self._known: dict[str, set[str]] = {}
        self._start(state or State.of(model.encode([]), [], 0, Defaults()))

    @property
    def metadata_keys(self) -> list[str]:
        """Every key that the metadata has, in the order of their first use."""
        return keys_of(self.state)

    @property
    def answer_key(self) -> str | None:
        """The key of the metadata that holds the answers, if any. It may be assigned."""
        return answer_key_of(self.state)

    @answer_key.setter
    def answer_key(self, key: str | None) -> None:
        if key is not None:
            check_key(self.state, key, "answer_key")
        with _WRITING:
            self.state = self.state.setting(group_by=key).without_measured_floor()

    @property
    def min_score(self) -> float:
        """Below it, a query has no match. It follows the entries, until a number is assigned."""
        floor = self._with_floor().defaults.min_score
        return self.model.threshold if floor is None else floor

    @min_score.setter
    def min_score(self, value: float | None) -> None:
        score = None if value is None else arguments.checked_score(value, "min_score")
        with _WRITING:
            self.state = self.state.setting(min_score=score, min_score_fixed=score is not None)

    def add(
        self,
        texts: str | Iterable[str],
        ids: Id | Iterable[Id] | None = None,
        metadata: Iterable[Any] | None = None,
    ) -> list[Id]:
        """Adds texts, and returns their ids: by default, integers that this index never had.

        An id that is there already has its entry replaced. `metadata` has a JSON value for each
        text. If anything is refused, nothing is added.
        """
        texts = arguments.checked_texts(texts)
        given = None if ids is None else arguments.new_ids(ids, len(texts))
        stored = arguments.metadata_as_json(metadata, len(texts))
        vectors = self.model.encode(texts)
        with _WRITING:
            state, end = self.state, len(self.state.vectors)
            added = given or list[Id](range(state.next_id, state.next_id + len(texts)))
            state = state.removing([row for id in added for row in self._rows.get(id, ())])
            state = state.adding(vectors, list(map(Stored, added, texts, stored)))
            self._change(state, {id: range(row, row + 1) for row, id in enumerate(added, end)})
        return added

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """Removes entries. If any id is unknown, nothing is removed."""
        removed = dict.fromkeys(arguments.checked_ids(ids), range(0))
        with _WRITING:
            rows = [row for id in removed for row in self._rows_of(id, " Nothing was removed.")]
            self._change(self.state.removing(rows), removed)

    @overload
    def get(self, ids: Id) -> Entry: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[Id]) -> list[Entry]: ...
    def get(self, ids: Id | Iterable[Id]) -> Entry | list[Entry]:
        """The entry of an id, or a list of them for a list of ids, each with its main question."""
        wanted = arguments.checked_ids(ids)
        with _WRITING:
            stored = [self.state.entries[self._rows_of(id)[0]] for id in wanted]
        found = list(map(_entry, stored))
        return found[0] if isinstance(ids, str | int | np.integer) else found

    @overload
    def search(  # type: ignore[overload-overlap]
        self,
        query: str,
        top_k: int = 5,
        min_score: float | None = None,
        group_by: str | None = None,
        where: Where = None,
        strict: bool = False,
    ) -> list[Hit]: ...
    @overload
    def search(
        self,
        query: Iterable[str],
        top_k: int = 5,
        min_score: float | None = None,
        group_by: str | None = None,
        where: Where = None,
        strict: bool = False,
    ) -> list[list[Hit]]: ...
    def search(
        self,
        query: Iterable[str],
        top_k: int = 5,
        min_score: float | None = None,
        group_by: str | None = None,
        where: Where = None,
        strict: bool = False,
    ) -> list[Hit] | list[list[Hit]]:
        """The best hits, best first; for a list of queries, a list of such lists.

        Of entries with the same value of the metadata's key `group_by`, which is `answer_key` by
        default, only one is a hit. `where` gives keys the value, or a list of the values, that an
        entry must have or, in a list such as its tags, hold. `strict` drops hits that conflict
        with the query. A text with no tokens matches nothing.
        """
        top_k = whole_number(top_k, "top_k", 1, None)
        least = -1.0 if min_score is None else arguments.checked_score(min_score, "min_score")
        texts = arguments.checked_texts(query, "query")
        vectors = self.model.encode(texts)
        found = self.search_encoded(texts, vectors, top_k, least, group_by, where, strict)
        return found[0] if isinstance(query, str) else found

    def search_encoded(
        self,
        texts: Sequence[str],
        vectors: Floats,
        top_k: int,
        min_score: float,
        group_by: str | None = None,
        where: Where = None,
        strict: bool = False,
    ) -> list[list[Hit]]:
        """`search`, for callers that have checked and encoded the queries themselves."""
        state = self.state
        excluded = state.deleted
        if where is not None:
            excluded = np.append(excluded, rows_outside(state, where))
        search = Search(self.model, state, ranker_of(state, group_by), excluded, min_score, strict)
        return search.hits(texts, vectors, top_k)

    def prepare(self) -> None:
        """Works out now what the first search after a change would have to."""
        self.search([], min_score=self.min_score)

    def save(self, path: StrPath, inputs: Sequence[Path] = ()) -> None:
        """Writes a folder, whole or not at all. It replaces only an earlier index.

        It is refused if another has saved to the folder since this index was loaded or saved there.
        Whoever may not read one of the files `inputs` may not read the folder.
        """
        known = self._known.setdefault(os.path.realpath(path := as_path(path)), set())
        folder.write(path, self.model, self._with_floor(), known, inputs)

    @classmethod
    def load(cls, path: StrPath, model: Model) -> Self:
        """Reads what `save` wrote into memory, with the model that made it."""
        arguments.check_model(model)
        state, checksum = folder.read(path := as_path(path), model)
        index = cls(model, state=state)
        index._known[os.path.realpath(path)] = {checksum}
        return index

    def __iter__(self) -> Iterator[Entry]:
        """Each text, in the order of adding, as they are now. An entry's phrasings share its id."""
        state = self.state
        return (_entry(state.entries[row]) for row in state.live_rows())

    def __len__(self) -> int:
        return self.state.size

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} texts, for {self.model!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        state = self.state.compacted()
        stored = state.vectors, state.entries, state.next_id, state.defaults
        return self.model, stored, deepcopy(self._known)

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        self.model, stored, self._known = pickled
        self._start(State.of(*stored))

    def _start(self, state: State) -> None:
        rows: dict[Id, range] = {}  # each id's. A removed id has none, until the next compacting
        for row, (id, _, _) in enumerate(state.entries):
            rows[id] = range(rows[id].start if id in rows else row, row + 1)
        self.state, self._rows = state, rows

    def _rows_of(self, id: Id, outcome: str = "") -> range:
        if not (rows := self._rows.get(id)):
            raise InputError(f"The index has no id {id!r}.{outcome}")
        return rows

    def _change(self, state: State, rows: dict[Id, range]) -> None:
        state = state.without_measured_floor()
        try:
            self._rows.update(rows)
        finally:  # Ctrl-C must not leave the rows at odds with the state
            self.state = state
        if 4 * state.size < 3 * len(state.vectors):  # so compacting costs each removal a constant
            self._start(state.compacted())

    def _with_floor(self) -> State:
        """Returns the state, having measured its floor if that follows the entries."""
        state = self.state
        if state.defaults.min_score is not None or state.defaults.min_score_fixed:
            return state
        measured = state.setting(min_score=choose_floor(self.model, state))
        with _WRITING:
            if self.state is state:
                self.state = measured
        return measured


def _entry(stored: Stored) -> Entry:
    return Entry(stored.id, stored.text, from_json(stored.metadata)[0])
