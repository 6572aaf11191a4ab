"""The tables of native/text/normalizer.cpp, from this Python's Unicode data and from OpenCC."""

import functools
import sys
import unicodedata
from itertools import accumulate, groupby

import numpy as np

from sba_infer.arrays import Tensors
from sba_infer.errors import require

SPACE, HAN, LETTER, DIGIT, SIGN = range(5)

_HAN = (
    range(0x3005, 0x3008),  # 々〆〇
    range(0x3400, 0x4DC0),
    range(0x4E00, 0xA000),
    range(0xF900, 0xFB00),
    range(0x20000, 0x40000),
)
# Unicode's default-ignorable characters outside category Cf: joiners, fillers, variation selectors.
_INVISIBLE = frozenset(
    map(
        chr,
        (
            *(0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x3164, 0xFFA0),
            *range(0x180B, 0x1810),
            *range(0xFE00, 0xFE10),
            *range(0xE0100, 0xE01F0),
        ),
    )
)
_PLAIN = {
    **dict.fromkeys("‘’‚‛‹›ʼ´′", "'"),
    **dict.fromkeys("“”„‟«»″「」『』〝〞", '"'),
    **dict.fromkeys("‐‑‒–−", "-"),
}


@functools.cache
def normalization_tables() -> Tensors:
    traits = [(_kind(char), unicodedata.combining(char)) for char in map(chr, _code_points())]
    runs = [(sum(1 for _ in run), *value) for value, run in groupby(traits)]
    ranges = np.array(runs, np.int32)
    ranges[:, 0] = ranges[:, 0].cumsum() - 1

    simplified = _simplified([chr(code) for block in _HAN for code in block])
    folds, compositions = {}, _hangul_compositions()
    for char in map(chr, _code_points()):
        if unicodedata.category(char) in ("Cn", "Co") and char not in simplified:
            continue
        if (folded := _fold(char, simplified)) != char:
            folds[char] = folded
        parts = unicodedata.decomposition(char).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", char):
            compositions.append((int(parts[0], 16), int(parts[1], 16), ord(char)))

    ends = accumulate(map(len, folds.values()))
    return {
        "ranges": ranges,
        "folds": np.array(list(zip(map(ord, folds), ends, strict=True)), np.int32),
        "folded": np.array([ord(char) for char in "".join(folds.values())], np.int32),
        "compositions": np.array(compositions, np.int32),
    }


def has_chinese(text: str) -> bool:
    return not text.isascii() and any(_kind(char) == HAN for char in text)


def _code_points() -> range:
    return range(sys.maxunicode + 1)


def _kind(char: str) -> int:
    category = unicodedata.category(char)
    if category in ("Lo", "Lm", "Nl", "Cn") and any(ord(char) in block for block in _HAN):
        return HAN
    if char.isspace() or category == "Cc":
        return SPACE
    return LETTER if category[0] in "LM" else DIGIT if category == "Nd" else SIGN


def _fold(text: str, simplified: dict[str, str]) -> str:
    """A character's normal form, left decomposed: the native core composes whole chunks."""
    category = unicodedata.category(text)
    if category == "Cs":
        return "\ufffd"  # half a character, which no UTF-8 output could hold
    if category == "Cf" or text in _INVISIBLE:
        return ""
    if "가" <= text <= "힣":
        return text  # it would only be composed again
    for _ in range(3):  # each step can leave work for another: ℡ is TEL, then tel
        text = "".join(_PLAIN.get(char, simplified.get(char, char)) for char in text)
        text = unicodedata.normalize("NFKD", text).casefold()
    return text


def _simplified(chars: list[str]) -> dict[str, str]:
    # A line each, so that OpenCC converts characters and not phrases.
    converted = require("opencc", "train").OpenCC("t2s").convert("\n".join(chars)).split("\n")
    return {char: new for char, new in zip(chars, converted, strict=True) if new != char}


def _hangul_compositions() -> list[tuple[int, int, int]]:
    """Unicode gives these by a formula, so unicodedata.decomposition() lacks them."""
    compositions = []
    for syllable in map(chr, range(ord("가"), ord("힣") + 1)):
        letters = unicodedata.normalize("NFD", syllable)
        first = unicodedata.normalize("NFC", letters[:-1])
        compositions.append((ord(first), ord(letters[-1]), ord(syllable)))
    return compositions
