"""Texts with their vectors, to search by meaning."""

import json
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, overload

from sba_infer.arrays import Floats
from sba_infer.errors import InputError
from sba_infer.model import Model, pipeline_of
from sba_infer.search import arguments, folder
from sba_infer.search.entries import Id, State
from sba_infer.search.nearest import SLACK, nearest
from sba_infer.storage import StrPath, as_path
from sba_infer.texts import check_text

# Writers hold this briefly, and never while they encode. A fork waits for it, so that no child
# inherits half a change.
_WRITING = threading.Lock()
os.register_at_fork(
    before=_WRITING.acquire, after_in_parent=_WRITING.release, after_in_child=_WRITING.release
)

_from_json = json.JSONDecoder().raw_decode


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
        self._start(State.of(model.encode([]), [], 0))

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
            state = state.removing([self._rows[id] for id in added if id in self._rows])
            state = state.adding(vectors, list(zip(added, texts, stored, strict=True)))
            self._change(state, dict(zip(added, range(end, end + len(added)), strict=True)), ())
        return added

    def remove(self, ids: Id | Iterable[Id]) -> None:
        """Removes entries. If any id is unknown, nothing is removed."""
        removed = dict.fromkeys(arguments.checked_ids(ids))
        with _WRITING:
            for id in removed:
                if id not in self._rows:
                    raise InputError(f"The index has no id {id!r}. Nothing was removed.")
            self._change(self._state.removing([self._rows[id] for id in removed]), {}, removed)

    @overload
    def search(  # type: ignore[overload-overlap]
        self, query: str, top_k: int = 5, min_score: float | None = None
    ) -> list[Hit]: ...
    @overload
    def search(
        self, query: Iterable[str], top_k: int = 5, min_score: float | None = None
    ) -> list[list[Hit]]: ...
    def search(
        self, query: Iterable[str], top_k: int = 5, min_score: float | None = None
    ) -> list[Hit] | list[list[Hit]]:
        """The best hits, best first; for a list of queries, a list of such lists.

        Of entries that tie, the earlier comes first. A text with no tokens matches nothing.
        """
        top_k = arguments.checked_top_k(top_k)
        least = -1.0 if min_score is None else arguments.checked_score(min_score, "min_score")
        if isinstance(query, str):
            texts = [check_text(query, "The query")]
            queries = pipeline_of(self._model).encode((query,)).vectors
            return hits_of(self, texts, queries, top_k, least)[0]
        texts = arguments.checked_texts(query, "query")
        return hits_of(self, texts, self._model.encode(texts), top_k, least)

    def save(self, path: StrPath) -> None:
        """Writes a folder, whole or not at all. It replaces only an earlier index."""
        folder.write(as_path(path), self._model, *self._current())

    @classmethod
    def load(cls, path: StrPath, model: Model) -> Self:
        """Opens what `save` wrote, with the model that made it."""
        index = cls(model)
        index._start(folder.read(as_path(path), model))
        return index

    def __len__(self) -> int:
        return self._state.size

    def __repr__(self) -> str:
        return f"<Index of {len(self):,} texts, for {self._model!r}>"

    def __getstate__(self) -> tuple[Any, ...]:
        state, rows = self._current()
        state = state.compacted(rows)
        return self._model, state.vectors, state.entries, state.next_id

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        self._model, *parts = pickled
        self._start(State.of(*parts))

    def _start(self, state: State) -> None:
        rows = {id: row for row, (id, _, _) in enumerate(state.entries)}
        self._state, self._rows = state, rows

    def _change(self, state: State, added: dict[Id, int], removed: Iterable[Id]) -> None:
        try:
            self._apply(state, added, removed)
        except BaseException:  # Ctrl-C must not leave the rows at odds with the state
            self._apply(state, added, removed)
            raise
        if state.is_sparse:
            self._start(state.compacted(sorted(self._rows.values())))

    def _apply(self, state: State, added: dict[Id, int], removed: Iterable[Id]) -> None:
        for id in removed:
            self._rows.pop(id, None)
        self._rows.update(added)
        self._state = state

    def _current(self) -> tuple[State, list[int]]:
        """The state, and the rows in it that are not removed."""
        with _WRITING:
            return self._state, sorted(self._rows.values())


def reserve_ids(index: Index, next_id: int) -> None:
    """Keeps a new index from giving out the ids below `next_id`, which an earlier one had."""
    index._state = index._state._replace(next_id=max(next_id, index._state.next_id))


def hits_of(
    index: Index, texts: Sequence[str], queries: Floats, top_k: int, min_score: float
) -> list[list[Hit]]:
    """`Index.search`, for texts that are already checked and encoded."""
    vectors, entries, hidden, _, _ = index._state
    found = nearest(
        queries, vectors, top_k, min_score - SLACK, pipeline_of(index._model).threads, hidden
    )
    results = []
    for asked, pairs in zip(texts, found, strict=True):
        hits: list[Hit] = []
        for row, score in pairs:
            id, text, metadata = entries[row]
            if score < 1 and text == asked:  # its vector is from another precision
                hits.append(Hit(id, text, 1.0, _from_json(metadata)[0]))
                hits.sort(key=lambda hit: -hit.score)
            elif score >= min_score:
                hits.append(Hit(id, text, score, _from_json(metadata)[0]))
        results.append(hits)
    return results
