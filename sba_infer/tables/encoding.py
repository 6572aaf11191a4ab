"""Which encoding a text file is in."""

import codecs
import re
from typing import IO

from sba_infer.errors import InputError
from sba_infer.tables.messages import quoted
from sba_infer.tables.rows import share

# Bytes that do not decode become this lone surrogate, which no valid text has. Decoding then
# goes on, so that the damage is reported with its line and can be skipped like any bad row.
UNDECODABLE = "\udcff"
MARK_UNDECODABLE = "sba_infer.tables.mark"
codecs.register_error(MARK_UNDECODABLE, lambda error: (UNDECODABLE, error.end))

_WINDOW = 1 << 16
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


def find_encoding(stream: IO[bytes], name: str, requested: str | None) -> str:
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

    while window and window.isascii():
        window = stream.read(_WINDOW)
    window += stream.read(_WINDOW)
    if _is_utf8(window):
        return "utf-8"
    if _is_gb18030(window):
        return "gb18030"
    raise InputError(
        f"{name} is not text in UTF-8, UTF-16 or GB18030. Save it as UTF-8, or name its "
        "encoding with --encoding (such as cp1252 or big5)."
    )


def _codec(requested: str) -> str:
    try:
        b"a".decode(requested, MARK_UNDECODABLE)  # refuses codecs such as "hex" and "idna" too
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quoted(requested)} is not known. Try utf-8, utf-16, gb18030 or cp1252."
        ) from None
    name = codecs.lookup(requested).name
    # Files said to be in GB2312 or GBK often use characters of their superset.
    return {"gb2312": "gb18030", "gbk": "gb18030", "utf-32": "utf-32-le"}.get(name, name)


def _decoded(window: bytes, encoding: str) -> str:
    return codecs.getincrementaldecoder(encoding)(MARK_UNDECODABLE).decode(window)


def _utf16(window: bytes) -> str | None:
    """UTF-16 has a NUL in every line end, but other text can have a stray one too."""
    if b"\0" not in window:
        return None
    shares = {name: share(_decoded(window, name), _is_everyday) for name in _UTF16}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.6 else None


def _is_utf8(window: bytes) -> bool:
    """True of damaged UTF-8 too: in other encodings, few sequences are valid by chance."""
    characters = _NON_ASCII.findall(_decoded(window, "utf-8"))
    return 3 * characters.count(UNDECODABLE) <= len(characters)


def _is_gb18030(window: bytes) -> bool:
    """Nearly any bytes decode as GB18030, but only Chinese gives everyday characters."""
    characters = _NON_ASCII.findall(_decoded(window, "gb18030"))
    return share(characters, _is_everyday) >= 0.5


def _is_everyday(character: str) -> bool:
    if character.isascii():
        return character.isprintable() or character in "\t\r\n"
    # Rows A1 and A3 of GB2312 are punctuation; B0 to D7 are the 3,755 commonest characters.
    row = character.encode("gb2312", "replace")[0]
    return row in (0xA1, 0xA3) or 0xB0 <= row <= 0xD7
