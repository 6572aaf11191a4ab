"""Stop-word lists and user dictionaries."""

import json
import logging
import re

from sba_infer.data.columns import choose_columns
from sba_infer.data.decoding import UNDECODABLE, TextFile
from sba_infer.data.names import name_key
from sba_infer.data.source import Source, open_source
from sba_infer.data.table import ReadOptions, Table
from sba_infer.errors import InputError, counted, quoted
from sba_infer.storage import StrPath

log = logging.getLogger(__name__)

Line = tuple[int, str]

_COUNT_AND_TAG = re.compile(r"(.*?\S) +\d+ +[a-z]{1,4}")
_TAG = "[a-z]|[adnrtuvz][dgijnrstz]|nrt|nrfg|eng"
_COUNT_OR_TAG = re.compile(rf"(.*?\S) +(\d+|{_TAG})")
_CSV_ROW = re.compile(rf'("(?:[^"]|"")+"|[^",;]+)(?:[,;] ?"?(?:\d+|{_TAG}|)"?){{1,3}}')
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')
_BETWEEN_WORDS = re.compile(r"(?<=[\w\"'])[,;，；、] ?(?=[^\W\d]|[\"'])")
_JSON_START = re.compile(r'[\[{]\s*("[^"]+"|\'[^\']+\')')
_HEADER = re.compile(r'"?((stop|key)?[ _]?words?|terms?|停用词|关键词|词语|词汇|词条)"?([\t,;].*)?')
_CHINESE = re.compile("[\u3400-\u9fff]")


def read_words(path: StrPath) -> list[str]:
    """A word a line, without the count and the tag that pkuseg's and jieba's lists add.

    No line is a comment: "#" may be a stop word.
    """
    with open_source(path, "text, with a word a line") as source:
        if source.kind == "text":
            file = TextFile(source, None, has_option=False)
            lines, form = _lines(file), file.encoding
        else:
            lines, form = _cells(source), source.kind
    if lines and _JSON_START.match("".join(text for _, text in lines[:2])):
        words, form = _json_words(source.name, lines), f"JSON, {form}"
    else:
        if len(lines) > 1 and _HEADER.fullmatch(name_key(lines[0][1])):
            form += f", header {quoted(lines.pop(0)[1])}"
        words = _listed_words(source.name, lines)
    words = [word for word in map(str.strip, words) if word]
    if not words:
        raise InputError(f"{source.name} is empty.")
    log.info("%s: %s, %s", source.name, counted(len(words), "word"), form)
    return words


def _lines(file: TextFile) -> list[Line]:
    lines = []
    for number, text in enumerate(file.lines, 1):
        if UNDECODABLE in text:
            raise InputError(f"{file.name}, line {number}: {file.damage}.")
        if text := text.strip():
            lines.append((number, text))
    return lines


def _cells(source: Source) -> list[Line]:
    """The first column of a workbook or a Parquet file. A tab keeps each cell whole."""
    table = Table(source, ReadOptions(), prose=True)
    first = table.columns[0]
    if table.header and not _HEADER.fullmatch(name_key(table.header[first])):
        first = choose_columns(table, 1, "ignored").texts[0]
    return [
        (number, f"{cell}\t") for number, cell in enumerate(table.whole_column(first), 1) if cell
    ]


def _json_words(name: str, lines: list[Line]) -> list[str]:
    """Many stop-word lists are published as an array, or as an array for each language."""
    try:
        found = json.loads("\n".join(text for _, text in lines))
    except (ValueError, RecursionError) as error:
        line = lines[getattr(error, "lineno", 1) - 1][0]
        raise InputError(f"{name}, line {line}: this is not valid JSON. Fix the file.") from None
    lists = list(found.values()) if isinstance(found, dict) else [found]
    if all(isinstance(words, list) and all(isinstance(w, str) for w in words) for words in lists):
        return [word for words in lists for word in words]
    raise InputError(f"{name} is JSON, but not a list of words. Save it with a word a line.")


def _listed_words(name: str, lines: list[Line]) -> list[str]:
    texts = [text for _, text in lines]
    # "iPhone 15" and "1,000" are whole entries, unless the file shows that it has columns.
    is_jieba = any(map(_COUNT_AND_TAG.fullmatch, texts))
    is_csv = 2 * sum(_CSV_ROW.fullmatch(text) is not None for text in texts) > len(texts)

    def word(line: str) -> str:
        if "\t" in line:
            return line.partition("\t")[0].rstrip()
        if is_csv and (row := _CSV_ROW.fullmatch(line)):
            return row[1]
        match = _COUNT_AND_TAG.fullmatch(line) or _COUNT_OR_TAG.fullmatch(line)
        return match[1] if match and (is_jieba or _CHINESE.search(match[1])) else line

    words = list(map(word, texts))
    several = [n for (n, _), w in zip(lines, words, strict=True) if _BETWEEN_WORDS.search(w)]
    if len(words) == len(several) == 1:
        words = _BETWEEN_WORDS.split(words[0])
    elif 2 * len(several) > len(words):
        raise InputError(
            f"{name}, line {several[0]}: this may be several words, or a word and its notes. "
            "Put each word on a line of its own, with a tab before any notes."
        )
    return [q[1].replace('""', '"') if (q := _QUOTED.fullmatch(w)) else w for w in words]
