"""What tells near copies apart, and the decision that follows from it.

A score says how near two texts are. A conflict is a named reason why near texts still differ, and
a match is a score at the threshold with no conflict.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sba_infer.arrays import Bools
from sba_infer.conflicts.numbers import numbers_in
from sba_infer.errors import InputError, InputTypeError, kind_of

KINDS = ("number", "date", "code", "name", "negation", "opposite", "swap", "word", "template")


class Conflict(NamedTuple):
    """Why two texts differ: the kind, and the words of each text. One side may have none."""

    kind: str
    a: str
    b: str

    def __str__(self) -> str:
        return f"{self.kind}: {', '.join(filter(None, (self.a, self.b)))}"


def parse_checks(kinds: str | Iterable[str]) -> tuple[str, ...]:
    """The kinds that a user names, as "all", "none", "number,name" or a list, in KINDS' order."""
    if isinstance(kinds, str):
        kinds = kinds.lower().replace(",", " ").split()
    elif not isinstance(kinds, Iterable):
        raise InputTypeError(f'`checks` must be "all", "none" or kinds, not {kind_of(kinds)}.')
    named = list(kinds)
    if named in (["all"], ["none"]):
        return KINDS if named == ["all"] else ()
    if unknown := [kind for kind in named if kind not in KINDS]:
        raise InputError(
            f"There is no check {unknown[0]!r}. Give all, none, or some of: {', '.join(KINDS)}."
        )
    return tuple(kind for kind in KINDS if kind in named)


def decide(
    a: Sequence[str],
    b: Sequence[str],
    scores: ArrayLike,
    threshold: float,
    checks: tuple[str, ...],
    strict: bool = False,
    threads: int = 1,
) -> tuple[Bools, list[Conflict | None]]:
    """Whether each pair is a match, and the conflict of each that reaches the threshold.

    A side with one text is paired with each of the other's. The strict form is for decisions
    that delete data: a detail that only one text has is then a conflict too.
    """
    matches = np.asarray(scores, np.float64) >= threshold  # as a caller would compare a float
    found: list[Conflict | None] = [None] * len(matches)
    for row in np.flatnonzero(matches).tolist() if "number" in checks else ():
        x, y = numbers_in(a[row % len(a)]), numbers_in(b[row % len(b)])
        if x != y and (strict or (x and y)):
            matches[row], found[row] = False, Conflict("number", " ".join(x), " ".join(y))
    return matches, found


def keys(texts: Sequence[str], checks: tuple[str, ...], threads: int = 1) -> NDArray[np.uint64]:
    """A hash of each text's details. Texts with different keys conflict in the strict form."""
    hashes = [hash(numbers_in(text)) if "number" in checks else 0 for text in texts]
    return np.array(hashes, np.int64).view(np.uint64)
