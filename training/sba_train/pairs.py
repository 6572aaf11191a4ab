"""Pairs whose labels run from 0 to 1."""

from collections.abc import Iterable, Iterator

from sba_infer.tables import Pair

MATCH = 0.7  # a label from here up is a match: 3.5 on a scale of 0 to 5


def is_match(pair: Pair) -> bool:
    return (pair.label or 0) >= MATCH


def texts_of(pairs: Iterable[Pair]) -> Iterator[str]:
    for pair in pairs:
        yield from (pair.a, pair.b)
