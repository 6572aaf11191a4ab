"""Texts with their vectors, to search by meaning."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self, overload

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.errors import InputError
from sba_infer.model import Model, whole_number
from sba_infer.search import arguments, folder
from sba_infer.search.entries import BEFORE_FLOORS, Defaults, Id, State, Stored
from sba_infer.search.floor import choose_floor
from sba_infer.search.metadata import groups_of, keys_of, rows_outside
from sba_infer.search.nearest import nearest
from sba_infer.storage import StrPath, as_path
from sba_infer.texts import check_text

Where = Mapping[str, Any] | None
Match = tuple[Stored, float]

_SLACK = 1e-3  # well above what a vector from another precision takes off a score

# Writers hold this briefly, and never while they encode. A fork waits for it, so that no child
# inherits half a change.
_WRITING = threading.Lock()
os.register_at_fork(
    before=_WRITING.acquire, after_in_parent=_WRITING.release, after_in_child=_WRITING.release
)

_from_json = json.JSONDecoder().raw_decode


class Entry(NamedTuple):
    id: Id
    text: str
    metadata: Any


class Hit(NamedTuple):
    id: Id
    text: str
    score: float
    metadata: Any


class Index:
    """Exact search among texts. Threads may share it: a search sees each change whole or not."""

    def __init__(self, model: Model) -> None:
        arguments.check_model(model)
        self._model = model
        self._defaults = Defaults()
        self._start(State.of(model.encode([]), [], 0), self._defaults)

    @property
    def min_score(self) -> float:
        """Below it, a query has no match. It follows the entries, until a number is assigned."""
        return self._floor(*self._snapshot())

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
        vectors = self._model.encode(texts)
        with _WRITING:
            state, end = self._state, len(self._state.vectors)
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
            self._change(self._state.removing(rows), {}, removed)

    @overload
    def get(self, ids: Id) -> Entry: ...  # type: ignore[overload-overlap]
    @overload
    def get(self, ids: Iterable[Id]) -> list[Entry]: ...
    def get(self, ids: Id | Iterable[Id]) -> Entry | list[Entry]:
        """The entry of an id, or a list of them for a list of ids, each with its main question."""
        wanted = arguments.checked_ids(ids)
        with _WRITING:
            stored = [self._state.entries[self._rows_of(id)[0]] for id in wanted]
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
    ) -> list[Hit]: ...
    @overload
    def search(
        self,
        query: Iterable[str],
        top_k: int = 5,
        min_score: float | None = None,
        group_by: str | None = None,
        where: Where = None,
    ) -> list[list[Hit]]: ...
    def search(
        self,
        query: Iterable[str],
        top_k: int = 5,
        min_score: float | None = None,
        group_by: str | None = None,
        where: Where = None,
    ) -> list[Hit] | list[list[Hit]]:
        """The best hits, best first; for a list of queries, a list of such lists.

        Of entries with the same value of the metadata's key `group_by`, only the best is a hit.
        `where` gives keys the value, or a list of the values, that an entry must have or,
        in a list such as its tags, hold.
        Of entries that tie, the earlier comes first. A text with no tokens matches nothing.
        """
        top_k = whole_number(top_k, "top_k", 1, None)
        least = -1.0 if min_score is None else arguments.checked_score(min_score, "min_score")
        if isinstance(query, str):
            texts = [check_text(query, "The query")]
            queries = self._model.pipeline.encode((query,)).vectors
        else:
            texts = arguments.checked_texts(query, "query")
            queries = self._model.encode(texts)
        found = _hits(self._matches(texts, queries, top_k, least, group_by, where))
        return found[0] if isinstance(query, str) else found

    def save(self, path: StrPath) -> None:
        """Writes a folder, whole or not at all. It replaces only an earlier index."""
        state, rows, defaults = self._current()
        if not defaults.min_score_fixed:
            defaults = defaults._replace(min_score=self._floor(state, defaults))
        folder.write(as_path(path), self._model, state, rows, defaults)

    @classmethod
    def load(cls, path: StrPath, model: Model) -> Self:
        """Opens what `save` wrote, with the model that made it."""
        index = cls(model)
        index._start(*folder.read(as_path(path), model))
        return index

    def __iter__(self) -> Iterator[Entry]:
        """Each text, in the order of adding, as they are now. An entry's phrasings share its id."""
        state, rows, _ = self._current()
        return (_entry(state.entries[row]) for row in rows)

    def __len__(self) -> int:
        return self._state.size

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} texts, for {self._model!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        state, rows, defaults = self._current()
        state = state.compacted(rows)
        return self._model, state.vectors, [*map(tuple, state.entries)], state.next_id, (*defaults,)

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        self._model, vectors, entries, next_id, *more = pickled
        defaults = Defaults(*more[0]) if more else BEFORE_FLOORS
        self._start(State.of(vectors, list(map(Stored._make, entries)), next_id), defaults)

    def _start(self, state: State, defaults: Defaults) -> None:
        rows: dict[Id, range] = {}
        for row, (id, _, _) in enumerate(state.entries):
            rows[id] = range(rows[id].start if id in rows else row, row + 1)
        self._state, self._rows, self._defaults = state, rows, defaults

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
        self._state = state
        if not self._defaults.min_score_fixed:
            self._defaults = self._defaults._replace(min_score=None)

    def _snapshot(self) -> tuple[State, Defaults]:
        with _WRITING:
            return self._state, self._defaults

    def _current(self) -> tuple[State, list[int], Defaults]:
        """With the rows of the state that are not removed."""
        with _WRITING:
            return self._state, sorted(chain(*self._rows.values())), self._defaults

    def _floor(self, state: State, defaults: Defaults) -> float:
        if defaults.min_score is not None:
            return defaults.min_score
        if defaults.min_score_fixed:
            return self._model.threshold
        floor = choose_floor(self._model, state)
        with _WRITING:
            if self._state is state and self._defaults is defaults:
                self._defaults = defaults._replace(min_score=floor)
        return floor

    def _matches(
        self,
        texts: Sequence[str],
        queries: Floats,
        top_k: int,
        min_score: float,
        group_by: str | None,
        where: Where,
    ) -> list[list[Match]]:
        state, threads = self._state, self._model.pipeline.threads
        hidden, groups, entries = state.hidden, groups_of(state, group_by), state.entries
        if where is not None:
            hidden = np.append(hidden, rows_outside(state, where))
        found = nearest(queries, state.vectors, top_k, min_score - _SLACK, threads, hidden, groups)
        results = []
        for asked, pairs in zip(texts, found, strict=True):
            matches: list[Match] = []
            for row, score in pairs:
                if score < 1 and entries[row].text == asked:  # its vector is of another precision
                    matches.append((entries[row], 1.0))
                    matches.sort(key=lambda match: -match[1])
                elif score >= min_score:
                    matches.append((entries[row], score))
            results.append(matches)
        return results


# These serve the commands and the service. As members of Index they would be promises to users.


def index_of(model: Model, state: State, defaults: Defaults) -> Index:
    index = Index(model)
    index._start(state, defaults)
    return index


def metadata_keys(index: Index) -> list[str]:
    return keys_of(index._state)


def answer_key(index: Index) -> str | None:
    """The key of the metadata that `sba index` took for the answers."""
    key = index._defaults.group_by
    return key if key and key in metadata_keys(index) else None


def matches_of(
    index: Index,
    texts: Sequence[str],
    queries: Floats,
    top_k: int,
    min_score: float,
    group_by: str | None = None,
    where: Where = None,
) -> list[list[Match]]:
    """For texts that are already checked and encoded. By default an FAQ's answer comes once."""
    group_by = answer_key(index) if group_by is None else group_by
    return index._matches(texts, queries, top_k, min_score, group_by, where)


def hits_of(index: Index, *search: Any) -> list[list[Hit]]:
    """`matches_of`, as `Index.search` gives them."""
    return _hits(matches_of(index, *search))


def _hits(found: list[list[Match]]) -> list[list[Hit]]:
    return [
        [Hit(id, text, score, _from_json(metadata)[0]) for (id, text, metadata), score in matches]
        for matches in found
    ]


def _entry(stored: Stored) -> Entry:
    return Entry(stored.id, stored.text, _from_json(stored.metadata)[0])
