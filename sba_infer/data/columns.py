"""Which columns hold the texts and the label: as asked, else by name, else by what is left."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, NoReturn

from sba_infer.data.cells import NotText, share
from sba_infer.data.labels import is_value, parse_grade
from sba_infer.data.names import QUESTION, TEXT_ROLES, WEAK_TEXT, bare_name, name_key, squeezed
from sba_infer.data.table import Table
from sba_infer.errors import InputError, counted, quoted

LabelKind = Literal["number", "class", "ignored"]

_NOTES = re.compile("notes?|remarks?|备注|備註", re.IGNORECASE)
_LABEL_ROLES = {"number": ("label", "score"), "class": ("label", "class", "answer", "score")}


class NoSuchColumnError(InputError):
    """--columns names what a file does not have."""


class Columns(NamedTuple):
    texts: list[int]
    label: int | None


def choose_columns(table: Table, count: int, kind: LabelKind) -> Columns:
    """`count` text columns, and a label column unless labels are ignored."""
    labelled = kind != "ignored"
    wanted = ("one text", "two texts")[count - 1] + " and a label" * labelled
    if chosen := requested_columns(table):
        # The option that trained on a file also scores it, so a pair's label may be named too.
        if len(chosen) != count + labelled and (count, len(chosen)) != (2, 3):
            found = counted(len(chosen), "column")
            raise InputError(f"--columns names {found}, but must name {wanted} of {table.name}.")
        return Columns(chosen[:count], chosen[count] if labelled else None)

    def stop(cause: str, positions: Sequence[int] = table.columns) -> NoReturn:
        advice = f"Choose {wanted} with --columns, by name or by number."
        if len(table.columns) < count + labelled:
            advice = f"Each row needs {wanted}. In a text file, put a tab or a comma between them."
        elif count + labelled == 1 and not (table.header or table.layout.typed):
            advice += " If each line is one text, pass --format lines."
        raise InputError(f"{table.name} {cause} {_listed(table, positions)}. {advice}")

    roles = content_columns(table)
    labels = _labels(table, roles, kind) if labelled else []
    if labelled and not labels:
        stop("has no label column among")
    if labels[1:]:
        stop("could have its label in any of the columns", labels)
    texts = _texts(table, {p: role for p, role in roles.items() if p not in labels}, count)
    if len(texts) > count:
        stop("has several text columns:", texts)
    if len(texts) < count or not all(map(table.top, texts)):
        stop("has too few text columns among")
    first, numbers = table.sample[0], [p for p in roles if roles[p] == "number" and p not in labels]
    if not table.header and not all(is_value(first.cells[p] or "0") for p in numbers):
        stop(f"may have a header of unknown names in {table.where(first)}:")
    return Columns(texts, labels[0] if labels else None)


def every_text_column(table: Table) -> list[int]:
    texts = [p for p, role in _roles(table).items() if role in (None, *TEXT_ROLES)]
    if chosen := requested_columns(table):  # the last may be a label
        return chosen[:-1] if chosen[1:] and chosen[-1] not in texts else chosen
    return texts or choose_columns(table, 1, "ignored").texts


def distinguishing_columns(table: Table) -> list[int]:
    """The columns that are named as an answer, an input or a label."""
    return [p for p in table.columns if table.roles[p] in ("answer", "input", "label", "class")]


def content_columns(table: Table) -> dict[int, str | None]:
    """The role of each column in --columns, or else of each that holds no ids or notes."""
    if chosen := requested_columns(table):
        return {position: table.roles[position] for position in chosen}
    roles, has_text = _roles(table), "text" in table.roles
    notes = {p for p in roles if has_text and _NOTES.fullmatch(table.names[p])}
    return {p: role for p, role in roles.items() if role != "id" and p not in notes} or roles


def requested_columns(table: Table) -> list[int]:
    chosen = []
    for wanted in table.requested:
        found = [p for p in table.columns if name_key(table.names[p]) == name_key(wanted)]
        found = found or [p for p in table.columns if bare_name(table.names[p]) == name_key(wanted)]
        if wanted.isdecimal():
            found = [
                position for position in range(len(table.names)) if position + 1 == int(wanted)
            ]
        if len(found) != 1:
            raise NoSuchColumnError(
                f"{table.name} has {'more than one' if found else 'no'} column {quoted(wanted)}. "
                f"Its columns are {_listed(table, table.columns)}; --columns takes their names, "
                "or their numbers from 1."
            )
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--columns names a column of {table.name} twice.")
    return chosen


def _roles(table: Table) -> dict[int, str | None]:
    """A column with no known name is "number" or "id" if it holds those, as in the public sets."""
    roles, sizes = {}, {p: len("".join(table.top(p))) for p in table.columns}
    longest = max((sizes[p] for p in table.columns if not table.roles[p]), default=0)
    for position in table.columns:
        role, cells = table.roles[position], table.top(position)
        if re.fullmatch(WEAK_TEXT, squeezed(table.names[position])) and sizes[position] < longest:
            role = None
        if not role and table.columns[1:] and share(cells, is_value) > 0.5:
            is_index = table.header and not table.names[position] and position == 0  # pandas'
            role = "id" if is_index or _are_ids(cells) else "number"
        if role or share(cells, lambda cell: not isinstance(cell, NotText)) > 0.5:
            roles[position] = role
    return roles


def _are_ids(cells: list[str]) -> bool:
    """Whether whole numbers count up, or are distinct or long as labels and grades are not."""
    numbers = [n for n in map(parse_grade, cells) if n is not None]
    counts_up = len(numbers) > 2 and all(n == numbers[0] + k for k, n in enumerate(numbers))
    are_distinct = len({*numbers}) > 0.9 * len(numbers) and max(numbers) > 5
    return all(map(float.is_integer, numbers)) and (counts_up or are_distinct or min(numbers) > 999)


def _labels(table: Table, roles: dict[int, str | None], kind: LabelKind) -> list[int]:
    for role in _LABEL_ROLES[kind]:
        if named := [p for p in roles if roles[p] == role]:
            return [p for p in named if bare_name(table.names[p]) in ("label", "标签")] or named
    if (numbers := [p for p in roles if roles[p] == "number"]) or kind == "number":
        return numbers
    # Of two columns of words, the class is the one that repeats more.
    free = [p for p in roles if roles[p] in (None, "first", "second")]
    repeats = {p: len(table.top(p)) - len({*table.top(p)}) for p in free}
    return [p for p in free if len(roles) > 2 or repeats[p] == max(repeats.values())]


def _texts(table: Table, roles: dict[int, str | None], count: int) -> list[int]:
    """The columns with the best claim to hold the texts, in the order of a pair."""
    names = {
        p: squeezed(table.names[p]) for p, role in roles.items() if role in (None, *TEXT_ROLES)
    }
    named = sorted((p for p in names if roles[p]), key=lambda p: TEXT_ROLES.index(roles[p]))
    if count == 2:
        numbered = [p for p in named if roles[p] in ("first", "second")]
        is_named = numbered or (named[1:] and "answer" in roles.values())
        return numbered if numbered[1:] else named if is_named else [*names]
    questions = [p for p in named if re.fullmatch(QUESTION, names[p])]
    asking = [p for p in names if roles[p] != "answer"] or named
    return questions or [p for p in asking if roles[p]] or asking


def _listed(table: Table, positions: Sequence[int]) -> str:
    def described(position: int) -> str:
        cells = [] if table.header else table.top(position)
        return table.column_name(position) + (f" ({quoted(cells[0])})" if cells else "")

    return ", ".join(map(described, positions[:12])) + (", ..." if len(positions) > 12 else "")
