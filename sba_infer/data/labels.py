"""What a cell means as a number or a label."""

import math
import re
import unicodedata

_ONE = "1 true t yes y positive pos same similar duplicate match paraphrase"
_ONE += " dup matched matching equivalent relevant related"
_ONE += " 是 真 对 對 相似 相同 匹配 重复 重複 一致 同义 同義 相关 正 正例 正样本 ✓ ✔ √"
_ZERO = "0 false f no n negative neg different dissimilar notsame notsimilar notduplicate"
_ZERO += " nonduplicate nomatch notmatch mismatch notparaphrase nonparaphrase nondup nonmatch"
_ZERO += " unmatched notmatched notmatching notequivalent irrelevant notrelevant unrelated"
_ZERO += " 錯 不重複 不同義 不相关 无关 负 负例 负样本"
_ZERO += " 否 不是 假 错 不相似 不相同 不同 不匹配 不重复 不一致 不同义 ✗ ✘ ×"
SPELLINGS = dict.fromkeys(_ONE.split(), 1.0) | dict.fromkeys(_ZERO.split(), 0.0)
_WORD_BREAK = re.compile(r"(?<=[a-z])[ _-](?=[a-z])")

# "1,000" is one in Germany and a thousand in England, so it is not read as either.
NUMBER = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}\Z)(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII)
_LONGEST_VALUE = 64


def parse_grade(cell: str) -> float | None:
    """A label, or any finite number with a decimal point or a decimal comma."""
    if cell in SPELLINGS or len(cell := cell.strip()) > _LONGEST_VALUE:
        return SPELLINGS.get(cell)
    cell = unicodedata.normalize("NFKC", cell).casefold()
    if NUMBER.fullmatch(cell) and math.isfinite(number := float(cell.replace(",", "."))):
        return number
    return SPELLINGS.get(_WORD_BREAK.sub("", cell))


def parse_label(value: object) -> float | None:
    """0.0 or 1.0 for the usual spellings, and for Python's and NumPy's bools and numbers."""
    grade = value if isinstance(value, int) else parse_grade(str(value))  # str() refuses long ints
    return float(grade == 1) if grade in (0, 1) else None


def is_value(cell: str) -> bool:
    return parse_grade(cell) is not None
