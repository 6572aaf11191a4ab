"""Stop words and user dictionaries."""

import logging
import os
from collections.abc import Iterable

from sba_infer.bundle import StrPath
from sba_infer.errors import require
from sba_infer.tables import read_words
from sba_infer.texts import blocks

log = logging.getLogger(__name__)

Words = StrPath | Iterable[str] | None


def word_list(source: Words, name: str) -> tuple[str, ...]:
    if isinstance(source, str | os.PathLike):
        source = read_words(source)
    given = () if source is None else source
    entries = dict.fromkeys(str(word).strip() for block in blocks(given, name) for word in block)
    if spaced := [entry for entry in entries if len(entry.split()) > 1]:
        log.warning(
            "%s: entries with a space can never match, since texts are first cut at spaces. "
            "Left out: %d, such as %r.",
            *(name, len(spaced), spaced[0]),
        )
    return tuple(entry for entry in entries if len(entry.split()) == 1)


def usual_stop_words() -> list[str]:
    """The Stopwords ISO lists for Chinese and English, which hold 不, "not" and question words."""
    words = require("stopwordsiso", "train").stopwords(["zh", "en"])
    return sorted(word for word in words if len(word.split()) == 1)
