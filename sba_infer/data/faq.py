"""An FAQ as people keep it: a question, its other phrasings, and an answer."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sba_infer.data.cells import NotText, Row, as_text, share
from sba_infer.data.columns import choose_columns, content_columns, requested_columns
from sba_infer.data.labels import is_value
from sba_infer.data.names import QUESTION, squeezed
from sba_infer.data.table import BadRow, Table, check_length
from sba_infer.data.writing import as_written
from sba_infer.errors import InputError, quoted

log = logging.getLogger(__name__)

_ENTRY_BYTES = 300  # what a phrasing takes in an index, besides its row's other cells
_QUESTION = re.compile(QUESTION)
_NUMBERED = "[0-9一二三四五六七八九]*"
_PHRASINGS = re.compile(
    "((similar|alt|alternat(iv)?e|other|extended|additional|sample|example|training|question)"
    "(question|q|phrasing|phrase|wording|utterance|querie|query|variant|variation)s?"
    "|(paraphrase|(re)?phrasing)s?|utterances|(other)?waystoask"
    "|(相似|扩展|擴展|类似|類似|其他|其它|同义|同義)([问問][题題法句]?|表述|说法)(列表)?"
    f"|问法){_NUMBERED}"
)
# These mean that only beside a question or an answer. A product has variants too.
_IN_AN_FAQ = re.compile(
    "((variant|variation|alternative|alternate|alt|synonym)s?|aliases|indexes|examples|patterns|similar"
    f"|用户问法){_NUMBERED}"
)
_ALL_PHRASINGS = re.compile(f"utterances|examples|patterns|{QUESTION}")  # with no main one beside
_FURTHER_QUESTION = re.compile("(question|q|问题)([2-9]|[1-9][0-9])")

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


def phrasing_columns(table: Table) -> list[int]:
    usable, has_answer = _usable(table), _answer_column(table) is not None
    names = {position: squeezed(table.names[position]) for position in sorted(usable)}
    judgments = ("label",) if has_answer else ("label", "score")
    if any(share(table.top(p), is_value) == 1 for p in usable if table.roles[p] in judgments):
        return []  # labelled pairs, whose second text may be no match
    is_faq = has_answer or any(map(_QUESTION.fullmatch, names.values()))
    found: list[int] = []
    for position, name in names.items():
        if (
            _PHRASINGS.fullmatch(name)
            or (is_faq and _IN_AN_FAQ.fullmatch(name))
            or (has_answer and _FURTHER_QUESTION.fullmatch(name))
            or (_QUESTION.fullmatch(name) and _holds_several(table, position, has_answer))
            or (not name and found[-1:] == [position - 1])  # they run on to the right, unnamed
        ):
            found.append(position)
    return found


def _usable(table: Table) -> list[int]:
    """If --columns names more than the text, only those columns are used."""
    return requested_columns(table) if table.requested[1:] else table.columns


def _answer_column(table: Table) -> int | None:
    """An answer comes before an intent."""
    answers = [p for p in _usable(table) if table.roles[p] == "answer"]
    intents = [p for p in _usable(table) if squeezed(table.names[p]) in ("intent", "意图", "意圖")]
    return next(iter(answers + intents), None)


def _holds_several(table: Table, position: int, has_answer: bool) -> bool:
    """Whether cells that may as well be single questions are lists of them."""
    marks = _SEPARATOR if squeezed(table.names[position]) == "questions" else _BARS
    cells = table.top(position)
    return share(cells, lambda c: isinstance(c, NotText) or (has_answer and marks.search(c))) >= 0.5


class Faq:
    """Which columns of a table hold a row's questions, and what tells one answer from another."""

    def __init__(self, table: Table) -> None:
        self._table, self.phrasings = table, phrasing_columns(table)
        self.answer = _answer_column(table)
        if table.requested or not self.phrasings:
            self.question = text_and_named_columns(table)[0]
        else:
            names = [squeezed(name) for name in table.names]
            listing = {*self.phrasings}
            roles = {p: role for p, role in content_columns(table).items() if p not in listing}
            found = [p for p in roles if _QUESTION.fullmatch(names[p])]
            found += [p for p in roles if roles[p] in ("first", "text")]
            if not _ALL_PHRASINGS.fullmatch(names[self.phrasings[0]]):
                found += [p for p in roles if not roles[p]]
            self.question = (found or self.phrasings)[0]
        # With no main question and no answer beside it, such a column has a text a cell.
        has_lists = any(isinstance(cell, NotText) for cell in table.top(self.question))
        if self.question in self.phrasings and not has_lists and self.answer is None:
            self.phrasings.remove(self.question)

    def rows(self, label: int | None = None) -> Iterator[tuple[Row, Sequence[str]]]:
        """Each row with its distinct phrasings, the main question first."""
        if not self.phrasings:
            return self._table.read([self.question], label, lambda row, cells: (row, cells[:1]))
        found = self._joined_rows(label)
        return ((row, [*filter(None, dict.fromkeys(texts))] or [""]) for row, texts in found)

    def _joined_rows(self, label: int | None) -> list[tuple[Row, list[str]]]:
        """A row with nothing but phrasings continues the one above, as merged cells do in CSV."""
        table, phrasings, separator = self._table, self.phrasings, self._doubtful_separator()
        others = sorted({*range(table.width)} - {*phrasings})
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
        cells = [
            cell
            for p in self.phrasings
            for cell in self._table.top(p)
            if not _PLACEHOLDER.fullmatch(cell)
        ]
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
