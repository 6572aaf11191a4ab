"""The training data and the word lists, from files or from Python objects, checked."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

from sba_infer.data import Pair, ReadOptions, parse_label, read_classes
from sba_infer.data.supervision import (
    Supervision,
    are_grades,
    read_supervision,
    repeats_like_groups,
)
from sba_infer.errors import InputError, InputTypeError
from sba_infer.storage import StrPath
from sba_infer.texts import blocks, check_text
from sba_train.dataset.word_lists import read_words

log = logging.getLogger(__name__)

Data = StrPath | Iterable[StrPath] | Iterable[Sequence[Any]]
Words = StrPath | Iterable[str] | None

MATCH = 0.7  # a label from here up is a match: 3.5 on a scale of 0 to 5


def load_data(
    data: Data, name: str, reading: ReadOptions, task: str, teacher: bool
) -> tuple[Supervision, list[StrPath]]:
    """The rows, which must be of one kind, and their files. A classifier's classes are groups."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    elif hasattr(data, "itertuples"):  # iterating over a DataFrame would give its columns' names
        data = data.itertuples(index=False)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise InputTypeError(f"`{name}` must be paths or rows, not {type(data).__name__}.")
    items = list(data)
    if not items:
        raise InputError(f"`{name}` is empty.")

    files = [item for item in items if isinstance(item, str | os.PathLike)]
    where = ", ".join(map(str, files)) or f"`{name}`"
    if len(files) < len(items):
        where, found = f"`{name}`", _from_rows(items, name, task)
    elif task == "classify":
        rows = [Pair(*row, None) for file in files for row in read_classes(file, reading)]
        found = Supervision("groups", rows)
    else:
        parts = [read_supervision(file, reading, may_be_texts=teacher) for file in files]
        if len(kinds := sorted({part.kind for part in parts})) > 1:
            raise InputError(f"{where} hold {' and '.join(kinds)}. Give files of one kind.")
        found = Supervision(parts[0].kind, [row for part in parts for row in part.rows])

    if problem := _problem(found, task, teacher):
        raise InputError(f"{where} {problem}")
    if task != "classify" and found.kind != "labelled pairs":
        log.info(f"{where}: taken as {found.kind}, {len(found.rows):,} rows.")
    return found, files


def _problem(found: Supervision, task: str, teacher: bool) -> str | None:
    kind, rows = found
    if kind == "texts":
        return None if teacher else "has texts and no labels. To learn from those, pass --teacher."
    if kind == "groups":
        sizes = Counter(row.b for row in rows)
        if len(sizes) < 2:
            return f"has only one class, {rows[0].b!r}. Add texts of another."
        if task != "classify" and all(parse_label(group) is not None for group in sizes):
            return (
                "has one text and a label of 0 or 1 in each row. Pairs need two texts; "
                "to classify single texts, pass --task classify."
            )
    elif kind != "matching pairs" and len({row.label for row in rows}) < 2:
        problem = f"has only one class: all {len(rows):,} labels are {rows[0].label:g}. Add pairs "
        hint = " To learn from matches alone, leave the labels out." if rows[0].label == 1 else ""
        return f"{problem}with the other label, so that both matches and non-matches occur.{hint}"
    return None


def _from_rows(items: list[Any], name: str, task: str) -> Supervision:
    flat = (str, bytes, Mapping)
    table = [list(r) if isinstance(r, Iterable) and not isinstance(r, flat) else [] for r in items]
    width = 2 if task == "classify" else len(table[0]) if len(table[0]) in (1, 2) else 3
    seconds = [row[1] for row in table if len(row) == 2]
    groups = width == 2 and (
        task == "classify"
        or all(isinstance(cell, Real) for cell in seconds)
        or repeats_like_groups(list(map(str, seconds)))
    )
    numbers = [float(row[2]) for row in table if len(row) == 3 and isinstance(row[2], Real)]
    graded = bool(numbers) and are_grades(numbers)

    def pair(position: int, cells: list[Any]) -> Pair:
        where = f"row {position} of `{name}`"
        if len(cells) != width:
            form = "text, label" if groups else ", ".join(("text", "text", "label")[:width])
            raise InputTypeError(f"The {where} must be ({form}).")
        if groups and isinstance(cells[1], Real) and isfinite(cells[1]):
            cells[1] = str(cells[1])
        a, b = (check_text(cell, f"A cell in {where}") for cell in [*cells, ""][:2])
        if width < 3:
            return Pair(a, b, None)
        is_grade = graded and isinstance(cells[2], Real) and isfinite(cells[2])
        if (label := float(cells[2]) if is_grade else parse_label(cells[2])) is None:
            expected = "a number" if graded else "0 or 1"
            raise InputError(f"The label {cells[2]!r} in {where} is not {expected}.")
        return Pair(a, b, label)

    rows = [pair(position, cells) for position, cells in enumerate(table)]
    if width == 3:
        return Supervision("graded pairs" if graded else "labelled pairs", rows)
    return Supervision("texts" if width == 1 else "groups" if groups else "matching pairs", rows)


def is_match(pair: Pair) -> bool:
    return (pair.label or 0) >= MATCH


def texts_of(pairs: Iterable[Pair]) -> Iterator[str]:
    for pair in pairs:
        yield from (pair.a, pair.b)


def word_list(source: Words, name: str) -> tuple[str, ...]:
    if isinstance(source, str | os.PathLike):
        source = read_words(source)
    words = () if source is None else source
    entries = dict.fromkeys(str(word).strip() for block in blocks(words, name) for word in block)
    if spaced := [entry for entry in entries if len(entry.split()) > 1]:
        log.warning(
            "%s: entries with a space can never match, since texts are first cut at spaces. "
            "Left out: %d, such as %r.",
            *(name, len(spaced), spaced[0]),
        )
    return tuple(entry for entry in entries if len(entry.split()) == 1)
