"""Numbers and dates as a spreadsheet shows them."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from sba_infer.data.cells import Formatted

# A quoted text, an escaped character, a currency, padding or a colour, or any other character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*]|[_*].|\[[A-Za-z]\w*]|(.)')
_ROUNDING = Context(prec=600, rounding=ROUND_HALF_UP)


def formatted(value: Any, number_format: str) -> Any:
    """The value as a `Formatted`, unless it has no format or one that is not known here."""
    if number_format == "General" or isinstance(value, bool):
        return value
    sections = number_format[:255].split(";")
    if isinstance(value, int | float):
        has_own = value < 0 and len(sections) > 1
        text = _number(abs(value), sections[has_own])
        text = text and "-" * (value < 0 and not has_own) + text
    else:
        text = _time(value, "".join(token[3] for token in _TOKEN.findall(sections[0])).lower())
    if not text:
        return value
    cell = Formatted(text)
    cell.value, cell.number_format = value, number_format
    return cell


def _time(value: Any, codes: str) -> str:
    """A date is in ISO's order, since a sheet's own order depends on who opens it."""
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * ("s" in codes)
    clock = f"{value:%H:%M}" + f":{value:%S}" * ("s" in codes)
    if isinstance(value, datetime.time):
        return clock
    return f"{value:%Y-%m-%d}" + f" {clock}" * ("h" in codes)


def _number(value: float, section: str) -> str | None:
    tokens = _TOKEN.findall(section)
    codes = "".join(token[3] for token in tokens)
    if not re.search("[0#]", codes) or re.search(r"[A-Za-z@/[]|,(?![0#])|\..*\.", codes):
        return None  # exponents, fractions, conditions and scaling
    whole, _, decimals = re.sub("[^0#.]", "", codes).partition(".")
    exact = Decimal(f"{value:.15g}") * 100 ** codes.count("%")
    rounded = _ROUNDING.quantize(exact, Decimal(10) ** -len(decimals))
    digits, _, fraction = format(rounded, ",f" if "," in codes else "f").partition(".")
    digits = digits.lstrip("0").zfill(whole.count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    # Each place takes one digit, and the first takes all that have none, as in 000-0000.
    cut = max(len(digits) - len(whole) + 1, 0)
    places = [digits[:cut], *[""] * (len(whole) - len(digits) - 1), *digits[cut:]] if whole else []
    filled = iter([*places, digits * (not whole) + "." * bool(fraction) + fraction])
    parts = (
        next(filled, "") if t[3] in ("0", "#", ".") else "".join(t) for t in tokens if t[3] != ","
    )
    return "".join(parts).strip()
