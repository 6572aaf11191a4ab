"""De-duplication: each text is kept unless it repeats an earlier one that was kept."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from sba_infer import _native, conflicts
from sba_infer.arrays import Floats
from sba_infer.coverage import check_coverage
from sba_infer.errors import InputTypeError, how_to_install, require
from sba_infer.grouping.kept import CANDIDATES, VectorSearch, WordSearch
from sba_infer.model import Model
from sba_infer.search import arguments

log = logging.getLogger(__name__)

Cells = tuple[str, ...]  # a row's texts, one for each column that is compared
Original = tuple[int, float]  # the row that another repeats, and their score
Progress = Callable[[Iterable[Any]], Iterable[Any]]

# The default threshold lies this far between the model's own and 1. See docs/deduplication.md.
_STRICTNESS = 2 / 3
_MANY = 100_000  # texts, up to which the exact search takes seconds
_STEP = 512  # rows that are compared with each other at once
_ROUNDING = 1e-4  # more than a score in 32 bits can be off by


class _Triple(NamedTuple):
    position: int
    duplicate_of: int
    score: float


class Duplicate(_Triple):
    in_against = False  # whether `duplicate_of` is a position in `against`, and not in the texts


class Deduplicated(NamedTuple):
    kept: list[int]
    dropped: list[Duplicate]


class Rules(NamedTuple):
    """The options of `deduplicate`, checked and with their defaults filled in."""

    threshold: float
    checks: tuple[str, ...]
    exact: bool

    @classmethod
    def of(
        cls,
        model: Model,
        count: int,
        threshold: float | None = None,
        checks: str | Iterable[str] | None = None,
        exact: bool | None = None,
    ) -> Self:
        least = default_threshold(model) if threshold is None else threshold
        if exact is None:
            exact = count <= _MANY or find_spec("faiss") is None
            if exact and count > _MANY:
                log.warning(f"FAISS would search this many texts faster. {how_to_install('faiss')}")
        if not exact:
            require("faiss", "faiss")
            log.info("The search is approximate, so a few duplicates may be kept.")
        kinds = conflicts.parse_checks("all" if checks is None else checks)
        return cls(arguments.checked_score(least, "threshold"), kinds, exact)


def default_threshold(model: Model) -> float:
    """It is above the model's, as a text that meets thousands has as many chances of an error."""
    return model.threshold + _STRICTNESS * (1 - model.threshold)


def deduplicate(
    model: Model,
    texts: Iterable[str],
    threshold: float | None = None,
    against: Iterable[str] | None = None,
    checks: str | Iterable[str] | None = None,
    exact: bool | None = None,
) -> Deduplicated:
    """Keeps the first of each group of texts that mean the same, and none that `against` has.

    A text is dropped for an earlier kept one with which it scores `threshold` or more and has no
    conflict, in the strict form of `checks`. Those are all kinds by default, whatever the model's
    own are. Texts with no tokens are all kept.

    Unless `exact`, FAISS finds the candidates, and a few duplicates are missed. By default it does
    if it is installed and the texts are many.
    """
    arguments.check_model(model)
    for name, value in (("texts", texts), ("against", against)):
        if isinstance(value, str):
            raise InputTypeError(f"`{name}` must be a list of texts, not one str.")
    known = [] if against is None else arguments.checked_texts(against, "against")
    rows = list(zip(known + arguments.checked_texts(texts)))
    rules = Rules.of(model, len(rows), threshold, checks, exact)
    return find_duplicates(model, rows, [None] * len(rows), len(known), rules)


def find_duplicates(
    model: Model,
    rows: Sequence[Cells],
    labels: Sequence[Hashable],
    known: int,
    rules: Rules,
    progress: Progress = iter,
) -> Deduplicated:
    """De-duplicates all but the first `known` rows. Only rows with equal labels are compared."""
    check_coverage(model, tuple(cells[0] for cells in rows[known:]))
    threads, firsts = model.pipeline.threads, dict[Hashable, int]()
    first_of = [firsts.setdefault(key, n) for n, key in enumerate(zip(rows, labels, strict=True))]
    # Rows whose details differ always conflict, so they are never compared.
    distinct, parts = list(firsts.values()), defaultdict[Hashable, list[int]](list)
    columns = zip(*(rows[n] for n in distinct), strict=True)
    details = [conflicts.keys(column, rules.checks, threads).tolist() for column in columns]
    for n, *keys in zip(distinct, *details, strict=True):
        parts[labels[n], *keys].append(n)
    del firsts, details

    order = list(chain.from_iterable(parts.values()))
    vectors = model.encode(cell for n in progress(order) for cell in rows[n])
    vectors = vectors.reshape(len(order), -1) if order else vectors
    blank = {order[row] for row in np.flatnonzero(~vectors.any(axis=1)).tolist()}

    def originals() -> Iterator[Original | None]:
        end = 0
        for part in parts.values():
            own = vectors[end : (end := end + len(part))]
            yield from _Part(rows, own, rules, threads).take(part, known) if part[1:] else [None]

    found = dict(zip(order, progress(originals()), strict=True))
    result = Deduplicated([], [])
    for n, first in enumerate(first_of[known:], known):
        if first in blank or (first == n and not found[n]):
            result.kept.append(n - known)
            continue
        original, score = found[first] or (first, 1.0)
        duplicate = Duplicate(n - known, original if original < known else original - known, score)
        duplicate.in_against = original < known
        result.dropped.append(duplicate)
    return result


class _Part:
    """Distinct rows that may repeat each other. The kept ones' vectors are moved to the front."""

    def __init__(self, rows: Sequence[Cells], vectors: Floats, rules: Rules, threads: int) -> None:
        self._rows, self._vectors, self._rules = rows, vectors, rules
        self._kept: list[int] = []  # positions in `rows`. The searches number the kept rows alone
        self._by_vector = VectorSearch(vectors, rules.exact, threads)
        self._by_words = WordSearch()

    def take(self, positions: list[int], known: int) -> Iterator[Original | None]:
        """Yields what each row repeats, and keeps those that repeat nothing."""
        least, kept = self._rules.threshold - _ROUNDING, self._kept
        for start in range(0, len(positions), _STEP):
            step = self._vectors[start : start + _STEP].copy()
            has_tokens = step.any(axis=1)
            if len(self._rows[0]) > 1:  # a dot product is then the mean of the columns' scores
                step[has_tokens] /= np.linalg.norm(step[has_tokens], axis=1, keepdims=True)
            earlier = self._by_vector.find(step, len(kept), least)
            scores, numbers = step @ step.T, np.full(len(step), -1)
            has_near = np.tril(scores >= least, -1).any(axis=1).tolist()
            for row, position in enumerate(positions[start : start + _STEP]):
                candidates, original = earlier[row], None
                if has_near[row]:
                    near = np.flatnonzero((scores[row] >= least) & (numbers >= 0))
                    best = np.argsort(-scores[row, near], kind="stable")[:CANDIDATES]
                    candidates += numbers[near[best]].tolist()
                if candidates and position >= known and has_tokens[row]:
                    original = self._original(self._rows[position], step[row], candidates)
                if original is None and has_tokens[row]:
                    if len(candidates) >= CANDIDATES:
                        self._by_words.add(len(kept), self._rows[position])
                    numbers[row], self._vectors[len(kept)] = len(kept), step[row]
                    kept.append(position)
                yield original

    def _original(self, cells: Cells, vector: Floats, candidates: list[int]) -> Original | None:
        if (found := self._best(cells, vector, candidates)) or len(candidates) < CANDIDATES:
            return found
        # All the nearest conflict, as in a templated table, and a duplicate may be further off.
        for number in candidates:
            self._by_words.add(number, self._rows[self._kept[number]])
        others = [number for number in self._by_words.find(cells) if number not in candidates]
        return self._best(cells, vector, others) if others else None

    def _best(self, cells: Cells, vector: Floats, candidates: list[int]) -> Original | None:
        """Returns the best candidate that matches in every column, with its lowest score."""
        positions, (threshold, checks, _) = [self._kept[n] for n in candidates], self._rules
        theirs = self._vectors[candidates].reshape(len(candidates), len(cells), -1)
        lowest = np.ones(len(candidates), np.float32)
        for column, own in enumerate(vector.reshape(len(cells), 1, -1)):
            cell, others = cells[column], [self._rows[n][column] for n in positions]
            scores = _native.pearson(own, np.ascontiguousarray(theirs[:, column]))
            if cell in others:  # two empty cells are equal, but score 0
                scores = np.where([other == cell for other in others], 1, scores)
            matches, _ = conflicts.decide([cell], others, scores, threshold, checks, strict=True)
            lowest = np.minimum(lowest, np.where(matches, scores, -np.inf))
        best = max(zip(positions, lowest.tolist(), strict=True), key=lambda m: (m[1], -m[0]))
        return best if best[1] >= threshold else None
