"""The numbers in a text, so that texts with other amounts, dates or ids can be kept apart."""

import re
import unicodedata
from decimal import Decimal
from itertools import pairwise

_DIGITS = dict(zip("零一二三四五六七八九〇两兩", [*range(10), 0, 2, 2], strict=True))
_UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_WORDS += " fifteen sixteen seventeen eighteen nineteen twenty"
_DIGITS |= {word: number for number, word in enumerate(_WORDS.split())}
_TENS = "thirty forty fifty sixty seventy eighty ninety".split()
_DIGITS |= {word: 10 * number for number, word in enumerate(_TENS, 3)}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_DIGITS |= {word: number for number, word in enumerate(_ORDINALS.split(), 1)} | {"twice": 2}
_DIGITS |= {digit: number for number, digit in enumerate("壹贰叁肆伍陆柒捌玖", 1)}  # on invoices
_UNITS |= {"拾": 10, "佰": 100, "仟": 1000, "k": 1000, "w": 10**4}
_UNITS |= {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}

_ENGLISH = "|".join(word for word in _DIGITS | _UNITS if word.isascii() and word[1:])
_CHINESE = "".join(word for word in _DIGITS | _UNITS if not word.isascii())
_PART = (
    r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)*|(?<=\d)[kw](?![a-z])"
    rf"|\b(?:{_ENGLISH})\b|[{_CHINESE}]"
)
# 一下 counts nothing, but 十一点 and 周一下午 do. "And" is inside "a hundred and five".
_NO_NUMBER = re.compile(
    rf"(?<![{_CHINESE}第周期])一(?=[下些直样起定般点共切])|(?<=[登大])陆"
    r"|(?:(?<=hundred)|(?<=thousand)) and"
)
_NUMBER = re.compile(rf"((?<!\w)-)?((?:{_PART})(?:[ -]?(?!\d)(?:{_PART})|(?<=[{_CHINESE}])\d+)*)")
_PARTS = re.compile(_PART)


def numbers_in(text: str) -> tuple[str, ...]:
    """In order: 3月4日 is not 4月3日. 3,000, 3k, 三千 and "three thousand" are one number."""
    found = _NUMBER.findall(_NO_NUMBER.sub("", unicodedata.normalize("NFKC", text).lower()))
    return tuple(sign + _value(_PARTS.findall(number)) for sign, number in found)


def _value(parts: list[str]) -> str:
    if not any(part in _UNITS for part in parts):  # digit by digit, as ids and years are
        if len(parts) == 2 and _DIGITS.get(parts[0], 0) >= 20 and 0 < _DIGITS.get(parts[1], 0) < 10:
            return str(_DIGITS[parts[0]] + _DIGITS[parts[1]])
        digits = "".join(str(_DIGITS.get(part, part)) for part in parts).replace(",", "")
        return digits.removesuffix(".00")  # 1.50 stays, since version 1.10 is not 1.1
    terms, last_unit = list[Decimal](), 1
    for before, part in pairwise(["", *parts]):
        if part.count(".") > 1 or len(part) > 20 or len(parts) > 20:
            return "".join(parts)
        if unit := _UNITS.get(part):  # it multiplies the term before it, and the smaller ones
            factor = terms.pop() if terms else Decimal(1)
            while terms and terms[-1] < unit:
                factor += terms.pop()
            terms.append((factor or 1) * Decimal(unit))
        else:
            terms.append(Decimal(_DIGITS.get(part, part.replace(",", ""))))
            last_unit = 1 if before.isascii() else _UNITS.get(before, 1)
    if parts[-1] not in _UNITS and terms[-1] < 10 <= last_unit:  # 三千五 is 3,500
        terms[-1] *= last_unit // 10
    return f"{sum(terms, Decimal(0)).normalize():f}"
