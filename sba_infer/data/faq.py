"""An FAQ as people keep it: a question, its other phrasings, and an answer."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sba_infer.data.cells import NotText, Row, as_text, column, share
from sba_infer.data.columns import choose_columns, unnumbered_columns
from sba_infer.data.labels import is_value
from sba_infer.data.names import bare_name, roles_of
from sba_infer.data.table import BadRow, Table
from sba_infer.errors import counted, quoted
from sba_infer.texts import MAX_TEXT_BYTES

log = logging.getLogger(__name__)

_QUESTION = re.compile(
    "(faq|standard|main)?[ _]?(questions?|query|q)"
    "|(标准|標準|用户|常见|主)?(问题?|問題?|问句|提问|问法)"
)
_NUMBERED = "[0-9一二三四五六七八九]*"
_PHRASINGS = re.compile(
    "((similar|alt|alternat(iv)?e|other|extended|additional|sample|example|training|question)"
    "(question|q|phrasing|phrase|wording|utterance|querie|query|variant|variation)s?"
    "|(paraphrase|(re)?phrasing)s?|utterances|questions|(other)?waystoask"
    "|(相似|扩展|擴展|类似|類似|其他|其它|同义|同義)([问問][题題法句]?|表述|说法)(列表)?"
    f"|问法){_NUMBERED}"
)
# These mean that only beside a question or an answer. A product has variants too.
_IN_AN_FAQ = re.compile(
    "((variant|variation|alternative|alternate|alt|synonym)s?|aliases|examples|patterns|similar"
    f"|用户问法){_NUMBERED}"
)
_ALL_PHRASINGS = ("utterances", "examples", "patterns")  # with no main one beside
_FURTHER_QUESTION = re.compile("(question|q|问题)([2-9]|[1-9][0-9])")
_ANSWER = re.compile(
    "(faq|standard|bot)answer|answertext|responses|intent|意图|意圖"
    "|(标准|標準|机器人|客服)?(答案|回答|回复|答复)(内容)?"
)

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
    has_answer = bool(_answer_columns(table))
    judgments = ("label",) if has_answer else ("label", "score")
    labels = (column(table.sample, p) for p in usable if roles[p] in judgments)
    if any(cells and all(map(is_value, cells)) for cells in labels):
        return []  # labelled pairs, whose second text may be no match
    is_faq = has_answer or any(map(_QUESTION.fullmatch, names))
    found: list[int] = []
    for position in sorted(usable):
        name = names[position]
        if (
            _PHRASINGS.fullmatch(name)
            or (is_faq and _IN_AN_FAQ.fullmatch(name))
            or (has_answer and _FURTHER_QUESTION.fullmatch(name))
            or (has_answer and _QUESTION.fullmatch(name) and _holds_several(table, position))
            or (not name and position - 1 in found)  # they run on to the right, with no names
        ):
            found.append(position)
    return found


def _usable(table: Table) -> list[int]:
    """If --columns names more than the text, only those."""
    return text_and_named_columns(table) if table.requested[1:] else table.columns


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_.#-]", "", bare_name(name))


def _answer_columns(table: Table) -> list[int]:
    """An answer comes before an intent."""
    roles = roles_of(table.names)
    found = [
        p
        for p, name in enumerate(table.names)
        if roles[p] == "answer" or _ANSWER.fullmatch(_squeezed(name))
    ]
    return sorted(found, key=lambda p: (roles[p] != "answer", roles[p] == "class"))


def _holds_several(table: Table, position: int) -> bool:
    """Whether cells that may as well be single questions are lists of them."""
    marks = _SEPARATOR if _squeezed(table.names[position]) == "questions" else _BARS
    cells = column(table.sample, position)
    return share(cells, lambda cell: isinstance(cell, NotText) or marks.search(cell)) >= 0.5


class Faq:
    """Which columns of a table hold a row's questions, and what tells one answer from another."""

    def __init__(self, table: Table) -> None:
        self._table, self.phrasings = table, phrasing_columns(table)
        names, roles = list(map(_squeezed, table.names)), roles_of(table.names)
        self.answer = next((p for p in _answer_columns(table) if p in _usable(table)), None)
        others = [p for p in table.columns if p not in self.phrasings]
        questions = [p for p in others if roles[p] in ("first", "text")]
        questions = [p for p in others if _QUESTION.fullmatch(names[p])] or questions
        first = names[self.phrasings[0]] if self.phrasings else ""
        if not (questions or first in _ALL_PHRASINGS or _QUESTION.fullmatch(first)):
            free = [p for p, role in unnumbered_columns(table) if not role and p != self.answer]
            questions = [p for p in free if p in others]
        if table.requested or not self.phrasings:
            self.question = text_and_named_columns(table)[0]
        else:
            self.question = (questions or self.phrasings)[0]
        # With no main question beside it, such a column may well have a text a cell.
        has_lists = any(isinstance(cell, NotText) for cell in column(table.sample, self.question))
        if self.question in self.phrasings and not has_lists:
            is_list = names[self.question] != "questions" or _holds_several(table, self.question)
            if not (is_list and _answer_columns(table)):
                self.phrasings.remove(self.question)

    def rows(self, label: int | None = None) -> Iterator[tuple[Row, list[str]]]:
        """Each row with its distinct phrasings, the main question first.

        A row with nothing but phrasings continues the one above, as merged cells do in CSV.
        """
        table, separator = self._table, self._doubtful_separator()
        roles = roles_of(table.names)
        own = [p for p in range(table.width) if p not in self.phrasings]
        own = [p for p in own if roles[p] not in ("id", "class") or p in (self.answer, label)]
        may_continue = self.phrasings and self.question in own

        def with_texts(row: Row, cells: Any) -> tuple[Row, list[str]]:
            texts = [] if self.question in self.phrasings else [cells[0]]
            texts += (text for p in self.phrasings for text in listed(row.cells[p], separator))
            if any(len(text.encode(errors="replace")) > MAX_TEXT_BYTES for text in texts):
                raise BadRow("a text is over the limit of 1 MB")
            return row, texts

        rows, joined = list[tuple[Row, list[str]]](), 0
        for row, texts in table.read(
            [self.question], label, with_texts, self.question in self.phrasings
        ):
            if rows and may_continue and not any(as_text(row.cells[p]) for p in own):
                rows[-1][1].extend(texts)
                joined += 1
            else:
                rows.append((row, texts))
        if joined:
            log.info(f"{table.name}: joined {counted(joined, 'row')} of phrasings to the row above")
        return ((row, list(dict.fromkeys(filter(None, texts))) or [""]) for row, texts in rows)

    def _doubtful_separator(self) -> str | None:
        cells = [c for p in self.phrasings for c in column(self._table.sample, p)]
        cells = [cell for cell in cells if not _PLACEHOLDER.fullmatch(cell)]
        if len(self.phrasings) != 1 or len(cells) < 2 or any(listed(c) != [c] for c in cells):
            return None
        for mark, pattern in _DOUBTFUL.items():
            if share(cells, re.compile(pattern).search) > 0.6:
                log.info(f"{self._table.name}: the phrasings in a cell are split at {quoted(mark)}")
                return pattern
        return None


def listed(cell: Any, separator: str | None = None) -> list[str]:
    """The phrasings in a cell: a list, or texts between separators."""
    cell = cell.as_py() if hasattr(cell, "as_py") else cell
    if not isinstance(cell, list):
        text = as_text(cell)
        cell = [] if isinstance(text, NotText) else _split(text, separator)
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
