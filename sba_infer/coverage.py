"""Texts that a model cannot read, such as English for one that knows only Chinese.

It spells their words letter by letter, and gives them all much the same vector.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from sba_infer.arrays import Bools
from sba_infer.model import Model

log = logging.getLogger(__name__)

T = TypeVar("T")

LEAST_KNOWN = 0.25  # of a text's letters and Chinese characters
SAMPLE = 1000  # the first rows of a file, by which it is judged


def readable(model: Model, texts: tuple[str, ...]) -> Bools:
    pipeline = model.pipeline
    return pipeline.tokenizer.known_shares(texts, pipeline.threads) >= LEAST_KNOWN


def check_coverage(model: Model, texts: tuple[str, ...]) -> None:
    """Warns if the model cannot read a third of a file's first texts."""
    sample = texts[:SAMPLE]
    unread = np.count_nonzero(~readable(model, sample))
    if 3 * unread > len(sample):
        among = f"the first {SAMPLE:,}" if len(sample) == SAMPLE else len(sample)
        log.warning(
            f"The model knows few of the words in {unread:,} of {among} texts, so its answers "
            "for those mean little. Train it on texts like them."
        )


def checking_coverage(model: Model, rows: Iterable[T], texts_in_row: int = 1) -> Iterator[T]:
    """Passes the rows on, and checks the first. A row is a text, or starts with so many."""
    seen: list[Any] = []
    remaining = iter(rows)
    for row in remaining:
        yield row
        seen += row[:texts_in_row] if isinstance(row, tuple | list) else [row]
        if len(seen) >= SAMPLE:
            break
    check_coverage(model, tuple(seen))
    yield from remaining
