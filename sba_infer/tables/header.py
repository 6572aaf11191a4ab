"""What column names mean, and which row, if any, holds them."""

import re
import unicodedata
from collections.abc import Sequence

from sba_infer.tables.limits import MAX_COLUMNS
from sba_infer.tables.rows import Row, column, share
from sba_infer.tables.values import is_value, parse_label

_TEXT = (
    "text|sentence|sent|question|query|string|utterance|review|comment|content|title|message"
    "|句子|语句|问题|问句|文本|内容|评论|评价|标题|提问|用户问题|句"
)
_ROLES = {
    "first": rf"({_TEXT}|q|s|t|问)(1|a|一|left)|(1|first|left)({_TEXT})|premise|anchor|标准问题?",
    "second": rf"({_TEXT}|q|s|t|问)(2|b|二|right)|(2|second|right)({_TEXT})|hypothesis|candidate"
    "|positive|(相似|扩展)问[题法]?",
    "text": f"{_TEXT}|texts|sentences|questions|queries|reviews",
    "answer": "answer|reply|response|答案|回答|回复",
    "label": "(gold)?labels?|(is)?(duplicate|similar|same|match|paraphrase)|quality|target|gold|y"
    "|标签|标注|是否(相似|相同|匹配|重复|一致|同义)|相似|匹配",
    "score": "(similarity|relatedness)?score|similarity|sim|相似度|分数|得分|评分",
    "class": "class|category|cat|intent|group|topic|sentiment|(label|class)(name|text)"
    "|(group|class|intent|category)id|类别|分类|意图|类型|分组|情感",
    "id": r"(q|u|uu|gu|pair|row|test|user|\d)?id\d?|index|idx|unnamed\d+|indexlevel\d"
    f"|({_TEXT})[12]?id|序号|编号|行号",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
TEXT_ROLES = ("first", "second", "text", "answer")

_MOST_TITLE_ROWS = 20


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def role_of(name: str) -> str | None:
    key = re.sub(r"[\s_#:.()-]", "", name_key(name[:100]))
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(key)), None)


def known_names(row: Row) -> int:
    # "duplicate" and 相似 are labels as well as names, so they prove nothing.
    return sum(role_of(cell) is not None and not is_value(cell) for cell in row.cells)


def find_header(sample: Sequence[Row], names: Sequence[str]) -> Row | None:
    """The row of column names among the first rows; `names` are those given in --columns.

    A header needs evidence of its own. Words above a column of labels are not enough: they may
    as well be a first row with a bad label, which must not vanish.
    """
    top = [row for row in sample[: _MOST_TITLE_ROWS + 1] if _may_be_header(row)]
    wanted = set(map(name_key, names))
    for row in top:
        if wanted and wanted <= set(map(name_key, row.cells)):
            return row
    headers = [
        row
        for position, row in enumerate(top)
        if _are_titles(top[:position], row)
        and _is_header(row, [below for below in sample if below.line > row.line], row is sample[0])
    ]
    return max(headers, key=known_names, default=None)


def _may_be_header(row: Row) -> bool:
    return row.problem is None and len(row.cells) <= MAX_COLUMNS


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    """Titles have fewer cells than the table, or stand apart from it and hold no label."""
    if all(len(_filled(row)) < len(_filled(header)) for row in above):
        return True
    apart = above[-1].line + 1 < header.line
    return apart and all(parse_label(cell) is None for row in above for cell in row.cells)


def _is_header(row: Row, below: Sequence[Row], is_first: bool) -> bool:
    cells = _filled(row)
    known = known_names(row)
    if known >= 3:
        return True
    if len(cells) >= 3 and cells == [str(number) for number in range(len(cells))]:
        return is_first  # how pandas names columns that have no names
    if any(is_value(cell) and role_of(cell) is None for cell in cells):
        return False
    if len(row.cells) == 1:
        return is_first and role_of(cells[0]) in TEXT_ROLES
    if known >= 2 or (is_first and 2 * known >= len(cells)):
        return True
    over_values = [
        cell
        for index, cell in enumerate(row.cells)
        if cell and not is_value(cell) and share(column(below, index), is_value) > 0.9
    ]
    return len(over_values) >= 2 or any(map(role_of, over_values))
