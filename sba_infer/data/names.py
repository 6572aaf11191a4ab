"""What column names mean, and which row, if any, holds them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from sba_infer.data.cells import MAX_COLUMNS, Row, column, share
from sba_infer.data.labels import is_value, parse_label

_TEXT = (
    "instruction|prompt|text|sentence|sent|question|query|string|utterance|review|comment|content|title|message"
    "|句子|语句|问题|问句|文本|内容|评论|评价|标题|提问|句|(用户|客户)(问题?|提问)"
    "|(句子|文本|评论|问题)内容|问题描述|語句|問題|問句|內容|評論|評價|標題"
)
_ROLES = {
    "first": rf"({_TEXT}|q|s|t|问)(1|a|一|left)|(1|first|left)({_TEXT})|premise|anchor"
    "|标准问题?|原句",
    "second": rf"({_TEXT}|q|s|t|问)(2|b|二|right)|(2|second|right)({_TEXT})|hypothesis|candidate"
    "|positive|(相似|扩展)问[题法句]?|改写句?",
    "text": f"{_TEXT}|texts|sentences|questions|queries|reviews",
    "answer": "answers?|output|completion|reply|response|答案|回答|回复",
    "input": "input|context|输入",
    "label": "(gold)?labels?|(is)?(duplicate|similar|same|match|paraphrase)|quality|target|gold|y"
    "|标签|标注|是否(相似|相同|匹配|重复|一致|同义)|相似|匹配|標籤|標註",
    "score": "(similarity|relatedness)?score|similarity|sim|相似度|分数|得分|评分",
    "class": "class|category|cat|intent|group|topic|sentiment|(label|class)(name|text)"
    "|(group|class|intent|category)id|(所属|问题)?(类别|分类|意图|类型)|分组|情感|類別|分類|意圖",
    "id": r"(q|u|uu|gu|pair|row|test|user|\d)?id\d?|index|idx|unnamed\d+|indexlevel\d"
    f"|({_TEXT})[12]?id|序号|编号|行号|序號|編號",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
# Alone, "target" is a label, "source" a note, and "Q" anything.
_TOGETHER = (
    {"source": "first", "target": "second"},
    {"q": "text", "a": "answer"},
    {"问": "text", "答": "answer"},
)
TEXT_ROLES = ("first", "second", "text", "answer")

_NAME_WORD = rf"{_TEXT}|answer|label|class|category|intent|group|答案|标签|类别|分类|意图|类型"
_NAME_WORD += "|subject|body|description|summary|主题|正文|描述"
_LIKE_A_NAME = re.compile(rf"(\w{{1,12}}[ _-]?){{0,2}}({_NAME_WORD})s?[ _-]?(\d|a|b|name)?")
_IDENTIFIER = re.compile(r"[A-Za-z]+(_[A-Za-z0-9]+)+|[A-Za-z][a-z]*([A-Z][a-z]+)+\d?")
_ID = re.compile(r"[A-Za-z]+([ _](id|ID)|I[dD])")

# What templates add to a name, as in 问题（必填） and "Question*".
_NOTE = re.compile(r"^\*+|\*+$|[(\[【].*[)\]】]")
_DUTY = re.compile(r"\*|required|optional|mandatory|[必选選][填选選]|最多|不超过")

_LONGEST_NAME = 20  # of those that are taken for one on little other evidence
_MOST_TITLE_ROWS = 20


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def bare_name(name: str) -> str:
    return _NOTE.sub("", name_key(name[:100])).strip(" *")


def role_of(name: str) -> str | None:
    key = re.sub(r"[\s_#:.()-]", "", name_key(name[:100]))
    return next((role for role, pattern in _PATTERNS.items() if pattern.fullmatch(key)), None)


def roles_of(names: Sequence[str]) -> list[str | None]:
    keys = [name_key(name[:100]) for name in names]
    joint = {
        key: role for both in _TOGETHER if both.keys() <= {*keys} for key, role in both.items()
    }
    roles = [joint.get(key) or role_of(key) for key in keys]
    # A name with a note yields to one without. Alone, it may as well be a text.
    noted = (role_of(bare_name(k)) if len(keys) > 1 or _DUTY.search(k) else None for k in keys)
    return [role or (None if n in roles else n) for role, n in zip(roles, noted, strict=True)]


def known_names(row: Row) -> int:
    # "duplicate" and 相似 are labels as well as names, so they prove nothing.
    roles = zip(row.cells, roles_of(row.cells), strict=True)
    return sum(role is not None and not is_value(cell) for cell, role in roles)


def _is_like_a_name(cell: str) -> bool:
    """Such as "Customer question", which may as well be a text."""
    return len(cell) <= 30 and bool(role_of(cell) or _LIKE_A_NAME.fullmatch(name_key(cell)))


def has_names(row: Row, names: Sequence[str]) -> bool:
    found = {*map(name_key, row.cells), *map(bare_name, row.cells)}
    return bool(names) and set(map(name_key, names)) <= found


def find_header(sample: Sequence[Row], names: Sequence[str]) -> Row | None:
    """The row of column names among the first rows; `names` are those given in --columns.

    A header needs evidence of its own. Words above a column of labels are not enough: they may
    as well be a first row with a bad label, which must not vanish.
    """
    headers, start = [], _start_of_table(sample)
    for position, row in enumerate(sample[: _MOST_TITLE_ROWS + 1]):
        if row.problem or len(row.cells) > MAX_COLUMNS:
            continue
        if has_names(row, names):
            return row
        above, below = sample[:position], sample[position + 1 :]
        is_first = position == 0 or (position == start and len(row.cells) == 1)
        if (is_first or _are_titles(above, row)) and _is_header(row, below, is_first):
            headers.append(row)
    return max(headers, key=known_names, default=None)


def count_titles(sample: Sequence[Row], header: Row | None) -> int:
    """The rows above the table. In a single column with no header, they are texts like any."""
    if header:
        return len(list(takewhile(lambda row: row.line < header.line, sample)))
    start = _start_of_table(sample)
    return start if start and len(_filled(sample[start])) > 1 else 0


def _start_of_table(sample: Sequence[Row]) -> int:
    """Where it starts by its look alone: below comments, or below single cells and a gap."""
    titles = list(takewhile(_may_be_title, sample[:_MOST_TITLE_ROWS]))
    if all(len(row.cells) == 1 for row in sample[: _MOST_TITLE_ROWS + 1]):
        titles = list(takewhile(_is_comment, titles)) or [*sample[:1]]  # the rest are texts
    if len(sample) < len(titles) + 2:
        return 0
    first, second = sample[len(titles) : len(titles) + 2]
    return len(titles) if (first.gap and not second.gap) or all(map(_is_comment, titles)) else 0


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _may_be_title(row: Row) -> bool:
    cells = _filled(row)
    return _is_comment(row) or (len(cells) == 1 and not is_value(cells[0]) and '"' not in cells[0])


def _is_comment(row: Row) -> bool:
    """A row that starts with "# " and does not have the table's cells."""
    is_short = row.problem is not None or len(_filled(row)) == 1
    return is_short and bool(row.cells) and row.cells[0].startswith("# ")


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    """Titles have fewer cells than the header, or stand apart from it and hold no label."""
    if all(len(_filled(row)) < len(_filled(header)) for row in above):
        return True
    return header.gap > 0 and all(parse_label(cell) is None for row in above for cell in row.cells)


def _recurs_as_a_class(row: Row, below: Sequence[Row]) -> bool:
    """Whether what looks like a name, such as "review", is in its column of other rows too."""
    others = [other for other in below if other.cells != row.cells]
    return any(role_of(cell) and cell in column(others, i) for i, cell in enumerate(row.cells))


def _is_data(cell: str, below: Sequence[str]) -> bool:
    if cell in ("n", "N") and below and not {"y", "n"} & {other.lower() for other in below}:
        return False  # the name of a count, not the label "no"
    return is_value(cell) and role_of(cell) is None


def _is_header(row: Row, below: Sequence[Row], is_first: bool) -> bool:
    cells = _filled(row)
    known = known_names(row)
    if known >= 3:
        return True
    if len(row.cells) > 1 and cells == [str(number) for number in range(len(cells))]:
        # How pandas names columns that have no names. Above labels, "0,1" may as well be a row.
        under = [cell for p, name in enumerate(row.cells) if name for cell in column(below, p)]
        return is_first and (len(cells) > 2 or share(under, lambda cell: not is_value(cell)) > 0.9)
    if any(_is_data(cell, column(below, index)) for index, cell in enumerate(row.cells)):
        return False
    if len(row.cells) == 1:
        return is_first and roles_of(cells)[0] in TEXT_ROLES
    if known >= 2:
        return True
    if _recurs_as_a_class(row, below):
        return False
    over_values = [
        cell
        for index, cell in enumerate(row.cells)
        if cell and not is_value(cell) and share(column(below, index), is_value) > 0.9
    ]
    if len(over_values) >= 2 or any(role_of(cell) or _ID.fullmatch(cell) for cell in over_values):
        return True
    # Where a header is expected, less will do.
    is_regular = sum(len(other.cells) == len(row.cells) for other in below) > 0.9 * len(below)
    return is_first and (
        2 * known >= len(cells)
        or (known > 0 and is_regular and max(map(len, cells)) <= _LONGEST_NAME)
        or all(_IDENTIFIER.fullmatch(cell) and _is_like_a_name(cell) for cell in cells)
    )


def doubt_about_first_row(
    sample: Sequence[Row], columns: list[int], texts: list[int], label: int | None
) -> str | None:
    """Why the first row may be a header whose names mean nothing to us."""
    (_, first, *_), *rest = sample
    if len(columns) == 1 or any(map(is_value, first)):
        return None
    if any(share(column(rest, p), is_value) > 0.9 for p in columns if p not in texts and first[p]):
        return "has a word where the others have numbers or labels"
    if all(_is_like_a_name(first[position]) for position in columns):
        return "looks like the names of columns"
    if label is not None and len(rest) > 5 and max(map(len, first)) <= _LONGEST_NAME:
        sizes = Counter(column(rest, label))
        if first[label] not in sizes and 1 not in sizes.values():
            return "has the only label that no other row has"
    return None
