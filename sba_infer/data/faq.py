"""An FAQ as people keep it: a question, its other phrasings, and an answer."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from sba_infer.data.cells import NotText, Row, as_text, share
from sba_infer.data.columns import choose_columns, content_columns, requested_columns
from sba_infer.data.labels import is_value
from sba_infer.data.names import QUESTION, squeezed
from sba_infer.data.table import BadRow, Table, check_length
from sba_infer.data.writing import as_written
from sba_infer.errors import InputError, counted, quoted

log = logging.getLogger(__name__)

_ENTRY_BYTES = 300  # what a phrasing takes in an index, besides its row's other cells
_NUMBERED = "[0-9一二三四五六七八九]*"
_PHRASINGS = (
    "((similar|alt|alternat(iv)?e|other|extended|additional|sample|example|training|question)"
    "(question|q|phrasing|phrase|wording|utterance|querie|query|variant|variation)s?"
    "|(paraphrase|(re)?phrasing)s?|utterances|(other)?waystoask"
    "|(相似|扩展|擴展|类似|類似|其他|其它|同义|同義)([问問][题題法句]?|表述|说法)(列表)?"
    f"|问法){_NUMBERED}"
)
# These mean that only beside a question or an answer. A product has variants too.
_IN_AN_FAQ = (
    "((variant|variation|alternative|alternate|alt|synonym)s?|aliases|indexes|examples|patterns"
    f"|similar|用户问法){_NUMBERED}"
)
_BESIDE_AN_ANSWER = "(question|q|问题)([2-9]|[1-9][0-9])"
_ALL_PHRASINGS = f"utterances|examples|patterns|{QUESTION}"  # with no main one beside

_BARS = re.compile(r"##|&&|[|｜]")
_SEPARATOR = re.compile(rf"{_BARS.pattern}|[\r\n]|<br ?/?>")
_SEMICOLON = re.compile("(?<!&amp)[;；]")
# These also stand inside one phrasing, so they separate only where most cells have them.
_DOUBTFUL = {"、": "、", "/": "/", "?": r"(?<=[?？])\s*(?=\w)", ",": ", ?"}
_ITEM_NUMBER = re.compile(r"(?<![^\s;；|])\d{1,2}[.、)）](?!\d)")
_BULLET = re.compile(r"^\s*([-*] |[•·])")
_PLACEHOLDER = re.compile(r"\W*|n/?a|none|null|nan|[暂暫]?[无無]", re.IGNORECASE)
_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1)[^\\])*+)\1""")


def text_and_named_columns(table: Table) -> list[int]:
    """All the columns in --columns, or else the one text column."""
    return requested_columns(table) or choose_columns(table, 1, "ignored").texts


class Faq:
    """Which columns of a table hold a row's questions, and what tells one answer from another."""

    def __init__(self, table: Table) -> None:
        # If --columns names more than the text, only those columns are used.
        usable = requested_columns(table) if table.requested[1:] else table.columns
        self._table, self._names = table, {p: squeezed(table.names[p]) for p in usable}
        answers = [p for p in usable if table.roles[p] == "answer"] + self._named("intent|意[图圖]")
        self.answer = answers[0] if answers else None
        self.phrasings = self._phrasing_columns(bool(answers))
        # With no main question and no answer beside it, such a column has a text a cell.
        is_alone = self.phrasings and not answers and self.question in self.phrasings
        if is_alone and NotText not in map(type, table.top(self.question)):
            self.phrasings.remove(self.question)

    @cached_property
    def question(self) -> int:
        """The main question's column. Labelled pairs have none, and raise."""
        if self._table.requested or not self.phrasings:
            return text_and_named_columns(self._table)[0]
        roles, listing = content_columns(self._table), {*self.phrasings}
        found = self._named(QUESTION) + [p for p in roles if roles[p] in ("first", "text")]
        if self.phrasings[0] not in self._named(_ALL_PHRASINGS):
            found += [p for p in roles if not roles[p]]
        return next((p for p in found if p not in listing), self.phrasings[0])

    def _named(self, pattern: str) -> list[int]:
        return [p for p, name in self._names.items() if re.fullmatch(pattern, name)]

    def _phrasing_columns(self, has_answer: bool) -> list[int]:
        table, questions = self._table, self._named(QUESTION)
        roles = ("label",) if has_answer else ("label", "score")
        if any(share(table.top(p), is_value) == 1 for p in self._names if table.roles[p] in roles):
            return []  # labelled pairs, whose second text may be no match
        found = {*self._named(_PHRASINGS)}
        for p in questions:  # whose cells may as well be single questions
            cells, marks = table.top(p), _SEPARATOR if self._names[p] == "questions" else _BARS
            lists = [c for c in cells if type(c) is NotText or (has_answer and marks.search(c))]
            if lists and 2 * len(lists) >= len(cells):
                found.add(p)
        if has_answer or questions:
            found.update(self._named(_IN_AN_FAQ) + self._named(_BESIDE_AN_ANSWER) * has_answer)
        found.update(p for p in self._named("") if p - 1 in found)  # they run on to the right
        return sorted(found)

    def has_groups(self) -> bool:
        """Whether rows have several phrasings. One beside a question, with no answer, is a pair."""
        cells = (cell for position in self.phrasings for cell in self._table.top(position))
        several = self.phrasings[1:] or any(type(c) is NotText or listed(c)[1:] for c in cells)
        return bool(self.phrasings and (several or self.answer is not None))

    def groups(self, label: int | None) -> list[tuple[str, str]]:
        """Each phrasing with its group: the row's label or, without one, its main question."""
        pairs, rows = dict[tuple[str, str], None](), [*self.rows()]
        self.warn_of_missing_answers(row for row, _ in rows)
        for row, texts in rows:
            name = "" if label is None or type(row.cells[label]) is NotText else row.cells[label]
            pairs |= {(text, as_written(name).strip() or texts[0]): None for text in texts if text}
        return [*pairs]

    def warn_of_missing_answers(self, rows: Iterable[Row]) -> None:
        """Such a row is often a title or a note."""
        table, answer = self._table, self.answer
        if answer is not None and (bare := [r for r in rows if not as_text(r.cells[answer])]):
            log.warning(
                f"{table.name}: column {table.column_name(answer)} is empty in "
                f"{counted(len(bare), 'row')}, such as {table.where(bare[0])}"
            )

    def rows(self, label: int | None = None) -> Iterator[tuple[Row, Sequence[str]]]:
        """Each row with its distinct phrasings, the main question first."""
        if not self.phrasings:
            return self._table.read([self.question], label, lambda row, cells: (row, cells[:1]))
        found = self._joined_rows(label)
        return ((row, [*filter(None, dict.fromkeys(texts))] or [""]) for row, texts in found)

    def _joined_rows(self, label: int | None) -> list[tuple[Row, list[str]]]:
        """A row with nothing but phrasings continues the one above, as merged cells do in CSV."""
        table, phrasings, separator = self._table, self.phrasings, self._doubtful_separator()
        others = sorted({*range(len(table.names))} - {*phrasings})
        repeated = {p for p in others if table.roles[p] in ("id", "class")} - {self.answer, label}
        own, has_question = {*others} - repeated, self.question not in phrasings

        def with_texts(row: Row, cells: Any) -> tuple[Row, list[str]]:
            texts = [text for p in phrasings for text in listed(row.cells[p], separator)]
            check_length(max(texts, key=len, default=""))
            return row, cells[:has_question] + texts

        rows, size, total = list[tuple[Row, list[str]]](), 0, 0
        for row, texts in table.read([self.question], label, with_texts, not has_question):
            if rows and has_question and not any(as_text(row.cells[p]) for p in own):
                rows[-1][1].extend(texts)
            else:
                rows.append((row, texts))
                size = _ENTRY_BYTES + sum(len(as_written(row.cells[p])) for p in others)
            if (total := total + size * len(texts)) > table.source.max_bytes:
                raise InputError(
                    f"{table.name} has more than the limit of {table.source.max_bytes // 10**6} MB "
                    "once each phrasing has its answer. Give an intent or an id in place of a long "
                    "answer, or fewer phrasings."
                )
        return rows

    def _doubtful_separator(self) -> str | None:
        cells = [c for c in self._table.top(self.phrasings[0]) if not _PLACEHOLDER.fullmatch(c)]
        if len(self.phrasings) == 1 and cells[1:] and all(_split(c, None) == [c] for c in cells):
            for mark, pattern in _DOUBTFUL.items():
                if share(cells, re.compile(pattern).search) > 0.6:
                    log.info(f"{self._table.name}: phrasings are split at {quoted(mark)}")
                    return pattern
        return None


def listed(cell: Any, separator: str | None = None) -> list[str]:
    """The phrasings in a cell: a list, or texts between separators."""
    cell = cell.as_py() if hasattr(cell, "as_py") else cell
    if not isinstance(cell, list):
        text = as_text(cell)
        cell = [] if isinstance(text, NotText) or not text else _split(text, separator)
    texts = [as_text(item.get("text", item) if isinstance(item, dict) else item) for item in cell]
    if any(isinstance(text, NotText) for text in texts):
        raise BadRow("its list of phrasings holds something that is not a text")
    return texts


def _split(text: str, separator: str | None) -> list[Any]:
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
        if text.startswith(("['", '["')):  # as pandas writes a list
            return [re.sub(r"\\(['\"\\])", r"\1", item) for _, item in _QUOTED.findall(text)]
    if _ITEM_NUMBER.match(text):
        text = _ITEM_NUMBER.sub("\n", text)
    parts = re.split(separator or (_SEPARATOR if _SEPARATOR.search(text) else _SEMICOLON), text)
    parts = [_BULLET.sub("", part).strip().rstrip(";；") for part in parts]
    return [part for part in parts if not _PLACEHOLDER.fullmatch(part)]
