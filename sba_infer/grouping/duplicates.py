"""De-duplication: each text is kept unless it repeats an earlier one that was kept."""

import logging
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import chain, compress
from typing import Any, NamedTuple, Self

import numpy as np

from sba_infer import _native, conflicts
from sba_infer.arrays import Floats
from sba_infer.coverage import check_coverage
from sba_infer.errors import how_to_install, require
from sba_infer.grouping.kept import CANDIDATES, VectorSearch
from sba_infer.model import Model
from sba_infer.search import arguments
from sba_infer.search.nearest import nearest

log = logging.getLogger(__name__)

Cells = tuple[str, ...]  # a row's texts, one for each column that is compared
Original = tuple[int, float]  # the row that another repeats, and their score
Progress = Callable[[Iterable[Any]], Iterable[Any]]

_LEAST_THRESHOLD = 0.87  # by default. docs/deduplication.md has the measurements
_MANY = 100_000  # texts, up to which the exact search takes seconds
_STEP = 512  # rows that are compared with each other at once
_ROUNDING = 1e-4  # more than a score in 32 bits can be off by
_SIGNS = re.compile(r"\W+")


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
    return max(_LEAST_THRESHOLD, (model.threshold + 1) / 2)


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
    known = [] if against is None else arguments.many_texts(against, "against")
    rows = list(zip(known + arguments.many_texts(texts)))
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

    def originals() -> Iterator[tuple[int, Original | None]]:
        end = 0
        for part in parts.values():
            own = vectors[end : (end := end + len(part))]
            if len(part) > 1:
                yield from _Part(rows, known, own, rules, threads).take(part)

    found = {n: original for n, original in progress(originals()) if original}
    result = Deduplicated([], [])
    for n, first in enumerate(first_of[known:], known):
        if first in blank or (first == n and n not in found):
            result.kept.append(n - known)
            continue
        original, score = found.get(first, (first, 1.0))
        duplicate = Duplicate(n - known, original if original < known else original - known, score)
        duplicate.in_against = original < known
        result.dropped.append(duplicate)
    return result


class _Part:
    """Distinct rows that may repeat each other. The kept ones' vectors are moved to the front."""

    def __init__(
        self, rows: Sequence[Cells], known: int, vectors: Floats, rules: Rules, threads: int
    ) -> None:
        self._rows, self._known, self._vectors = rows, known, vectors
        self._rules, self._threads = rules, threads
        self._kept: list[int] = []  # positions in `rows`. The searches number the kept rows alone
        self._by_vector = VectorSearch(vectors, rules.exact, threads)
        # In a templated table all the nearest may conflict, and hide a row that is spelled alike.
        self._by_spelling: dict[int, int] = {}

    def take(self, positions: list[int]) -> Iterator[tuple[int, Original | None]]:
        """Yields each row that has tokens, with what it repeats."""
        size = _STEP if self._rules.exact else 4 * _STEP  # FAISS is faster with more at once
        for start in range(0, len(positions), size):
            rows = slice(start, start + size)
            has_tokens = np.count_nonzero(self._vectors[rows], axis=1) > 0
            step = list(compress(positions[rows], has_tokens))
            vectors = self._vectors[rows][has_tokens]  # a copy, since `_keep` writes over them
            if len(self._rows[0]) > 1:  # a dot product is then the mean of the columns' scores
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            yield from zip(step, self._originals(step, vectors), strict=True)

    def _originals(self, step: list[int], vectors: Floats) -> Iterator[Original | None]:
        """Compares the rows with the kept ones all at once, and then with each other in turn."""
        least = self._rules.threshold - _ROUNDING
        earlier = self._by_vector.find(vectors, len(self._kept), least)
        known = bisect_left(step, self._known)  # these come first, and are all kept
        before = self._matches(step, vectors, [[]] * known + earlier[known:])
        # NumPy's product would leave BLAS's threads spinning against ours and FAISS's.
        within = nearest(vectors, vectors, _STEP, least, self._threads)
        numbers: dict[int, int] = {}  # of the step's rows that are kept
        for row, (position, found, near) in enumerate(zip(step, before, within, strict=True)):
            spelling = hash(_SIGNS.sub("", "_".join(self._rows[position]).casefold()))
            others = [numbers[other] for other, _ in near if other in numbers][:CANDIDATES]
            alike = self._by_spelling.get(spelling)
            if not found and alike is not None and alike not in others:
                others.append(alike)
            if others and row >= known:
                found += self._matches([position], vectors[row : row + 1], [others])[0]
            if not found:
                numbers[row] = self._keep(position, vectors[row], spelling)
            yield max(found, key=lambda match: (match[1], -match[0])) if found else None

    def _keep(self, position: int, vector: Floats, spelling: int) -> int:
        self._vectors[number := len(self._kept)] = vector
        self._by_spelling.setdefault(spelling, number)
        self._kept.append(position)
        return number

    def _matches(
        self, positions: list[int], vectors: Floats, candidates: list[list[int]]
    ) -> list[list[Original]]:
        """Returns each row's candidates that match in every column, with their lowest scores."""
        rows = [row for row, numbers in enumerate(candidates) for _ in numbers]
        numbers, (threshold, checks, _) = list(chain.from_iterable(candidates)), self._rules
        ours = zip(*[self._rows[positions[row]] for row in rows], strict=True)
        theirs = zip(*[self._rows[self._kept[number]] for number in numbers], strict=True)
        lowest, width = np.ones(len(rows)), vectors.shape[1] // len(self._rows[0])
        for column, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            part = slice(column * width, (column + 1) * width)
            scores = _native.pearson(vectors[rows, part], self._vectors[numbers, part])
            if width < vectors.shape[1]:  # two empty cells are equal, but score 0
                scores = np.where(list(map(str.__eq__, a, b)), 1, scores)
            matches, _ = conflicts.decide(a, b, scores, threshold, checks, True, self._threads)
            lowest = np.minimum(lowest, np.where(matches, scores, -np.inf))
        found: list[list[Original]] = [[] for _ in positions]
        for pair in np.flatnonzero(lowest >= threshold).tolist():
            found[rows[pair]].append((self._kept[numbers[pair]], float(lowest[pair])))
        return found
