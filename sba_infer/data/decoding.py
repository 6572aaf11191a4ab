"""From bytes to text, and to lines."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from itertools import chain

from sba_infer.data.cells import MAX_ROW_CHARS, check_limit
from sba_infer.data.source import CHUNK_BYTES, Source
from sba_infer.errors import InputError, quoted

log = logging.getLogger(__name__)

Line = tuple[int, str]

# Bytes that do not decode become this lone surrogate, which no valid text has. Decoding then
# goes on, so that the damage is reported with its line and can be skipped like any bad row.
UNDECODABLE = "\udcff"
codecs.register_error(__name__, lambda error: (UNDECODABLE, error.end))

_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
_UTF16 = ["utf_16_le", "utf_16_be"]
# The likeliest first. Korean and Japanese are here so that they are not taken for Chinese.
_LEGACY = ["cp1252", "gb18030", "cp950", "cp932", "cp949"]
_ON_A_MAC = ["cp1252", "mac_roman", *_LEGACY[1:]]
# In charset_normalizer's measure of chaos: a place down that list, and a lead that is in doubt.
_HANDICAP, _DOUBT = 0.03, 0.1
# Files said to be in GB2312, GBK or Big5 often use characters of their superset.
_READ_AS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "utf-32": "utf-32-le"}
# A word or two in GBK can be valid UTF-8 too, of other alphabets: 学习 gives ѧϰ.
_GBK_OR_UTF8 = re.compile(rb"(?:[^A-Za-z\x80-\xff]|(?:[\xc2-\xd7][\xa1-\xbf]){2,}+)++")
_CHINESE_WORD = re.compile("[\u4e00-\u9fff]{2}")


class TextFile:
    """A source as text, with every kind of line end as a newline. It is read once."""

    def __init__(self, source: Source, encoding: str | None, has_option: bool = True) -> None:
        """`has_option`: whether --encoding applies to this file, so that errors may offer it."""
        self.name, self.suffix, self.is_legacy = source.name, source.suffix, False
        self._remedy = "Save it as UTF-8" + ", or name its encoding with --encoding" * has_option
        # A byte-order mark decides, then the user, then the first bytes beyond ASCII.
        marked = (name for name in _MARKED if source.start.startswith("\ufeff".encode(name)))
        self._codec = next(marked, None if encoding is None else _codec(encoding))
        if self._codec == "utf-16" or (not self._codec and b"\0" in source.start):
            self._codec = self._guess(source.start, _UTF16, required=bool(self._codec))
        rest, self.start = self._decoded(source.chunks), ""
        for chunk in rest:  # up to a whole line, unless that is a JSON array of rows
            self.start += chunk
            is_enough = "\n" in self.start.lstrip()[:-1] or self.start.startswith(("[{", "[["))
            if len(self.start) > (CHUNK_BYTES if is_enough else MAX_ROW_CHARS):
                break
        self.start = self.start.lstrip("\ufeff")
        self.chunks = chain([self.start], rest)

    @property
    def encoding(self) -> str:
        return (self._codec or "utf-8").upper().replace("CP950", "Big5")

    def lines(self) -> Iterator[Line]:
        """Each line's number and text. str.splitlines would also cut at form feeds and U+2028."""
        number, rest, blank = 1, "", 0
        for chunk in self.chunks:
            blank = blank + len(chunk) if chunk.isspace() else 0
            check_limit(self.name, blank, MAX_ROW_CHARS, "blank characters in a row")
            lines = (rest + chunk).split("\n")
            where = f"{self.name}, line {number}: the row"
            check_limit(where, len(lines[0]), MAX_ROW_CHARS, "characters")
            rest = lines.pop()
            yield from enumerate(lines, number)
            number += len(lines)
        if rest:
            yield number, rest

    def damage(self, text: str) -> str | None:
        """The problem with a part of the file that did not decode, or is from another file."""
        if UNDECODABLE in text:
            return f"some bytes are not {self.encoding}. {self._remedy}"
        if self.is_legacy and not text.isascii():
            as_utf8 = text.encode(self._codec or "", "replace").decode(errors="replace")
            if "\ufffd" not in as_utf8 and _CHINESE_WORD.search(as_utf8):
                return f"this row is in UTF-8, not {self.encoding}"
        return None

    def _decoded(self, chunks: Iterator[bytes]) -> Iterator[str]:
        newlines, decoder = io.IncrementalNewlineDecoder(None, translate=True), None
        for data in chunks:
            if not (self._codec or data.isascii()):
                self._codec = self._encoding_of(data := data + next(chunks, b""))
            if self._codec and not decoder:
                self.is_legacy = not self._codec.startswith("utf")
                decoder = codecs.getincrementaldecoder(self._codec)(__name__)
            yield newlines.decode(decoder.decode(data) if decoder else data.decode())
        yield newlines.decode(decoder.decode(b"", True) if decoder else "", True)

    def _encoding_of(self, data: bytes) -> str | None:
        if len(data) > CHUNK_BYTES:
            data = data.rstrip(bytes(range(128, 256)))  # its last character may be cut
        lines = [line for line in data.splitlines(keepends=True) if not line.isascii()]
        others = [line for line in lines if UNDECODABLE in line.decode(errors=__name__)]
        telling = sum(not _GBK_OR_UTF8.fullmatch(line) for line in lines)
        if lines and not telling:
            log.warning(f"{self.name} is read as UTF-8, but could be gb18030. {self._remedy}.")
        if 2 * len(others) <= telling:  # the others are then damaged rows
            return "utf-8"
        # Excel for the Mac has its own encoding, and ends lines with a carriage return alone.
        candidates = _LEGACY if b"\n" in data or b"\r" not in data else _ON_A_MAC
        return self._guess(b"".join(others), candidates, required=True)

    def _guess(self, data: bytes, candidates: list[str], required: bool) -> str | None:
        from charset_normalizer import from_bytes  # a file in UTF-8 does not wait for this

        matches = from_bytes(data, threshold=0.4, cp_isolation=candidates)
        if not matches and required:
            raise InputError(f"{self.name} is not text in a usual encoding. {self._remedy}.")
        ranked = sorted(
            (match.chaos + _HANDICAP * candidates.index(name), codecs.lookup(name).name)
            for match in matches
            for name in [min(match.could_be_from_charset, key=candidates.index)]
        )
        if len(ranked) > 1 and ranked[1][0] < ranked[0][0] + _DOUBT:
            best, second = ranked[0][1], ranked[1][1]
            log.warning(f"{self.name} is read as {best}, but could be {second}. {self._remedy}.")
        return ranked[0][1] if ranked else None


def _codec(requested: str) -> str:
    try:
        b"a".decode(requested, __name__)  # refuses codecs such as "hex" and "idna" too
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {quoted(requested)} is not known. Try utf-8, utf-16, gb18030 or cp1252."
        ) from None
    name = codecs.lookup(requested).name
    return _READ_AS.get(name, name)
