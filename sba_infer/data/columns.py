"""Which columns hold the texts and the label: as asked, else by name, else by content."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from sba_infer.data.cells import NotText, column, share
from sba_infer.data.labels import is_value, parse_grade, parse_label, parse_number
from sba_infer.data.names import TEXT_ROLES, bare_name, name_key, roles_of
from sba_infer.data.table import Table
from sba_infer.errors import InputError, counted, quoted

LabelKind = Literal["binary", "graded", "class", "ignored"]

_LABEL_ROLES = {
    "binary": ("label", "score"),
    "graded": ("label", "score"),
    "class": ("label", "class", "answer", "score"),
}
_CODE = re.compile(r"(?=.*\d)[\w:./+-]+( [\d:.]+)?", re.ASCII)  # an id, a date or a time
_GRADES, _NUMBERS, _CODES, _WORDS = range(4)  # what a column holds, each more like a text
_HIGHEST_GRADE = 5
_MOST_GRADES = 20
_REVIEWS, _LONGEST_RATING = ("review", "comment", "评价", "评论", "評價", "評論"), 15
_TITLES = ("title", "标题", "標題")


class NoSuchColumnError(InputError):
    """--columns names what a file does not have."""


class Columns(NamedTuple):
    texts: list[int]
    label: int | None


class _Column:
    """What a column's name and its cells in the table's sample show."""

    def __init__(self, table: Table, position: int, role: str | None) -> None:
        self.position, self.name, self.role = position, bare_name(table.names[position]), role
        self.cells = cells = column(table.sample, position)
        self.mean_bytes = len("".join(cells).encode(errors="replace")) / max(len(cells), 1)
        self.holds_ids = role is None and len(cells) > 2 and all(map(str.isdecimal, cells))
        # Whole numbers that never repeat, as no label or grade would.
        self.is_key = self.holds_ids and len(cells) == len(set(cells)) > _MOST_GRADES
        if share(cells, is_value) >= 0.5:
            self.content = _GRADES if share(cells, _is_grade) >= 0.5 else _NUMBERS
        else:
            self.content = _CODES if share(cells, _CODE.fullmatch) == 1 else _WORDS


def choose_columns(table: Table, count: int, kind: LabelKind) -> Columns:
    """`count` text columns, and a label column unless labels are ignored."""
    labelled = kind != "ignored"
    if table.requested:
        chosen = _requested(table)
        # The option that trained on a file also scores it, so a pair's label may be named too.
        if len(chosen) != count + labelled and (count, len(chosen)) != (2, 3):
            raise InputError(
                f"--columns names {counted(len(chosen), 'column')}, "
                f"but must name {_wanted(count, labelled)} of {table.name}."
            )
        return Columns(chosen[:count], chosen[count] if labelled else None)

    def unsure(cause: str) -> InputError:
        advice = f"Choose {_wanted(count, labelled)} with --columns, by name or by number."
        if count + labelled == 1 and not (table.header or table.layout.typed):
            advice += " If each line is one text, pass --format lines."
        return InputError(f"{table.name} {cause}. {advice}")

    columns = _without_ids(table, count + labelled)
    if len(table.columns) < count + labelled:
        found = ", ".join(map(table.column_name, table.columns)) if table.header else ""
        raise InputError(
            f"{table.name} has {counted(len(table.columns), 'column')}{found and f' ({found})'}, "
            f"but each row needs {_wanted(count, labelled)}. "
            "In a text file, put a tab or a comma between them."
        )
    label = None
    if labelled:
        labels = _label_candidates(columns, kind, table.header is not None)
        if not labels:
            raise unsure(f"has no label column among {_listed(table, table.columns)}")
        if len(labels) > 1:
            found = _listed(table, [c.position for c in labels])
            raise unsure(f"could have its label in any of the columns {found}")
        label = labels[0].position
    texts = _text_candidates([c for c in columns if c.position != label], count, labelled)
    positions = [c.position for c in texts]
    if len(texts) > count:
        raise unsure(f"has several text columns: {_listed(table, positions)}")
    if len(texts) < count:
        raise unsure(f"has too few text columns among {_listed(table, table.columns)}")
    for text in texts:
        if not text.cells:
            raise unsure(f"has no text at the top of column {table.column_name(text.position)}")
        if text.holds_ids and any(other.content == _WORDS for other in texts):
            found = _listed(table, [text.position])
            raise unsure(f"seems to have ids, not texts, in column {found}")
    return Columns(positions, label)


def every_text_column(table: Table) -> list[int]:
    columns = [c for c in _without_ids(table, 1) if c.role or c.content == _WORDS]
    texts = [c.position for c in columns if c.role in (None, *TEXT_ROLES)]
    if table.requested:
        *first, last = _requested(table)
        return first if first and last not in texts else [*first, last]
    return texts or choose_columns(table, 1, "ignored").texts


def distinguishing_columns(table: Table) -> list[int]:
    """The columns that are named as an answer, an input or a label."""
    return [p for p in table.columns if table.roles[p] in ("answer", "input", "label", "class")]


def unnumbered_columns(table: Table) -> list[tuple[int, str | None]]:
    """The position and the role of each column that was asked for, or else that is not an id."""
    if table.requested:
        roles = roles_of(table.names)
        return [(position, roles[position]) for position in _requested(table)]
    columns = _without_ids(table, 2)
    return [(c.position, c.role) for c in [c for c in columns if not c.is_key] or columns]


def _wanted(count: int, labelled: bool) -> str:
    return ("one text", "two texts")[count - 1] + (" and a label" if labelled else "")


def _listed(table: Table, positions: Sequence[int]) -> str:
    def described(position: int) -> str:
        cells = [] if table.header else column(table.sample, position)
        return table.column_name(position) + (f" ({quoted(cells[0])})" if cells else "")

    return ", ".join(map(described, positions[:12])) + (", ..." if len(positions) > 12 else "")


def _requested(table: Table) -> list[int]:
    chosen = []
    for wanted in table.requested:
        if wanted.isdecimal():
            found = [position for position in range(table.width) if position + 1 == int(wanted)]
        else:
            found = [p for p in table.columns if name_key(table.names[p]) == name_key(wanted)]
            found = found or [
                p for p in table.columns if bare_name(table.names[p]) == name_key(wanted)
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


def _without_ids(table: Table, needed: int) -> list[_Column]:
    roles = roles_of(table.names)
    columns = [_Column(table, p, roles[p]) for p in table.columns if roles[p] != "id"]
    longest = max((c.mean_bytes for c in columns if not c.role and c.content == _WORDS), default=0)
    columns = [c for c in columns if c.role or (c.cells and share(c.cells, _is_no_text) < 0.5)]
    for index, c in enumerate(columns):  # short words such as "satisfied" are a rating
        if c.name in _REVIEWS and c.mean_bytes <= _LONGEST_RATING and c.mean_bytes < longest:
            columns[index] = _Column(table, c.position, role=None)
    if len(columns) < 2 or columns[0].role:
        return columns
    first, last = columns[0].cells, columns[-1].cells
    if table.header and not table.header[0] and columns[0].position == 0:
        # pandas gives its index no name, and it is out of order once rows move.
        is_index = all(map(str.isdecimal, first)) and len(set(first)) == len(first)
    else:
        is_index = any(first == [str(start + n) for n in range(len(first))] for start in (0, 1))
        if len(first) <= 2:  # so few rows count up whether they start with ids or with labels
            id_is_last = all(cell.isdecimal() and not _is_grade(cell) for cell in last)
            is_index = is_index and len(columns) > needed and not id_is_last
    return columns[1:] if is_index else columns


def _is_no_text(cell: str) -> bool:
    return isinstance(cell, NotText)


def _is_grade(cell: str) -> bool:
    """A label, or a number that is more like a score than an id."""
    grade = parse_grade(cell)
    return grade is not None and (abs(grade) <= _HIGHEST_GRADE or not grade.is_integer())


def _is_label(cell: str) -> bool:
    return parse_label(cell) is not None


def _label_candidates(columns: list[_Column], kind: LabelKind, has_header: bool) -> list[_Column]:
    """The columns with the best claim to be the label. Shares decide, so a bad label cannot."""
    for role in _LABEL_ROLES[kind]:
        if named := [c for c in columns if c.role == role]:
            return [c for c in named if c.name in ("label", "标签")] or named
    if kind == "class" and sorted(str(c.role) for c in columns) == ["first", "second"]:
        # A FAQ of standard questions and their variants: the one that repeats names the group.
        free = columns
    else:
        free = [c for c in columns if c.role not in TEXT_ROLES and not c.is_key]
    if kind != "class":  # years, counts and the like
        free = [c for c in free if not (c.holds_ids and all(len(cell) > 3 for cell in c.cells))]

    def claim(c: _Column) -> tuple[float, ...]:
        if kind == "class":
            return c.content == _GRADES, len(c.cells) - len(set(c.cells)), c.content == _NUMBERS
        return (
            share(c.cells, _is_grade),
            share(c.cells, _is_label) if kind == "binary" else 0,
            share(c.cells, lambda cell: parse_number(cell) is not None),
        )

    best = max(map(claim, free), default=())
    if any(best) or kind == "class":
        return [c for c in free if claim(c) == best]
    # No label is valid. Taking the usual place lets the first row be reported with its line.
    return free[-1:] if len(columns) == 3 and not has_header else []


def _text_candidates(columns: list[_Column], count: int, label_taken: bool) -> list[_Column]:
    """Narrow the columns down to `count` if there is a reason to, in the order of the pair."""
    columns = [c for c in columns if c.role is None or c.role in TEXT_ROLES]
    numbered = [c for c in columns if c.role in ("first", "second")]
    if count == 2 and numbered:
        named = numbered if len(numbered) > 1 else [c for c in columns if c.role]
        return sorted(named, key=lambda c: (c.role != "first", c.role == "second"))
    if count == 1:
        named = [c for c in columns if c.role not in (None, "answer")]
        # Beside a title there may be a body, under any name.
        if named and (label_taken or all(c.name not in _TITLES for c in named)):
            columns = named
    if not label_taken and len(columns) > 1:
        columns = [
            c for c in columns if c.role or len(c.cells) < 2 or share(c.cells, _is_label) < 1
        ]
    # The `count` columns that are most like texts, and any that are as much so.
    likeness = [_WORDS if c.role else c.content for c in columns]
    least = min(sorted(likeness)[-count:], default=0)
    return [c for c, like in zip(columns, likeness, strict=True) if like >= least]
