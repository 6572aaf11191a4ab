"""Labelled pairs, from files or from rows, and their split for validation."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sba_infer.bundle import StrPath
from sba_infer.errors import InputError, InputTypeError
from sba_infer.tables import Pair, ReadOptions, parse_label, read_pairs
from sba_infer.texts import check_text

Data = StrPath | Iterable[StrPath] | Iterable[Sequence[Any]]

VALIDATION_SHARE = 0.1
MOST_VALIDATION_PAIRS = 10_000  # more would only be missed in training


def gather(data: Data, name: str, reading: ReadOptions, least: int) -> list[Pair]:
    """All pairs, of which at least `least` must match and as many must not."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    elif hasattr(data, "itertuples"):  # iterating over a DataFrame would give its columns' names
        data = data.itertuples(index=False)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise InputTypeError(f"`{name}` must be paths or rows, not {type(data).__name__}.")

    pairs: list[Pair] = []
    files = []
    for position, item in enumerate(data):
        if isinstance(item, str | os.PathLike):
            files.append(os.fspath(item))
            pairs += read_pairs(item, reading, labels="binary")
        else:
            pairs.append(_pair(item, f"row {position} of `{name}`"))

    where = ", ".join(files) or f"`{name}`"
    matching = sum(pair.label == 1 for pair in pairs)
    if not pairs:
        raise InputError(f"{where} is empty: it has no pairs.")
    if matching in (0, len(pairs)):
        raise InputError(
            f"{where} has only one class: all {len(pairs):,} labels are {int(matching > 0)}. "
            "Add pairs with the other label, so that both matches (1) and non-matches (0) occur."
        )
    if min(matching, len(pairs) - matching) < least:
        raise InputError(
            f"{where} has too few pairs to set some aside for validation: each label needs "
            f"{least}. Add pairs, or pass --valid."
        )
    return pairs


def _pair(row: object, where: str) -> Pair:
    cells = list(row) if isinstance(row, Iterable) and not isinstance(row, Mapping) else []
    if len(cells) != 3:
        raise InputTypeError(f"{where} must be (text, text, label).".capitalize())
    a, b = (check_text(text, f"A text in {where}") for text in cells[:2])
    if (label := parse_label(cells[2])) is None:
        raise InputError(f"The label {cells[2]!r} in {where} is not 0 or 1.")
    return Pair(a, b, label)


def split(pairs: list[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Training and validation pairs, with both labels in each, in the same proportion."""
    rng = np.random.default_rng(seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATION_PAIRS / len(pairs))
    held: set[int] = set()
    for label in (0, 1):
        rows = [row for row, pair in enumerate(pairs) if pair.label == label]
        held.update(rng.choice(rows, max(1, round(share * len(rows))), replace=False).tolist())
    return [p for row, p in enumerate(pairs) if row not in held], [pairs[r] for r in sorted(held)]


def texts_of(pairs: Iterable[Pair]) -> Iterator[str]:
    for pair in pairs:
        yield from (pair.a, pair.b)
