"""Results as people and programs see them."""

import io
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TextIO, TypeVar

import click

from sba_infer.data.writing import escape
from sba_infer.errors import InputError

T = TypeVar("T")

# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_LINE_BREAK = re.compile("[\r\n\u2028\u2029]+|\t")


def printable(text: str) -> str:
    """Escapes what a terminal would act on, in the way that JSON does."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_unencodable() -> None:
    """On a terminal that is not UTF-8, what it cannot show is escaped, and ends no command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors != "backslashreplace":
            stream.reconfigure(errors="backslashreplace")


def stdout() -> TextIO:
    if sys.stdout is None:
        raise InputError("Standard output is closed. To discard it, send it to /dev/null.")
    return sys.stdout


def cell(value: object) -> str:
    """Returns a value as people read it, on one line."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    text = str(value)
    return text if text.isprintable() else printable(_LINE_BREAK.sub(" ", text))


def print_json(value: object) -> None:
    click.echo(_json(_is_utf8(), value))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    out, rows = stdout(), [header, *rows] if header else rows
    table = [list(map(cell, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded = (text + " " * (n - _width(text)) for text, n in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip(), out)


def print_rows(rows: Iterable[Mapping[str, object]], as_json: bool) -> None:
    """Prints each row as it comes: as JSON Lines, or separated by tabs under a header."""
    out = stdout()  # first, since Ray redirects it while it yields the rows
    line = partial(_json, _is_utf8()) if as_json else partial(_tabbed, out.isatty())
    for number, row in enumerate(rows):
        if not (number or as_json):
            out.write(line(dict(zip(row, row, strict=True))) + "\n")
        out.write(line(row) + "\n")
    out.flush()


def print_figures(figures: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print_json(figures)
    else:
        print_table(None, figures.items())


def progress(rows: Iterable[T], unit: str, shown: bool = True) -> Iterable[T]:
    """Shows a bar on standard error, if that is a terminal and the work takes over a second."""
    from tqdm import tqdm  # too slow to import for one pair

    bar: Iterable[T] = tqdm(
        rows, unit=f" {unit}", delay=1, leave=False, disable=None if shown else True
    )
    return bar


def _is_utf8() -> bool:
    return (stdout().encoding or "utf-8").lower() == "utf-8"


def _json(is_utf8: bool, value: object) -> str:
    # Programs read JSON as UTF-8, of which ASCII is a part and a local encoding is not.
    return printable(json.dumps(value, ensure_ascii=not is_utf8))


def _tabbed(is_terminal: bool, row: Mapping[str, object]) -> str:
    return "\t".join(
        _for_a_program(cell(value)) if isinstance(value, str) and not is_terminal else cell(value)
        for value in row.values()
    )


def _for_a_program(text: str) -> str:
    """A file or a pipe may end up in a spreadsheet. Only an opening quote needs CSV's quoting."""
    return '"' + text.replace('"', '""') + '"' if text.lstrip().startswith('"') else escape(text)


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
