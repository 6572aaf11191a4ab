"""What tells near copies apart, and the decision that follows from it.

A score says how near two texts are. A conflict is a named reason why near texts still differ, and
a match is a score at the threshold with no conflict.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file

from sba_infer import _native
from sba_infer.arrays import Bools
from sba_infer.errors import InputError, InputTypeError, kind_of

KINDS = ("number", "date", "code", "name", "negation", "opposite", "swap", "word", "template")
LEXICON = Path(__file__).with_name("lexicon.safetensors")  # sba_train.lexicon writes it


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
    if checks:
        for row, kind, x, y in _lexicon().find(
            tuple(a), tuple(b), matches, _bits(checks), strict, threads
        ):
            matches[row], found[row] = False, Conflict(KINDS[kind], x, y)
    return matches, found


def keys(texts: Sequence[str], checks: tuple[str, ...], threads: int = 1) -> NDArray[np.uint64]:
    """A hash of each text's numbers. Texts with different keys conflict in the strict form."""
    if "number" not in checks:
        return np.zeros(len(texts), np.uint64)
    return _lexicon().keys(tuple(texts), threads)


@cache
def _bits(checks: tuple[str, ...]) -> int:
    return sum(1 << KINDS.index(kind) for kind in checks)


@cache
def _lexicon() -> _native.Lexicon:
    return _native.Lexicon(load_file(LEXICON))
