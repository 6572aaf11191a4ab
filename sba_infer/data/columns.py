"""Which columns hold the texts and the label: as asked, else by name, else by content."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from sba_infer.data.header import TEXT_ROLES, bare_name, name_key, roles_of
from sba_infer.data.labels import is_value, parse_grade, parse_label, parse_number
from sba_infer.data.rows import NotText, column, share
from sba_infer.data.table import Table
from sba_infer.errors import InputError, counted, quoted

LabelKind = Literal["binary", "graded", "class", "ignored"]

_LABEL_ROLES = {
    "binary": ("label", "score"),
    "graded": ("label", "score"),
    "class": ("label", "class", "answer", "score"),
}
_CODE = re.compile(r"(?=.*\d)[\w:./+-]+( [\d:.]+)?", re.ASCII)  # an id, a date or a time
_HIGHEST_GRADE = 5
_MOST_GRADES = 20
_REVIEWS, _LONGEST_RATING = ("review", "comment", "评价", "评论", "評價", "評論"), 14
_TITLES = ("title", "标题", "標題")


class Columns(NamedTuple):
    texts: list[int]
    label: int | None


class _Column(NamedTuple):
    position: int
    name: str
    role: str | None
    cells: list[str]  # those of the table's sample that are not empty

    def mostly(self, test: Callable[[str], object]) -> bool:
        return share(self.cells, test) >= 0.5

    @property
    def is_wordy(self) -> bool:
        return not self.mostly(is_value) and share(self.cells, _CODE.fullmatch) < 1

    @property
    def mean_bytes(self) -> float:
        return len("".join(self.cells).encode(errors="replace")) / max(len(self.cells), 1)

    @property
    def may_be_rating(self) -> bool:
        """Short words such as "satisfied", under a name that reviews have too."""
        return bare_name(self.name) in _REVIEWS and self.mean_bytes <= _LONGEST_RATING

    @property
    def holds_ids(self) -> bool:
        return self.role is None and len(self.cells) > 2 and all(map(str.isdecimal, self.cells))

    @property
    def is_key(self) -> bool:
        """Whole numbers that never repeat, as no label or grade would."""
        return self.holds_ids and len(self.cells) == len(set(self.cells)) > _MOST_GRADES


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

    may_be_lines = count + labelled == 1 and not (table.header or table.layout.typed)

    def unsure(cause: str) -> InputError:
        return InputError(
            f"{table.name} {cause}. Choose {_wanted(count, labelled)} with --columns, "
            "by name or by number."
            + " If each line is one text, pass --format lines."
            * may_be_lines
        )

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
        if text.holds_ids and any(other.is_wordy for other in texts):
            raise unsure(
                f"seems to have ids, not texts, in column {_listed(table, [text.position])}"
            )
    return Columns(positions, label)


def every_text_column(table: Table) -> list[int]:
    columns = _without_ids(table, 1)
    texts = [c.position for c in columns if c.role in TEXT_ROLES or (not c.role and c.is_wordy)]
    if table.requested:
        *first, last = _requested(table)
        return first if first and last not in texts else [*first, last]
    return texts or choose_columns(table, 1, "ignored").texts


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
            raise InputError(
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
    columns = [_Column(p, table.names[p], roles[p], column(table.sample, p)) for p in table.columns]
    longest = max((c.mean_bytes for c in columns if not c.role and c.is_wordy), default=0)
    columns = [
        c._replace(role=None) if c.may_be_rating and c.mean_bytes < longest else c
        for c in columns
        if c.role != "id"
        and (c.role or (c.cells and not c.mostly(lambda cell: isinstance(cell, NotText))))
    ]
    if len(columns) > 1 and table.header and not columns[0].name and columns[0].position == 0:
        index = columns[0].cells  # pandas gives it no name, and it is out of order once rows move
        if all(map(str.isdecimal, index)) and len(set(index)) == len(index):
            return columns[1:]
    if len(columns) > 1 and columns[0].role is None and _counts_up(columns[0].cells):
        # One or two rows that start with 0 or 1 count up whether they are ids or labels.
        id_is_last = all(cell.isdecimal() and not _is_grade(cell) for cell in columns[-1].cells)
        if len(columns[0].cells) > 2 or (len(columns) > needed and not id_is_last):
            return columns[1:]
    return columns


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(start + n) for n in range(len(cells))] for start in (0, 1))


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
            return [c for c in named if bare_name(c.name) in ("label", "标签")] or named
    if kind == "class" and sorted(str(c.role) for c in columns) == ["first", "second"]:
        # A FAQ of standard questions and their variants: the one that repeats names the group.
        free = columns
    else:
        free = [c for c in columns if c.role not in TEXT_ROLES and not c.is_key]
    if kind != "class":  # years, counts and the like
        free = [c for c in free if not (c.holds_ids and all(len(cell) > 3 for cell in c.cells))]

    def claim(c: _Column) -> tuple[float, ...]:
        if kind == "class":
            return c.mostly(_is_grade), len(c.cells) - len(set(c.cells)), c.mostly(is_value)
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
        if named and (label_taken or all(bare_name(c.name) not in _TITLES for c in named)):
            columns = named
    if not label_taken and len(columns) > 1:
        columns = [
            c for c in columns if c.role or len(c.cells) < 2 or share(c.cells, _is_label) < 1
        ]
    tests: list[Callable[[_Column], bool]] = [
        lambda c: c.role is not None or not c.mostly(_is_grade),
        lambda c: c.role is not None or not c.mostly(is_value),
        lambda c: c.role is not None or c.is_wordy,
    ]
    for test in tests:
        if len(passed := list(filter(test, columns))) >= count:
            columns = passed
    return columns
