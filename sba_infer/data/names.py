"""The names of columns that are known, and the row that holds them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from sba_infer.data.cells import Row, column, share
from sba_infer.data.labels import NUMBER, is_value

# Names are matched without their case, spaces and punctuation.
QUESTION = (
    "(faq|standard|main|user|customer)?(questions?|query)|instruction|prompt"
    "|(标准|標準|用户|客户|常见|主)?(问题|問題|问句|問句|提问|问法)|(标准|標準|用户|客户)[问問]"
)
# These may also name a rating or a heading that stands beside the real text.
WEAK_TEXT = "reviews?|comment|title|subject|summary|评论|评价|标题|評論|評價|標題"
_TEXT = (
    f"{WEAK_TEXT}|text|sentence|sent|question|query|string|utterance|content|message|body"
    "|description|句子|语句|问题|问句|文本|内容|句|正文|描述|(句子|文本|评论|问题)内容|问题描述"
    "|語句|問題|內容"
)
_ROLES = {
    "first": rf"({_TEXT}|q|s|t|问)(1|a|一|left)|(1|first|left)({_TEXT})|premise|anchor"
    "|标准问题?|原句",
    "second": rf"({_TEXT}|q|s|t|问)(2|b|二|right)|(2|second|right)({_TEXT})|hypothesis|candidate"
    "|positive|(相似|扩展)问[题法句]?|改写句?",
    "text": f"{_TEXT}|{QUESTION}|texts|sentences|queries",
    "answer": "(faq|standard|bot)?answer(s|text)?|reply|responses?|output|completion"
    "|(标准|標準|机器人|客服)?(答案|回答|回复|答复)(内容)?",
    "input": "input|context|输入",
    "label": "(gold)?labels?|(is)?(duplicate|similar|same|match|paraphrase)|quality|target|gold|y"
    "|标签|标注|是否(相似|相同|匹配|重复|一致|同义)|相似|匹配|標籤|標註",
    "score": "(similarity|relatedness)?score|similarity|sim|相似度|分数|得分|评分",
    "class": "class|category|cat|intent|group|topic|sentiment|(label|class)(name|text)"
    "|(group|class|intent|category)id|(所属|问题)?(类别|分类|意图|类型)|分组|情感|類別|分類|意圖",
    "id": r"(q|u|uu|gu|pair|row|test|user|faq|ticket|case|doc|item|record|\d)?id\d?|index|idx"
    rf"|unnamed\d+|indexlevel\d|({_TEXT})[12]?id|(问题|工单)?(序号|编号)|工单(号|id)|行号|序號|編號",
}
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _ROLES.items()))
# Alone, "target" is a label, "source" a note, and "Q" anything.
_TOGETHER = {("source", "target"): ("text1", "text2")}
_TOGETHER |= dict.fromkeys([("q", "a"), ("问", "答")], ("question", "answer"))
TEXT_ROLES = ("first", "second", "text", "answer")

# Templates add these to a name, as in 问题（必填） and "Question*".
_NOTE = re.compile(r"^\*+|\*+$|[(\[【].*[)\]】]")
_DUTY = re.compile(r"\*|required|optional|mandatory|[必选選][填选選]|最多|不超过", re.IGNORECASE)
_SENTENCE = re.compile(r"^[^(（]{41}|[?？!！。]$")
_MOST_TITLE_ROWS = 20


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def bare_name(name: str) -> str:
    return _NOTE.sub("", name_key(name[:100])).strip(" *")


def squeezed(name: str) -> str:
    """A name as the patterns of known names expect it."""
    return re.sub(r"[\s_#:.-]", "", bare_name(name))


def roles_of(names: Sequence[str]) -> list[str | None]:
    """What each column is for, as far as its name says."""
    keys = list(map(squeezed, names))
    for both, meant in _TOGETHER.items():
        if all(name in keys for name in both):
            keys = [meant[both.index(key)] if key in both else key for key in keys]
    return [match and match.lastgroup for match in map(_ROLE.fullmatch, keys)]


def known_names(cells: Sequence[str]) -> int:
    # "duplicate" and 相似 are labels as well as names, so they prove nothing.
    roles = zip(cells, roles_of(cells), strict=True)
    return sum(role is not None and not is_value(cell) for cell, role in roles)


def has_names(cells: Iterable[str], names: Sequence[str]) -> bool:
    return bool(names) and {*map(bare_name, names)} <= {*map(bare_name, cells)}


def find_header(sample: Sequence[Row], names: Sequence[str]) -> tuple[Row | None, int]:
    """The header or None, and how many rows it and the titles above it take.

    The header has the `names` that --columns gives, or else the most known ones. Unknown words
    are not enough: they may as well be a first row with a bad label, which must not vanish.
    """
    top = sample[: _MOST_TITLE_ROWS + 1]
    filled = [0 if is_comment(row) else sum(map(bool, row.cells)) for row in top]
    found = [n for n, row in enumerate(top) if has_names(row.cells, names)][:1] or [
        n
        for n, row in enumerate(top)
        # Titles are narrower than the header, or stand above an empty row.
        if max(filled[:n], default=-1) < filled[n] or (row.gap and (n == 1 or filled[n] > 1))
        if _is_header(row.cells, sample[n + 1 :])
    ]
    if found:
        start = max(found, key=lambda n: known_names(top[n].cells)) + 1
    else:  # titles are then comments, or single cells that an empty row sets apart
        start = next((n for n, count in enumerate(filled) if count > 1), 0)
        start = start if start and (top[start].gap or is_comment(top[start - 1])) else 0
    return top[start - 1] if found else None, start


def implied_names(sample: Sequence[Row]) -> list[str]:
    """With no header, two columns are an FAQ if the first asks and the second does not."""
    cells, (first, second) = sample[0].cells, (column(sample, position) for position in (0, 1))
    asks = [share(top, lambda cell: cell[-1] in "?？") for top in (first[:1], first, second)]
    are_answers = second and asks[2] < 0.25 and share(second, is_value) < 0.5
    if asks[0] and asks[1] >= 0.5 and are_answers and not any(cells[2:]):
        return ["question", "answer", *cells[2:]]
    return [""] * len(cells)


def is_comment(row: Row) -> bool:
    return bool(row.cells) and row.cells[0].startswith("# ")


def _is_header(cells: Sequence[str], below: Sequence[Row]) -> bool:
    named, known = [cell for cell in cells if cell], known_names(cells)
    if named and named == [*map(str, range(len(named)))]:  # pandas' for columns that have none
        under = column(below, cells.index("0")) + column(below, len(cells) - 1)
        return len(named) > 2 or share(under, lambda cell: not is_value(cell)) > 0.9
    if not known or (known < 3 and any(map(NUMBER.fullmatch, named))):
        return False
    if len(cells) == 1:  # "question (about my bill)" is a text
        is_plain = not _NOTE.search(name_key(cells[0])) or bool(_DUTY.search(cells[0]))
        return is_plain and roles_of(cells)[0] in TEXT_ROLES
    # One known name may also be a class, such as "review", or a word in a line of prose.
    recurs = any(role and cells[p] in column(below, p) for p, role in enumerate(roles_of(cells)))
    is_regular = share(below, lambda row: len(row.cells) != len(cells)) < 0.5
    return known > 1 or (is_regular and not recurs and not any(map(_SENTENCE.search, named)))
