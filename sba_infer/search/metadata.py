"""Grouping and filtering by metadata, through tables that are made when they are first needed."""

import json
from array import array
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from sba_infer.errors import InputError, InputTypeError, kind_of, quoted
from sba_infer.search.entries import State, Stored
from sba_infer.search.nearest import Ranker, Rows


def keys_of(state: State) -> list[str]:
    """Every key that the metadata has, in the order of their first use."""
    done, keys = state.cache.get("keys", (0, {}))
    if done < len(state.vectors):
        values = _parsed(state.entries[done : len(state.vectors)]).values()
        keys = keys | {key: None for value in values for key in value}
        state.cache["keys"] = len(state.vectors), keys
    return list(keys)


def answer_key_of(state: State) -> str | None:
    key = state.defaults.group_by
    return key if key and key in keys_of(state) else None


def check_key(state: State, key: object, name: str) -> None:
    if not isinstance(key, str):
        raise InputTypeError(f"`{name}` must name a key of the metadata, not {kind_of(key)}.")
    if state.size and key not in (keys := keys_of(state)):
        known = f"It has {', '.join(map(quoted, keys[:20]))}" if keys else "It has no keys"
        raise InputError(f"`{name}` names {quoted(key)}, which the metadata lacks. {known}.")


def ranker_of(state: State, key: str | None = None) -> Ranker | None:
    """What ranks the answers. An entry with no value of `key` is an answer of its own."""
    if key is None:
        key = answer_key_of(state)
    else:
        check_key(state, key, "group_by")
    if not state.size or (key is None and not state.has_phrasings):
        return None
    ranker: Ranker | None
    version, ranker = state.cache.get(("ranker", key), (None, None))
    if version != (len(state.vectors), state.size):
        entries, numbers, groups = state.entries[: len(state.vectors)], dict[Hashable, int](), []
        parsed: dict[str, Any] = _parsed(entries)
        for id, _, stored in entries:
            value = parsed[stored].get(key)
            answer = ("id", id) if value in (None, "") else _hashable(value)
            groups.append(numbers.setdefault(answer, len(numbers)))
        ranker = Ranker((e.text for e in entries), state.vectors, state.deleted, np.array(groups))
        state.cache["ranker", key] = (len(state.vectors), state.size), ranker
    return ranker


def rows_outside(state: State, where: Mapping[str, Any]) -> Rows:
    """The rows that lack, for some key, the value or any in the list of values that `where` has."""
    if not isinstance(where, Mapping):
        raise InputTypeError(f"`where` must be a dict of metadata values, not {kind_of(where)}.")
    outside = np.zeros(len(state.vectors), np.bool_)
    for key, wanted in where.items():
        check_key(state, key, "where")
        is_one = isinstance(wanted, str | bytes | Mapping) or not isinstance(wanted, Iterable)
        by_value, lacks = _rows_by_value(state, key), np.ones_like(outside)
        for given in [wanted] if is_one else wanted:
            value = given.item() if isinstance(given, np.generic) else given
            if not isinstance(value, str | int | float | None):
                raise InputTypeError(f"`where` takes a value or a list for {quoted(key)}.")
            rows = np.asarray(by_value.get(_hashable(value), array("q"))[:])  # a copy, as it grows
            lacks[rows[rows < len(lacks)]] = False
        outside |= lacks
    return np.flatnonzero(outside)


def _rows_by_value(state: State, key: str) -> dict[Hashable, "array[int]"]:
    """The rows that have each value of a key. Threads may race here, and list a row twice."""
    known: tuple[int, dict[Hashable, array[int]]] = state.cache.get(("rows", key), (0, {}))
    done, by_value = known
    for row in range(done, len(state.vectors)):
        values = json.loads(state.entries[row].metadata)
        value = values.get(key, []) if isinstance(values, dict) else []
        for member in value if isinstance(value, list) else [value]:
            by_value.setdefault(_hashable(member), array("q")).append(row)
        state.cache["rows", key] = row + 1, by_value
    return by_value


def _parsed(entries: list[Stored]) -> dict[str, dict[str, Any]]:
    """The keys and values of each distinct metadata. One call parses them all, which is quicker."""
    distinct = dict.fromkeys(entry.metadata for entry in entries)
    values = json.loads(f"[{','.join(distinct)}]")
    return {m: v if isinstance(v, dict) else {} for m, v in zip(distinct, values, strict=True)}


def _hashable(value: object) -> Hashable:
    """A value as a dict's key, equal as in JSON: true is not 1, but 1.0 is."""
    if isinstance(value, bool | list | dict):
        return (json.dumps(value, sort_keys=True),)
    return value
