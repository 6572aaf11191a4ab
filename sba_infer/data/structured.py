"""JSON, JSON Lines and YAML, and the other formats that parse into the same values."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode
from typing import Any

from sba_infer.data import exports
from sba_infer.data.cells import (
    MAX_DEPTH,
    MAX_KEYS,
    JsonFloat,
    JsonObject,
    Layout,
    NotText,
    Row,
    check_limit,
    sampled,
)
from sba_infer.data.decoding import UNDECODABLE, TextFile
from sba_infer.data.names import TEXT_ROLES, find_header, has_names, roles_of
from sba_infer.errors import InputError, quoted

_decode = json.JSONDecoder(parse_float=JsonFloat, parse_constant=JsonFloat).decode
# A bracket alone is not enough: "[urgent] refund" and "{name} has paid" are plain lines.
_START = re.compile(
    r"""\s*(\{\s*("|'[^'\n]*':|\}\s*\Z)|\[\s*(["{[]|\]\s*\Z|(null|[\d.]+)\s*,\s*"))"""
)
_STRING = re.compile(r'("([^"\\]|\\.)*+")?')
_RASA = re.compile(r"\nnlu: *\n")
_MARKDOWN = re.compile(r"#{1,2} .*\n(?s:.*?)\n#{2,3} ")
_WRAPPERS = {"data", "rows", "items", "records", "results", "list", "examples", "pairs"}


def structured_format(file: TextFile) -> str | None:
    """Returns "json", "jsonl", "yaml" or "markdown", or None for a table or plain lines."""
    if file.suffix in (".yml", ".yaml") or _RASA.search("\n" + file.start[:10_000]):
        return "yaml"
    if file.suffix in (".md", ".markdown") or _MARKDOWN.match(file.start):
        return "markdown"
    if not (_START.match(file.start) or file.suffix in (".json", ".jsonl")):
        are_strings = all(map(_STRING.fullmatch, file.start.split("\n", 200)[:200]))
        return "jsonl" if are_strings and file.suffix != ".csv" else None
    first, _, rest = file.start.strip().partition("\n")
    if rest[:1].isalpha() and file.suffix not in (".json", ".jsonl"):
        return None
    if not rest:
        return "jsonl" if file.suffix == ".jsonl" and not first.startswith("[{") else "json"
    is_row = first[0] == rest[0] == "{" or not isinstance(_parsed(0, first)[1], NotText)
    return "jsonl" if is_row else "json"


def structured_layout(file: TextFile, names: Sequence[str], format: str) -> Layout:
    form, unit, values = _values(file, names, format)
    first = list(islice(values, 200))
    objects = [exports.chat(value) for _, value in first if type(value) is dict]
    keys = [*{key: None for value in objects if isinstance(value, dict) for key in value}]
    width = mode([len(value) for _, value in first if type(value) is list] or [1])
    check_limit(file.name, max(len(keys), width), MAX_KEYS, "keys or columns")

    def rows() -> Iterator[Row]:
        for line, value in chain(first, values):
            if type(value) is dict and "messages" in value:
                value = exports.chat(value)
            cells = value if type(value) is list else [value]
            if type(value) is NotText:
                yield Row(line, [], value)
            elif keys and isinstance(value, dict):
                yield Row(line, JsonObject(value, keys))
            elif keys or type(value) is dict or len(cells) != width:
                yield Row(line, [], "this row has another shape than the first rows")
            else:
                yield Row(line, cells)

    sample, body = sampled(rows())
    header, start = (Row(0, keys), 0) if keys else find_header(sample, names)
    return Layout(f"{form}, {file.encoding}", unit, header, islice(body, start, None))


def _values(file: TextFile, names: Sequence[str], format: str) -> tuple[str, str, exports.Values]:
    """What the format is called, what its rows are counted in, and a value for each row."""
    if format == "jsonl":
        parsed = (
            (line, NotText(file.damage)) if UNDECODABLE in text else _parsed(line, text)
            for line, text in enumerate(file.lines, 1)
            if not text.isspace()
        )
        return "JSON Lines", "line", parsed
    if UNDECODABLE in (text := "".join(file.chunks)):
        line = text.count("\n", 0, text.index(UNDECODABLE)) + 1
        raise InputError(f"{file.name}, line {line}: {file.damage}.")
    if format == "markdown":
        return "Markdown", "line", exports.markdown_entries(text, file.name)
    if format == "yaml":
        document, intents = exports.parse_yaml(text, file.name)
        if intents:
            return "Rasa's YAML", "line", intents
    else:
        line, document = _parsed(0, text if text.strip() else "[]")
        if isinstance(document, NotText):
            hint = "Fix the file or, if it has a text a line, pass --format lines."
            raise InputError(f"{file.name}, line {line or 1}: {document}. {hint}")
    # A document is often on one line, so its rows are numbered as such.
    found = [*exports.bot_entries(document)] or enumerate(_rows_of(document, file.name, names), 1)
    return format.upper(), "row", iter(found)


def _parsed(line: int, text: str) -> tuple[int, Any]:
    """A JSON value or its fault, with its line. On line 0, a fault gives its own."""
    try:
        value = _decode(text)
        if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
            _check_depth([value], MAX_DEPTH)
        return line, value
    except RecursionError:
        return line, NotText(f"the JSON is nested more than {MAX_DEPTH} deep, which is the limit")
    except ValueError as error:
        cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
        return line or getattr(error, "lineno", 0), NotText(f"this is not valid JSON ({cause})")


def _check_depth(values: Iterable[Any], room: int) -> None:
    if level := [v.values() if type(v) is dict else v for v in values if type(v) in (dict, list)]:
        if not room:
            raise RecursionError
        _check_depth(chain.from_iterable(level), room - 1)


def _rows_of(document: Any, name: str, names: Sequence[str]) -> Iterable[Any]:
    """The rows of a document, by the first of the known shapes that it has."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list | dict) else [document]
    objects = {key: value for key, value in document.items() if isinstance(value, dict)}
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = [key for key, value in lists.items() if value and isinstance(value[0], dict | list)]
    # Keys such as "q1" or "summary" name no column if they stand among questions, or above rows.
    are_rows = len(objects) == len(document) and _text_keys(next(iter(objects.values())))
    texts = (
        [] if are_rows or any(k.endswith(("?", "？")) for k in document) else _text_keys(document)
    )
    if "columns" in lists and tables == ["data"]:  # pandas' "split"
        return [lists["columns"], *lists["data"]]
    if tables[1:]:
        keys = ", ".join(map(quoted, tables[:6]))
        raise InputError(f"{name} holds several lists of rows: {keys}. Save one on its own.")
    if wrappers := [key for key in (*tables, *objects, *lists) if key in _WRAPPERS]:
        return _rows_of(document[wrappers[0]], name, names)  # {"data": rows}
    if any(isinstance(document[key], str) and key not in ("message", "title") for key in texts):
        return [document]  # one row, whose lists are tags or notes
    if lists:
        return lists[tables[0]] if tables else _columns_or_groups(lists, name, names)
    if len(objects) == 1 and not texts:
        return _rows_of(next(iter(objects.values())), name, names)
    if objects and (texts or all(map(str.isdecimal, chain(*objects.values())))):
        rows: dict[str, dict[str, Any]] = {}  # pandas' {column: {row number: cell}}
        for key, cells in objects.items():
            for number, cell in cells.items():
                rows.setdefault(number, {})[key] = cell
        return rows.values()
    if objects:  # {id: row}
        key = "key" if any("id" in row for row in objects.values()) else "id"
        return [{key: id, **row} for id, row in objects.items()]
    if texts or has_names(document, names):
        return [document]
    if all(re.fullmatch(r"[\w./:#-]+", key, re.ASCII) for key in document):
        return [{"id": id, "text": text} for id, text in document.items()]
    return [{"question": question, "answer": answer} for question, answer in document.items()]


def _text_keys(members: dict[str, Any]) -> list[str]:
    return [k for k, role in zip(members, roles_of([*members]), strict=True) if role in TEXT_ROLES]


def _columns_or_groups(lists: dict[str, list[Any]], name: str, names: Sequence[str]) -> list[Any]:
    """{column: [cell]} if the keys are columns' names, or else {intent: [phrasing]}."""
    known = sum(map(bool, roles_of(list(lists))))
    are_even = len({len(cells) for cells in lists.values()}) == 1
    are_texts = all(isinstance(cell, str) for cells in lists.values() for cell in cells)
    if has_names(lists, names) or 2 * known > len(lists) or len(lists) == 1 or not are_texts:
        if not are_even:
            raise InputError(f"{name} holds lists of different lengths, which cannot be columns.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if are_even and not names and (known or len(lists) == 2):
        keys = ", ".join(map(quoted, islice(lists, 6)))
        raise InputError(
            f"{name} holds lists of one length, so {keys} could be columns or intents. Name the "
            "columns with --columns or, if they are intents, pass --columns text,intent."
        )
    return [{"text": text, "intent": intent} for intent, texts in lists.items() for text in texts]
