"""Keeping a spreadsheet from running a cell as a formula, in a way that can be undone."""

import re

# Apostrophes that a text already starts with are looked through. Otherwise a text that looks
# escaped would lose one when it is read back.
_FORMULA = re.compile(r"'*+(?![+-](\d++\.?\d*+|\.\d+)([eE][+-]?\d+)?\Z)([\t\r]|\s*[=+@＝＋－＠-])")


def escape(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
