"""Where the rows are in a JSON document: an array, or an object in one of the usual shapes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from sba_infer.data import limits
from sba_infer.data.header import TEXT_ROLES, name_key, role_of
from sba_infer.data.json_scanner import TOO_DEEP, Item, Scanner
from sba_infer.data.messages import quoted
from sba_infer.data.source import TextFile
from sba_infer.errors import InputError

_WRAPPER_NOTES = {"message", "title", "comment"}
_WRAPPED = {"data", "rows", "items", "records", "results", "list", "examples", "pairs"}


def document_items(file: TextFile) -> Callable[[], Iterator[Item]]:
    """From the top on each call. They are numbered as rows: a document is often on one line."""
    scanner = Scanner(file)
    is_array = scanner.peek() == "["
    members = None if is_array else _Outline(file, scanner).value(0)
    is_alone = not is_array and not scanner.peek()

    def items() -> Iterator[Item]:
        if is_array:
            return _whole_array(file)
        if is_alone and isinstance(members, dict):
            rows = unwrapped(members, file.name)
            return (row if isinstance(row, Item) else Item(0, row) for row in rows)
        return _sequence(file)

    return lambda: (item._replace(line=number) for number, item in enumerate(items(), 1))


def _whole_array(file: TextFile) -> Iterator[Item]:
    scanner = Scanner(file)
    scanner.expect("[")
    yield from (scanner.item() for _ in scanner.until("]"))
    if scanner.peek():
        raise scanner.error("there is more after the end of the JSON array")


def _sequence(file: TextFile) -> Iterator[Item]:
    """Indented objects, one after another, as jq prints them."""
    scanner = Scanner(file)
    while scanner.peek():
        yield scanner.item()


class _StoredRows(Iterable[Item]):
    """An array of objects or arrays, which stays in the file until it is read."""

    def __init__(self, file: TextFile, offset: int) -> None:
        self._file, self._offset = file, offset

    def __iter__(self) -> Iterator[Item]:
        scanner = Scanner(self._file)
        scanner.go_to(self._offset)
        return (scanner.item() for _ in scanner.until("]"))


class _Outline:
    """Reads a value into memory, all but its arrays of rows."""

    def __init__(self, file: TextFile, scanner: Scanner) -> None:
        self._file, self._scanner = file, scanner
        self._left_out = 0

    def value(self, depth: int) -> object:
        scanner = self._scanner
        if depth > limits.MAX_DEPTH:
            raise scanner.error(TOO_DEEP)
        if scanner.take("{"):
            return {self._key(): self.value(depth + 1) for _ in scanner.until("}")}
        if not scanner.take("["):
            return self._whole()
        if scanner.peek() not in ("{", "["):
            return [self._whole() for _ in scanner.until("]")]
        start = scanner.offset
        for _ in scanner.until("]"):
            scanner.item()
        self._left_out += scanner.offset - start
        return _StoredRows(self._file, start)

    def _key(self) -> object:
        if self._scanner.peek() != '"':
            raise self._scanner.error("this is not valid JSON (Expecting a name in quotes)")
        key = self._whole()
        self._scanner.expect(":")
        return key

    def _whole(self) -> object:
        item = self._scanner.item()
        if item.problem:
            raise self._scanner.error(item.problem)
        if self._scanner.offset - self._left_out > limits.MAX_JSON_OBJECT_CHARS:
            raise InputError(
                f"{self._file.name} is one JSON object with more than the limit of "
                f"{limits.MAX_JSON_OBJECT_CHARS:,} characters. Save it as JSON Lines."
            )
        return item.value


def unwrapped(members: dict[str, Any], name: str) -> Iterable[object]:
    """The rows of an object: its outermost array of rows, or columns, or keyed rows, or itself."""
    if _is_row(members):
        return [members]
    level = [members]
    while level:
        tables = [(o, key) for o in level for key, value in o.items() if _is_table(value)]
        if len(tables) > 1:
            keys = ", ".join(quoted(key) for _, key in tables[:6])
            raise InputError(
                f"{name} holds several lists of rows: {keys}. Save the one to read on its own."
            )
        if tables:
            owner, key = tables[0]
            first = next(iter(owner[key]))
            has_names = isinstance(first.value if isinstance(first, Item) else first, list)
            has_names &= key != "columns" and isinstance(owner.get("columns"), list)
            return chain([owner["columns"]] if has_names else [], owner[key])
        level = [value for o in level for value in o.values() if isinstance(value, dict)]
    return _without_array(members, name)


def _is_table(value: object) -> bool:
    if isinstance(value, list) and value:
        return isinstance(value[0], dict | list)
    return isinstance(value, _StoredRows)


def _is_row(members: dict[str, Any]) -> bool:
    """Whether it has a text of its own, and so its lists are tags or notes rather than rows."""
    texts = {name_key(key) for key, value in members.items() if isinstance(value, str)}
    nested = {name_key(key) for key, value in members.items() if isinstance(value, Iterable)}
    if any(key in _WRAPPED or role_of(key) == "text" for key in nested - texts):
        return False
    return any(role_of(key) in TEXT_ROLES for key in texts - _WRAPPER_NOTES)


def _without_array(members: dict[str, Any], name: str) -> Iterable[object]:
    values = members.values()
    if all(isinstance(value, dict) for value in values):
        numbers = dict.fromkeys(chain.from_iterable(values))
        if all(number.isdecimal() for number in numbers):  # pandas keys a column's cells so
            limits.check_width(name, len(members))
            return ({key: cells.get(n) for key, cells in members.items()} for n in numbers)
        if len(members) > 1:
            return values
    elif all(key.isdecimal() for key in members):
        return values
    lists = {key: value for key, value in members.items() if isinstance(value, list)}
    if lists:
        if len(set(map(len, lists.values()))) > 1:
            raise InputError(
                f"{name} holds lists of different lengths, which cannot be columns. "
                "Save it with an object for each row."
            )
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
    inner = [value for value in values if isinstance(value, dict)]
    return _without_array(inner[0], name) if len(inner) == 1 else [members]
