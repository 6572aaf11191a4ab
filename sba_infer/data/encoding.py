"""Which encoding a text file is in."""

import codecs
import re
import unicodedata
from functools import lru_cache
from typing import IO

from sba_infer.data.messages import quoted
from sba_infer.data.rows import share
from sba_infer.errors import InputError

# Bytes that do not decode become this lone surrogate, which no valid text has. Decoding then
# goes on, so that the damage is reported with its line and can be skipped like any bad row.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "sba_infer.data.mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE, error.end))

_WINDOW = 1 << 16
_MOST_ASCII_BYTES = 1 << 26  # looked through for a byte that tells; the input may be endless
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    "\ufeff".encode("gb18030"): "gb18030",
}
_UTF16 = ("utf-16-le", "utf-16-be")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]{2}")


def find_encoding(stream: IO[bytes], name: str, requested: str | None, has_option: bool) -> str:
    """A byte-order mark decides, then the user, then the bytes themselves."""
    codec = None if requested is None else _codec(requested)
    stream.seek(0)
    window = stream.read(_WINDOW)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if window.startswith(mark):
            return encoding
    if codec == "utf-16":
        return _utf16(window) or "utf-16-le"
    if codec is not None:
        return codec
    if utf16 := _utf16(window):
        return utf16

    while window and window.isascii() and stream.tell() < _MOST_ASCII_BYTES:
        window = stream.read(_WINDOW)
    window += stream.read(_WINDOW)
    characters = _non_ascii(window, "utf-8")
    if UNDECODABLE not in characters:
        if _is_utf8_by_chance(window):
            option = ", or name its encoding with --encoding" * has_option
            raise InputError(
                f"{name} could be in UTF-8 or in GB18030. Save it as UTF-8 with a BOM{option}."
            )
        return "utf-8"
    # Nearly any bytes decode as GB18030, but only Chinese gives everyday characters.
    chinese, big5 = (_everyday_share(window, other) for other in ("gb18030", "cp950"))
    if _is_western(window):
        chinese = big5 = 0.0
    # In other encodings, few sequences are valid UTF-8 by chance. So this is damaged UTF-8.
    if 3 * characters.count(UNDECODABLE) <= len(characters) and chinese < 1:
        return "utf-8"
    if big5 > max(chinese, 0.9):
        found, likely = "seems to be in Big5", "big5"
    elif chinese >= 0.5 and _may_be_korean(window):
        found, likely = "seems to be in EUC-KR, not GB18030", "cp949"
    elif chinese >= 0.5:
        return "gb18030"
    else:
        found, likely = "is not text in UTF-8, UTF-16 or GB18030", "cp1252"
    option = f", or name its encoding, as in --encoding {likely}" * has_option
    raise InputError(f"{name} {found}. Save it as UTF-8{option}.")


def is_chinese_utf8(text: str, decoded_as: str) -> bool:
    """Whether a line came from another file, in UTF-8, that was joined to this one."""
    try:
        return _CHINESE_WORD.search(text.encode(decoded_as).decode()) is not None
    except UnicodeError:
        return False


def _codec(requested: str) -> str:
    try:
        b"a".decode(requested, MARK_UNDECODABLE)  # refuses codecs such as "hex" and "idna" too
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quoted(requested)} is not known. Try utf-8, utf-16, gb18030 or cp1252."
        ) from None
    name = codecs.lookup(requested).name
    # Files said to be in GB2312, GBK or Big5 often use characters of their superset.
    supersets = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}
    return (supersets | {"utf-32": "utf-32-le"}).get(name, name)


def _decoded(window: bytes, encoding: str) -> str:
    return codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE).decode(window)


def _utf16(window: bytes) -> str | None:
    """UTF-16 has a NUL in every line end, but other text can have a stray one too."""
    if b"\0" not in window:
        return None
    shares = {name: share(_decoded(window, name), _is_everyday) for name in _UTF16}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.6 else None


def _non_ascii(window: bytes, encoding: str) -> list[str]:
    return _NON_ASCII.findall(_decoded(window, encoding))


def _everyday_share(window: bytes, encoding: str) -> float:
    return share(_non_ascii(window, encoding), _is_everyday)


def _is_utf8_by_chance(window: bytes) -> bool:
    """A word or two of Chinese can be valid UTF-8, of a jumble of alphabets: 学习 gives ѧϰ."""
    runs = re.findall("[^\0-\x7f]{2,}", _decoded(window, "utf-8"))
    if not runs or max(map(max, runs)) > "\u07ff":
        return False
    alphabets = ({unicodedata.name(c, "")[:5] for c in run} for run in runs if max(run) > "\u017f")
    return any(len(names) > 1 for names in alphabets) and _everyday_share(window, "gb18030") == 1


def _is_western(window: bytes) -> bool:
    """Accents and curly quotes stand alone, while GB18030's characters are of two or four bytes."""
    runs = re.findall(rb"[\x81-\x84]\d[\x81-\xfe]\d|[\x80-\xff]+", window)
    return sum(len(run) == 1 for run in runs) > 0.8 * len(runs)


def _may_be_korean(window: bytes) -> bool:
    """Hangul has the codes of the first 60% of everyday Chinese, which never keeps to those."""
    characters = set(_non_ascii(window, "euc-kr"))
    return len(characters) >= 16 and share([*characters], lambda c: "가" <= c <= "힣") > 0.95


@lru_cache(1 << 14)
def _is_everyday(character: str) -> bool:
    if character.isascii():
        return character.isprintable() or character in "\t\r\n"
    if character <= "\u017f" or character in "–—€™•":  # English, as Chinese Windows saves it
        return character >= "\xa0"
    # Rows A1 and A3 of GB2312 are punctuation; B0 to D7 are the 3,755 commonest characters.
    row = character.encode("gb2312", "replace")[0]
    if row in (0xA1, 0xA3) or 0xB0 <= row <= 0xD7:
        return True
    # The 5,401 commonest traditional characters.
    return b"\xa4\x40" <= character.encode("big5", "replace") <= b"\xc6\x7e"
