"""JSON, JSON Lines and YAML, and the other formats that parse into the same values."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from statistics import mode
from typing import Any

from sba_infer.data.cells import (
    MAX_DEPTH,
    MAX_KEYS,
    JsonFloat,
    JsonObject,
    Layout,
    Row,
    below,
    check_limit,
    sampled,
)
from sba_infer.data.decoding import UNDECODABLE, TextFile
from sba_infer.data.exports import bot_rows, chat_row, markdown_rows, parse_yaml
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
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep, which is the limit"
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
    is_row = not _parsed(0, first).problem or first[0] == rest[0] == "{"  # it may be the broken one
    return "jsonl" if is_row else "json"


def structured_layout(file: TextFile, names: Sequence[str], format: str) -> Layout:
    if format == "jsonl":
        parsed = (
            Row(line, None, file.damage(text)) if UNDECODABLE in text else _parsed(line, text)
            for line, text in file.lines()
            if text.strip()
        )
        return _layout(file, "JSON Lines", "line", map(chat_row, parsed), names)
    if damage := file.damage(text := "".join(file.chunks)):
        line = text.count("\n", 0, text.index(UNDECODABLE)) + 1
        raise InputError(f"{file.name}, line {line}: {damage}.")
    if format == "markdown":
        return _layout(file, "Markdown", "line", markdown_rows(text, file.name), names)
    if format == "yaml":
        document, intents = parse_yaml(text, file.name)
        if intents:
            return _layout(file, "Rasa's YAML", "line", intents, names)
    else:
        line, document, problem, *_ = _parsed(0, text if text.strip() else "[]")
        if problem:
            hint = "Fix the file or, if it has a text a line, pass --format lines."
            raise InputError(f"{file.name}, line {line or 1}: {problem}. {hint}")
    # A document is often on one line, so its rows are numbered as such.
    rows = list(bot_rows(document)) or map(Row, count(1), _rows_of(document, file.name, names))
    return _layout(file, format.upper(), "row", map(chat_row, rows), names)


def _parsed(line: int, text: str) -> Row:
    """A row with one JSON value in place of its cells. A document's fault gives it its line."""
    try:
        value = _decode(text)
    except RecursionError:
        return Row(line, None, _TOO_DEEP)
    except ValueError as error:
        cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
        return Row(line or getattr(error, "lineno", 0), None, f"this is not valid JSON ({cause})")
    is_deep = text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value)
    return Row(line, None, _TOO_DEEP) if is_deep else Row(line, value)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level)
        level = [each for each in chain.from_iterable(inner) if type(each) in (dict, list)]
    return bool(level)


def _layout(
    file: TextFile, form: str, unit: str, rows: Iterator[Row], names: Sequence[str]
) -> Layout:
    """The table that rows make which each hold one value: an object, an array or a text."""
    first = list(islice(rows, 200))
    keys = [*{key: None for row in first if isinstance(row.cells, dict) for key in row.cells}]
    width = mode([len(row.cells) for row in first if isinstance(row.cells, list)] or [1])
    check_limit(file.name, max(len(keys), width), MAX_KEYS, "keys or columns")

    def fitted(row: Row) -> Row:
        line, value, problem, _, _ = row
        cells = value if isinstance(value, list) else [value]
        if problem or value is None:
            return Row(line, [], problem)
        if isinstance(value, dict) != bool(keys) or not (keys or len(cells) == width):
            return Row(line, [], "this row has another shape than the first rows")
        return Row(line, JsonObject(value, keys) if keys else cells)

    sample, rows = sampled(map(fitted, chain(first, rows)))
    header = Row(0, keys) if keys else find_header([r for r in sample if r.cells], names)
    return Layout(f"{form}, {file.encoding}", unit, header, below(header, rows))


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
