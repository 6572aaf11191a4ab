"""Checks on what callers give to an index or to de-duplication."""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from sba_infer.errors import InputError, InputTypeError, kind_of
from sba_infer.model import Model
from sba_infer.search.entries import Id
from sba_infer.texts import blocks, check_text

_ID_BITS = 128  # a UUID's
_DEEPEST = 64

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputTypeError(f"`model` must be what sba_infer.load returns, not {kind_of(model)}.")
    if model.pipeline.labels:
        raise InputError(
            "This model is a classifier and cannot compare texts. Use one trained for similarity."
        )


def checked_texts(texts: str | Iterable[str], name: str = "texts") -> list[str]:
    if isinstance(texts, str):
        return [str.__str__(check_text(texts))]
    return list(map(str.__str__, chain.from_iterable(blocks(texts, name))))  # not NumPy's str


def many_texts(texts: Iterable[str], name: str = "texts") -> list[str]:
    if isinstance(texts, str):
        raise InputTypeError(f"`{name}` must be a list of texts, not one str.")
    return checked_texts(texts, name)


def checked_score(score: object, name: str) -> float:
    if type(score) is not float and (isinstance(score, bool) or not isinstance(score, Real)):
        raise InputTypeError(f"`{name}` must be a number, not {kind_of(score)}.")
    number: Any = score
    if not -1 <= number <= 1:
        raise InputError(f"`{name}` must be from -1 to 1, as scores are, not {score}.")
    return float(number)


def checked_ids(ids: Id | Iterable[Id]) -> list[Id]:
    given = [ids] if isinstance(ids, str | int | np.integer) else _listed(ids, "ids")
    return [_id(id, position) for position, id in enumerate(given)]


def new_ids(ids: Id | Iterable[Id], count: int) -> list[Id]:
    checked = _one_each(checked_ids(_ordered(ids, "ids")), count, "ids")
    positions: dict[Id, int] = {}
    for position, id in enumerate(checked):
        if (first := positions.setdefault(id, position)) != position:
            raise InputError(f"`ids` has {id!r} twice, at positions {first} and {position}.")
    return checked


def metadata_as_json(metadata: Any, count: int) -> list[str]:
    """Kept as JSON, it is known to be storable, and no caller holds a part of it."""
    if metadata is None:
        return ["null"] * count
    lone = count == 1 and isinstance(metadata, Mapping)
    given = [metadata] if lone else _listed(_ordered(metadata, "metadata"), "metadata")
    stored = []
    for position, value in enumerate(_one_each(given, count, "metadata")):
        try:
            stored.append(to_json(_plain(value, _DEEPEST)))
        except (TypeError, ValueError) as problem:
            error = InputTypeError if isinstance(problem, TypeError) else InputError
            raise error(
                f"The metadata at position {position} cannot be stored as JSON: {problem}."
            ) from None
    return stored


def _id(id: object, position: int) -> Id:
    if isinstance(id, str):
        return str.__str__(id)
    if isinstance(id, bool) or not isinstance(id, int | np.integer):
        raise InputTypeError(
            f"The id at position {position} must be an int or a str, not {kind_of(id)}."
        )
    if int(id).bit_length() > _ID_BITS:
        raise InputError(f"The id at position {position} has over {_ID_BITS} bits. Use a str.")
    return int(id)


def _plain(value: object, depth: int) -> object:
    """Refuses what json would change in silence, or could not read back."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it holds {value}; use None for a missing value")
    if value is None or isinstance(value, str | int | float):
        return value
    if not depth:
        raise ValueError(f"it is nested more than {_DEEPEST} deep")
    if isinstance(value, list | tuple):
        return [_plain(inner, depth - 1) for inner in value]
    if not isinstance(value, Mapping):
        raise TypeError(f"it holds a value of type {kind_of(value)}")
    for key in value:
        if not isinstance(key, str):
            raise TypeError(f"its key {key!r} is not a str")
    return {key: _plain(inner, depth - 1) for key, inner in value.items()}


def _ordered(values: Any, name: str) -> Any:
    if isinstance(values, set | frozenset):
        raise InputTypeError(f"`{name}` is a set, which has no order to pair with the texts.")
    return values


def _listed(values: Any, name: str) -> list[Any]:
    values = values.to_pylist() if hasattr(values, "to_pylist") else values  # Arrow's
    # Each of these can be iterated, but would not give what its owner has in mind.
    misleading = isinstance(values, str | bytes | bytearray | Mapping)
    if misleading or getattr(values, "ndim", 1) != 1 or not isinstance(values, Iterable):
        raise InputTypeError(f"`{name}` must be a list, an item an entry, not {kind_of(values)}.")
    return list(values)


def _one_each(values: list[Any], count: int, name: str) -> list[Any]:
    if len(values) != count:
        raise InputError(f"`texts` has length {count}, but `{name}` has length {len(values)}.")
    return values
