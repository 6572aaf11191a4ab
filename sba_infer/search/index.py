"""Texts with their vectors, to search by meaning."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import chain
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
from sba_infer.search.metadata import check_key, keys_of, ranker_of, rows_outside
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

    _defaults: Defaults

    def __init__(self, model: Model) -> None:
        arguments.check_model(model)
        self.model = model
        # For each folder that it came from or went to, the checksums that the folder had then.
        self._known: dict[str, set[str]] = {}
        self._start(State.of(model.encode([]), [], 0), Defaults())

    @classmethod
    def of(cls, model: Model, state: State, defaults: Defaults | None = None) -> Self:
        """An index of entries that are already checked and encoded."""
        index = cls(model)
        index._start(state, defaults or Defaults())
        return index

    @property
    def metadata_keys(self) -> list[str]:
        """Every key that the metadata has, in the order of their first use."""
        return keys_of(self.state)

    @property
    def answer_key(self) -> str | None:
        """The key of the metadata that holds the answers, if any. It may be assigned."""
        key = self._defaults.group_by
        return key if key and key in self.metadata_keys else None

    @answer_key.setter
    def answer_key(self, key: str | None) -> None:
        if key is not None:
            check_key(self.state, key, "answer_key")
        with _WRITING:
            self._defaults = self._defaults._replace(group_by=key)
            self._forget_floor()

    @property
    def min_score(self) -> float:
        """Below it, a query has no match. It follows the entries, until a number is assigned."""
        with _WRITING:
            state, defaults = self.state, self._defaults
        return self._floor(state, defaults)

    @min_score.setter
    def min_score(self, value: float | None) -> None:
        score = None if value is None else arguments.checked_score(value, "min_score")
        with _WRITING:
            self._defaults = self._defaults._replace(
                min_score=score, min_score_fixed=score is not None
            )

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
            self._change(state, {id: range(row, row + 1) for row, id in enumerate(added, end)}, ())
        return added

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """Removes entries. If any id is unknown, nothing is removed."""
        removed = dict.fromkeys(arguments.checked_ids(ids))
        with _WRITING:
            rows = [row for id in removed for row in self._rows_of(id, " Nothing was removed.")]
            self._change(self.state.removing(rows), {}, removed)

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
        ranker = ranker_of(state, self.answer_key if group_by is None else group_by)
        search = Search(self.model, state, ranker, excluded, min_score, strict)
        return search.hits(texts, vectors, top_k)

    def prepare(self) -> None:
        """Works out now what the first search after a change would have to."""
        self.search([], min_score=self.min_score)

    def save(self, path: StrPath, inputs: Sequence[Path] = ()) -> None:
        """Writes a folder, whole or not at all. It replaces only an earlier index.

        It is refused if another has saved to the folder since this index was loaded or saved there.
        Whoever may not read one of the files `inputs` may not read the folder.
        """
        state, rows, defaults = self._current()
        if not defaults.min_score_fixed:
            defaults = defaults._replace(min_score=self._floor(state, defaults))
        known = self._known.setdefault(os.path.realpath(path := as_path(path)), set())
        folder.write(path, self.model, state, rows, defaults, known, inputs)

    @classmethod
    def load(cls, path: StrPath, model: Model) -> Self:
        """Reads what `save` wrote into memory, with the model that made it."""
        index = cls(model)
        state, defaults, checksum = folder.read(path := as_path(path), model)
        index._start(state, defaults)
        index._known[os.path.realpath(path)] = {checksum}
        return index

    def __iter__(self) -> Iterator[Entry]:
        """Each text, in the order of adding, as they are now. An entry's phrasings share its id."""
        state, rows, _ = self._current()
        return (_entry(state.entries[row]) for row in rows)

    def __len__(self) -> int:
        return self.state.size

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} texts, for {self.model!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        state, rows, defaults = self._current()
        state = state.compacted(rows)
        stored = state.vectors, state.entries, state.next_id
        return self.model, stored, defaults, deepcopy(self._known)

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        self.model, stored, defaults, self._known = pickled
        self._start(State.of(*stored), defaults)

    def _start(self, state: State, defaults: Defaults) -> None:
        rows: dict[Id, range] = {}
        for row, (id, _, _) in enumerate(state.entries):
            rows[id] = range(rows[id].start if id in rows else row, row + 1)
        self.state, self._rows, self._defaults = state, rows, defaults

    def _rows_of(self, id: Id, outcome: str = "") -> range:
        if id not in self._rows:
            raise InputError(f"The index has no id {id!r}.{outcome}")
        return self._rows[id]

    def _change(self, state: State, added: dict[Id, range], removed: Iterable[Id]) -> None:
        try:
            self._apply(state, added, removed)
        except BaseException:  # Ctrl-C must not leave the rows at odds with the state
            self._apply(state, added, removed)
            raise
        if state.is_sparse:
            self._start(state.compacted(sorted(chain(*self._rows.values()))), self._defaults)

    def _apply(self, state: State, added: dict[Id, range], removed: Iterable[Id]) -> None:
        for id in removed:
            self._rows.pop(id, None)
        self._rows.update(added)
        self.state = state
        self._forget_floor()

    def _forget_floor(self) -> None:
        if not self._defaults.min_score_fixed:
            self._defaults = self._defaults._replace(min_score=None)

    def _current(self) -> tuple[State, list[int], Defaults]:
        """The state, its rows that are not deleted, and the defaults, all of one moment."""
        with _WRITING:
            return self.state, sorted(chain(*self._rows.values())), self._defaults

    def _floor(self, state: State, defaults: Defaults) -> float:
        if defaults.min_score is not None:
            return defaults.min_score
        if defaults.min_score_fixed:
            return self.model.threshold
        floor = choose_floor(self.model, state, ranker_of(state, self.answer_key))
        with _WRITING:
            if self.state is state and self._defaults is defaults:
                self._defaults = defaults._replace(min_score=floor)
        return floor


def _entry(stored: Stored) -> Entry:
    return Entry(stored.id, stored.text, from_json(stored.metadata)[0])
