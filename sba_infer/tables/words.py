"""Stop-word lists and user dictionaries."""

import json
import re
from contextlib import suppress

from sba_infer.errors import InputError
from sba_infer.tables.messages import counted, log
from sba_infer.tables.rows import trimmed
from sba_infer.tables.source import DataPath, TextFile, open_source

_COUNT_AND_TAG = re.compile(r"(.*?\S) +\d+ +[a-z]{1,4}")
_COUNT_OR_TAG = re.compile(r"(.*?\S) +(\d+|[a-z]|[adnrtuvz][dgijnrstz]|nrt|nrfg|eng)")
_CHINESE = re.compile("[\u3400-\u9fff]")


def read_words(path: DataPath, encoding: str | None = None) -> list[str]:
    """A word a line, without the count and the tag that pkuseg's and jieba's lists add.

    No line is a header or a comment, and nothing is quoted: "#" and "text" may be stop words.
    """
    with open_source(path) as source:
        if source.kind != "text":
            raise InputError(f"{source.name} is not a text file. Save it as one, a word a line.")
        file = TextFile(source, encoding)
        lines = []
        for number, text in file.lines():
            if damage := file.damage(text):
                raise InputError(f"{file.name}, line {number}: {damage}. Fix the line.")
            if text := trimmed(text):
                lines.append(text)
    if not lines:
        raise InputError(f"{file.name} is empty.")
    words = _json_words(lines) or _listed_words(lines)
    log.info("%s: %s, %s", file.name, counted(len(words), "word"), file.encoding.upper())
    return words


def _json_words(lines: list[str]) -> list[str]:
    """The words of a JSON array, the form in which many stop-word lists are published."""
    if lines[0].startswith("["):
        with suppress(ValueError, RecursionError):
            words = json.loads("\n".join(lines))
            if all(isinstance(word, str) for word in words):
                return [word for word in map(trimmed, words) if word]
    return []


def _listed_words(lines: list[str]) -> list[str]:
    # "iPhone 15" and "vitamin c" are whole entries, unless the file shows that it is jieba's.
    is_jieba = any(map(_COUNT_AND_TAG.fullmatch, lines))

    def word(line: str) -> str:
        if "\t" in line:
            return line.partition("\t")[0].rstrip()
        match = _COUNT_AND_TAG.fullmatch(line) or _COUNT_OR_TAG.fullmatch(line)
        return match[1] if match and (is_jieba or _CHINESE.search(match[1])) else line

    return list(map(word, lines))
