"""JSON values, one at a time, from a line or from a document of any length."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from sba_infer.data import limits
from sba_infer.data.source import TextFile
from sba_infer.errors import InputError

# Numbers stay as they were written: the text 1.50 is not the text 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_SPACE = re.compile(r"\s*")
TOO_DEEP = f"the JSON is nested more than {limits.MAX_DEPTH} deep, which is the limit"


class Item(NamedTuple):
    line: int
    value: object
    problem: str | None = None


def parse_line(number: int, text: str) -> Item:
    try:
        return Item(number, _DECODER.decode(text))
    except json.JSONDecodeError as error:
        return Item(number, None, _invalid(error))
    except RecursionError:
        return Item(number, None, TOO_DEEP)


def _invalid(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"


class Scanner:
    """Reads a document one value at a time, so that a long array is never in memory whole."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._chunks = file.chunks()
        self._text = ""
        self._position = self._dropped = 0
        self._line = 1

    @property
    def offset(self) -> int:
        return self._dropped + self._position

    def go_to(self, offset: int) -> None:
        while self._dropped + len(self._text) < offset:
            self._advance(len(self._text))
            if not self._read_more():
                break
        self._advance(offset - self._dropped)

    def peek(self) -> str:
        """The next character after any white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space
            self._advance(space.end())
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def expect(self, character: str) -> None:
        if not self.take(character):
            raise self.error(f'this is not valid JSON (Expecting "{character}")')

    def until(self, end: str) -> Iterator[None]:
        """Stops before each element of the array or the object that has been opened."""
        while not self.take(end):
            yield
            if not self.take(",") and self.peek() != end:
                raise self.error(f'this is not valid JSON (Expecting "," or "{end}")')

    def item(self) -> Item:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                # A number near the end of what has been read may go on in the next chunk.
                if end + 2 < len(self._text) or not self._read_more():
                    break
            except RecursionError:
                raise self.error(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut:
                    size = len(self._text) - self._position
                    limits.check_row_size(f"{self._file.name}, line {self._line}", size)
                if not (cut and self._read_more()):
                    self._advance(error.pos)
                    raise self.error(_invalid(error)) from None
        item = Item(self._line, value, self._file.damage(self._text[self._position : end]))
        self._advance(end)
        return item

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._file.name}, line {self._line}: {problem}. Fix the file.")

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Double the unread text, so that a long value is parsed only a few times."""
        parts = [self._text[self._position :]]
        added = 0
        while added <= len(parts[0]) and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            added += len(chunk)
        if added:
            self._dropped += self._position
            self._text, self._position = "".join(parts), 0
        return added > 0
