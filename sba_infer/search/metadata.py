"""Grouping and filtering by metadata, whose values are numbered once so that searches are quick."""

import json
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sba_infer.arrays import Ints
from sba_infer.errors import InputError, InputTypeError, kind_of, quoted
from sba_infer.search.entries import State
from sba_infer.search.nearest import NO_GROUPS, Ranker, Rows

_ABSENT = -1


class _Column(NamedTuple):
    """One key's values, for the first rows of a state."""

    numbers: dict[Hashable, int]  # by value
    lists: dict[Hashable, list[int]]  # by value, the numbers of the lists that hold it
    codes: Ints  # each row's value's number
    groups: Ints  # the same, but an entry with no value is a group of its own


def keys_of(state: State) -> list[str]:
    """Every key that the metadata has, in the order of their first use."""
    done, keys = state.cache.get("keys", (0, {}))
    if done < len(state.vectors):
        values = (json.loads(entry.metadata) for entry in state.entries[done : len(state.vectors)])
        keys = keys | {key: None for value in values if isinstance(value, dict) for key in value}
        state.cache["keys"] = len(state.vectors), keys
    return list(keys)


def ranker_of(state: State, key: str | None) -> Ranker | None:
    """What ranks the answers: the values of `key`, or else the entries if they have phrasings."""
    if key is not None:
        check_key(state, key, "group_by")
    if not state.size or (key is None and not state.has_phrasings):
        return None
    ranker: Ranker | None
    version, ranker = state.cache.get(("ranker", key), (None, None))
    if version != (len(state.vectors), state.size):
        texts = (entry.text for entry in state.entries[: len(state.vectors)])
        ranker = Ranker(texts, state.vectors, state.deleted, _column(state, key).groups)
        state.cache["ranker", key] = (len(state.vectors), state.size), ranker
    return ranker


def rows_outside(state: State, where: Mapping[str, Any]) -> Rows:
    """The rows that lack, for some key, the value or any in the list of values that `where` has."""
    if not isinstance(where, Mapping):
        raise InputTypeError(f"`where` must be a dict of metadata values, not {kind_of(where)}.")
    inside = np.ones(len(state.vectors), np.bool_)
    for key, wanted in where.items():
        check_key(state, key, "where")
        numbers, lists, codes, _ = _column(state, key)
        is_one = isinstance(wanted, str | bytes | Mapping) or not isinstance(wanted, Iterable)
        values = [
            v.item() if isinstance(v, np.generic) else v for v in ([wanted] if is_one else wanted)
        ]
        if not all(value is None or isinstance(value, str | int | float) for value in values):
            raise InputTypeError(f"`where` takes a value or a list of values for {quoted(key)}.")
        known = [numbers[value] for value in map(_hashable, values) if value in numbers]
        known += (number for value in values for number in lists.get(_hashable(value), ()))
        inside &= np.isin(codes[: len(inside)], known)
    return np.flatnonzero(~inside)


def check_key(state: State, key: object, name: str) -> None:
    if not isinstance(key, str):
        raise InputTypeError(f"`{name}` must name a key of the metadata, not {kind_of(key)}.")
    if state.size and key not in (keys := keys_of(state)):
        known = f"It has {', '.join(map(quoted, keys[:20]))}" if keys else "It has no keys"
        raise InputError(f"`{name}` names {quoted(key)}, which the metadata lacks. {known}.")


def _column(state: State, key: str | None) -> _Column:
    """A key's column. Threads may race to make it: each makes a whole one, and any will do."""
    column: _Column = state.cache.get(("column", key), _Column({}, {}, NO_GROUPS, NO_GROUPS))
    if (done := len(column.codes)) >= len(state.vectors):
        return column
    numbers, codes, groups = dict(column.numbers), list[int](), list[int]()
    lists = {value: [*held_by] for value, held_by in column.lists.items()}
    for row in range(done, len(state.vectors)):
        id, _, stored = state.entries[row]
        metadata = None if key is None else json.loads(stored)
        present = isinstance(metadata, dict) and key in metadata
        value = metadata[key] if metadata and present else None
        codes.append(numbers.setdefault(_hashable(value), len(numbers)) if present else _ABSENT)
        for member in value if isinstance(value, list) else ():
            lists.setdefault(_hashable(member), []).append(codes[-1])
        if value not in (None, ""):
            groups.append(codes[-1])
        else:
            is_phrasing = row > done and state.entries[row - 1].id == id and groups[-1] < 0
            groups.append(groups[-1] if is_phrasing else -1 - row)
    new = (np.array(values, np.int32) for values in (codes, groups))
    column = _Column(numbers, lists, *map(np.append, column[2:], new))
    if state.size:  # an empty index takes any key
        state.cache["column", key] = column
    return column


def _hashable(value: object) -> Hashable:
    """A value as a dict's key, equal as in JSON: true is not 1, but 1.0 is."""
    if isinstance(value, bool | list | dict):
        return (json.dumps(value, sort_keys=True),)
    return value
