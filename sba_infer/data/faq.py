"""An FAQ as people keep it: a question, its other phrasings, and an answer."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sba_infer.data.columns import choose_columns, unnumbered_columns
from sba_infer.data.header import bare_name, roles_of
from sba_infer.data.labels import is_value
from sba_infer.data.rows import NotText, Row, as_text, column
from sba_infer.data.table import BadRow, Table
from sba_infer.texts import MAX_TEXT_BYTES

_QUESTION = re.compile(
    "(faq|standard|main)?[ _]?(questions?|query|q)"
    "|(标准|標準|用户|常见)?(问题?|問題?|问句|提问|问法)"
)
_NUMBERED = "[0-9一二三四五六七八九]*"
_PHRASINGS = re.compile(
    "((similar|alt|alternat(iv)?e|other|extended|additional|sample|example|training|question)"
    "(question|phrasing|phrase|wording|utterance|querie|query|variant|variation)s?"
    "|(paraphrase|phrasing)s?|utterances|questions"
    f"|(相似|扩展|擴展|类似|類似|其他|其它|同义|同義)[问問][题題法句]?(列表)?|问法){_NUMBERED}"
)
# These mean that only beside a question or an answer. A product has variants too.
_IN_AN_FAQ = re.compile(
    f"((variant|variation|alternative|alternate|synonym)s?|aliases|examples|patterns){_NUMBERED}"
)
_ALL_PHRASINGS = ("questions", "utterances", "examples", "patterns")  # with no main one beside
_FURTHER_QUESTION = re.compile("(question|q|问题)([2-9]|[1-9][0-9])")
_INTENTS = ("intent", "意图", "意圖", "responses")
_BETWEEN_PHRASINGS = re.compile(r"##|\|+|[;；]")


def text_and_named_columns(table: Table) -> list[int]:
    """The column of questions if its name shows it, else the usual one; or all in --columns."""
    columns = unnumbered_columns(table)
    if table.requested:
        return [position for position, _ in columns]
    best = [p for p in table.columns if _QUESTION.fullmatch(bare_name(table.names[p]))]
    if not best and {role for _, role in columns} == {None, "answer"}:
        best = [position for position, role in columns if role is None]
    if len(best) == 1 and column(table.sample, best[0]):
        return best
    return choose_columns(table, 1, "ignored").texts


def phrasing_columns(table: Table) -> list[int]:
    usable, roles, names = _usable(table), roles_of(table.names), list(map(_squeezed, table.names))
    labels = (column(table.sample, p) for p in usable if roles[p] in ("label", "score"))
    if any(cells and all(map(is_value, cells)) for cells in labels):
        return []  # labelled pairs, whose second text may be no match
    has_answer = "answer" in roles or any(name in _INTENTS for name in names)
    is_faq = has_answer or any(map(_QUESTION.fullmatch, names))
    found: list[int] = []
    for position in sorted(usable):
        name = names[position]
        if (
            _PHRASINGS.fullmatch(name)
            or (is_faq and _IN_AN_FAQ.fullmatch(name))
            or (has_answer and _FURTHER_QUESTION.fullmatch(name))
            or (not name and position - 1 in found)  # they run on to the right, with no names
        ):
            found.append(position)
    return found


def _usable(table: Table) -> list[int]:
    """If --columns names more than the text, only those."""
    return text_and_named_columns(table) if table.requested[1:] else table.columns


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_.-]", "", bare_name(name))


class Faq:
    """Which columns of a table hold a row's questions, and what tells one answer from another."""

    def __init__(self, table: Table) -> None:
        self._table, self.phrasings = table, phrasing_columns(table)
        names, roles = list(map(_squeezed, table.names)), roles_of(table.names)
        answers = [p for p in _usable(table) if roles[p] == "answer"]
        answers += [p for p in _usable(table) if names[p] in _INTENTS]
        self.answer = answers[0] if answers else None
        others = [p for p in table.columns if p not in self.phrasings]
        questions = [p for p in others if roles[p] in ("first", "text")]
        questions = [p for p in others if _QUESTION.fullmatch(names[p])] or questions
        if not questions and self.phrasings and names[self.phrasings[0]] not in _ALL_PHRASINGS:
            questions = [p for p, role in unnumbered_columns(table) if not role and p in others]
        if table.requested or not self.phrasings:
            self.question = text_and_named_columns(table)[0]
        else:
            self.question = (questions or self.phrasings)[0]
        # With no main question beside it, such a column has a text a cell, unless it holds lists.
        has_lists = any(isinstance(cell, NotText) for cell in column(table.sample, self.question))
        if self.question in self.phrasings and not has_lists:
            is_plain = names[self.question] == "questions" or self.answer is None
            self.phrasings = [p for p in self.phrasings if p != self.question or not is_plain]

    def rows(self) -> Iterator[tuple[Row, list[str]]]:
        """Each row with its distinct phrasings, the main question first."""

        def with_texts(row: Row, cells: Any) -> tuple[Row, list[str]]:
            texts = [] if self.question in self.phrasings else [cells[0]]
            texts += (text for p in self.phrasings for text in listed(row.cells[p]))
            if any(len(text.encode(errors="replace")) > MAX_TEXT_BYTES for text in texts):
                raise BadRow("a text is over the limit of 1 MB")
            return row, list(dict.fromkeys(filter(None, texts))) or [""]

        lenient = self.question in self.phrasings
        return self._table.read([self.question], None, with_texts, lenient)


def listed(cell: Any) -> list[str]:
    """The phrasings in a cell: a list, or texts between line breaks, ##, bars or semicolons."""
    cell = cell.as_py() if hasattr(cell, "as_py") else cell
    if isinstance(cell, str) and cell.startswith('["'):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    if not isinstance(cell, list):
        text = as_text(cell)
        cell = [] if isinstance(text, NotText) else text.split("\n")
        cell = _BETWEEN_PHRASINGS.split(text) if len(cell) == 1 else cell
    texts = [as_text(item.get("text", item) if isinstance(item, dict) else item) for item in cell]
    if any(isinstance(text, NotText) for text in texts):
        raise BadRow("its list of phrasings holds something that is not a text")
    return texts
