"""Checks on the texts that callers pass in."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from sba_infer.errors import InputError, InputTypeError, kind_of

MAX_TEXT_BYTES = 1_000_000
_SURELY_SMALL = MAX_TEXT_BYTES // 4  # characters: none takes more than four bytes

# Enough texts to keep many threads busy, and few enough to bound memory and let Ctrl-C through.
BLOCK = 4096


def check_text(text: object, name: str = "The text") -> str:
    if not isinstance(text, str):
        hint = "; decode it first" if isinstance(text, bytes) else ""
        raise InputTypeError(f"{name} must be a str, not {kind_of(text)}{hint}.")
    if len(text) > _SURELY_SMALL and (
        len(text) > MAX_TEXT_BYTES or len(text.encode(errors="surrogatepass")) > MAX_TEXT_BYTES
    ):
        raise InputError(f"{name} is over 1 MB. The model is for short texts: split or shorten it.")
    return text


def check_block(block: tuple[str, ...], name: str = "texts", first: int = 0) -> tuple[str, ...]:
    for position, text in enumerate(block, first):
        if type(text) is not str or len(text) > _SURELY_SMALL:
            check_text(text, f"The text at position {position} of `{name}`")
    return block


def blocks(texts: Iterable[str], name: str = "texts") -> Iterator[tuple[str, ...]]:
    """The texts, checked, in blocks of BLOCK. A bad one is named by its position."""
    # Each of these can be iterated, but would not give the texts that its owner has in mind.
    if type(texts) is not list and (
        isinstance(texts, bytes | bytearray | Mapping) or getattr(texts, "ndim", 1) != 1
    ):
        raise _not_texts(texts, name)
    if hasattr(texts, "to_pylist"):  # an Arrow column, whose own elements are not strs
        texts = _from_arrow(texts)
    try:
        remaining = iter(texts)
    except TypeError:
        raise _not_texts(texts, name) from None
    done = 0
    while block := tuple(islice(remaining, BLOCK)):
        yield check_block(block, name, done)
        done += len(block)


def _from_arrow(column: Any) -> Iterator[str]:
    for first in range(0, len(column), BLOCK):
        yield from column.slice(first, BLOCK).to_pylist()


def _not_texts(texts: object, name: str) -> InputTypeError:
    return InputTypeError(
        f"`{name}` must be a str or a flat iterable of str, not {kind_of(texts)}."
    )
