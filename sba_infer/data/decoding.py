"""From bytes to text, and to lines."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain

from sba_infer.data.cells import check_limit
from sba_infer.data.source import START_BYTES, Source
from sba_infer.errors import InputError, quoted

MAX_ROW_CHARS = 4_000_000
# Bytes that do not decode become this lone surrogate, which no valid text has. Decoding then
# goes on, so that the damage is reported with its line and can be skipped like any bad row.
UNDECODABLE = "\udcff"
codecs.register_error(__name__, lambda error: (UNDECODABLE, error.end))

_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "gb18030")
# The likeliest stand first. Japanese and Korean are here so that they are not taken for Chinese.
_WIDE = ["utf_8", "utf_16_le", "utf_16_be"]
_LEGACY = ["cp1252", "gb18030", "cp950", "cp932", "cp949"]
_HANDICAP = 0.03  # for each place down that list, in charset_normalizer's measure of chaos
# Files said to be in GB2312, GBK or Big5 often use characters of their superset.
_READ_AS = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}
_READ_AS |= {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class TextFile:
    """A source as text, read once as `chunks` or as `lines`. Every line end becomes a newline."""

    def __init__(self, source: Source, encoding: str | None, has_option: bool = True) -> None:
        """`has_option` says whether --encoding applies to this file, so that errors offer it."""
        self.name, self.suffix = source.name, source.suffix
        remedy = "Save it as UTF-8" + ", or name its encoding with --encoding" * has_option
        marked = (name for name in _MARKED if source.start.startswith("\ufeff".encode(name)))
        if not (codec := next(marked, encoding) or _detected(source.start)):
            raise InputError(f"{self.name} is not text in a usual encoding. {remedy}.")
        try:
            b"a".decode(codec, __name__)  # refuses codecs such as "hex" and "idna" too
        except (LookupError, ValueError):
            advice = "Try utf-8, utf-16, gb18030 or cp1252."
            raise InputError(f"--encoding {quoted(codec)} is not known. {advice}") from None
        codec = _READ_AS.get(name := codecs.lookup(codec).name, name)
        self.encoding = codec.upper().replace("CP950", "Big5")
        self.damage = f"some bytes are not {self.encoding}. {remedy}"  # where UNDECODABLE stands
        chunks = _decoded(source.chunks, codec)
        self.start = next(chunks)
        self.chunks = chain([self.start], chunks)
        self.lines = chain.from_iterable(map(io.StringIO, self._blocks()))
        if 10 * self.start.count("\0") > len(self.start):
            raise InputError(f"{self.name} is not {self.encoding} text. {remedy}.")

    def _blocks(self) -> Iterator[str]:
        number, rest = 1, ""
        for chunk in self.chunks:
            block, newline, rest = (rest + chunk).rpartition("\n")
            yield block + newline
            number += chunk.count("\n")
            check_limit(f"{self.name}, line {number}: it", len(rest), MAX_ROW_CHARS, "characters")
        yield rest


def _decoded(chunks: Iterator[bytes], codec: str) -> Iterator[str]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(codec)(__name__), True)
    for data in chunks:  # files that were joined have byte-order marks anywhere
        yield decoder.decode(data).replace("\ufeff", "")
    yield decoder.decode(b"", True)


def _detected(start: bytes) -> str | None:
    """UTF-8 with a few damaged bytes is still UTF-8, so that those are reported with their line."""
    text, has_nul = start.decode(errors=__name__), 0 in start
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if 2 * text.count(UNDECODABLE) <= beyond_ascii and not has_nul:
        return "utf_8"
    from charset_normalizer import from_bytes  # a file in UTF-8 does not wait for it

    names = _WIDE * has_nul + _LEGACY + ["mac_roman"] * (b"\n" not in start and b"\r" in start)
    # The last line may be cut inside a character.
    lines = start.splitlines(keepends=True)[: None if len(start) < START_BYTES else -1]
    telling = b"".join(line for line in lines if not line.isascii())
    found = from_bytes(start if has_nul else telling or start, cp_isolation=names)
    best = min(found, key=lambda m: m.chaos + _HANDICAP * names.index(m.encoding), default=None)
    return best.encoding if best else None
