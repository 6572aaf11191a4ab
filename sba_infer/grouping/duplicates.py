"""De-duplication: each text is kept unless it repeats an earlier one that was kept."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from sba_infer import _native
from sba_infer.arrays import Floats
from sba_infer.conflicts.numbers import numbers_in
from sba_infer.coverage import check_coverage, readable
from sba_infer.errors import InputTypeError, how_to_install, require
from sba_infer.grouping.boilerplate import without_boilerplate
from sba_infer.grouping.kept import Kept, Match, trained_inverted_file
from sba_infer.model import Model
from sba_infer.search import arguments
from sba_infer.search.nearest import nearest

log = logging.getLogger(__name__)

# Of the way from the model's threshold to 1. docs/deduplication.md has the measurements.
_STRICTNESS = 2 / 3
_MANY = 100_000  # texts, up to which the exact search takes seconds
_STEP = 1024  # texts that are compared with each other at once
_CANDIDATES = 8  # looked at for a text with boilerplate, whose best may share only that


class Duplicate(NamedTuple):
    position: int
    duplicate_of: int
    score: float

    @property
    def in_against(self) -> bool:
        """Whether `duplicate_of` is a position in `against`, and not in the texts themselves."""
        return isinstance(self, _DuplicateOfKnown)


class _DuplicateOfKnown(Duplicate):
    """A class and not a field, so that a Duplicate unpacks into three."""

    __slots__ = ()


class Deduplicated(NamedTuple):
    kept: list[int]
    dropped: list[Duplicate]


class Rules(NamedTuple):
    threshold: float
    same_numbers: bool
    exact: bool | None

    def settled(self, texts: int) -> "Rules":
        """With `exact` decided for that many texts, which is logged."""
        exact = self.exact
        if exact is None:
            exact = texts <= _MANY or find_spec("faiss") is None
            if exact and texts > _MANY:
                log.warning(f"FAISS would search this many texts faster. {how_to_install('faiss')}")
        if not exact:
            log.info("The search is approximate, so a few duplicates may be kept.")
        return self._replace(exact=bool(exact))


def default_threshold(model: Model) -> float:
    """Stricter than the model's: a text that meets thousands has as many chances of an error."""
    return model.threshold + _STRICTNESS * (1 - model.threshold)


def deduplicate(
    model: Model,
    texts: Iterable[str],
    threshold: float | None = None,
    against: Iterable[str] | None = None,
    same_numbers: bool = False,
    exact: bool | None = None,
) -> Deduplicated:
    """Keeps the first of each group of texts that mean the same, and none that `against` has.

    A dropped text names the earlier kept text that it scores highest with, at `threshold` or more.
    With `same_numbers`, the two must have the same numbers. Texts with no tokens are all kept. One
    that the model cuts short repeats only an equal text, and one whose words it does not know only
    a text with the same tokens.

    Unless `exact`, FAISS finds the candidates, and a few duplicates are missed. By default it does
    if it is installed and the texts are many.
    """
    arguments.check_model(model)
    for name, value in (("texts", texts), ("against", against)):
        if isinstance(value, str):
            raise InputTypeError(f"`{name}` must be a list of texts, not one str.")
    wanted = default_threshold(model) if threshold is None else threshold
    least = arguments.checked_score(wanted, "threshold")
    known = [] if against is None else arguments.checked_texts(against, "against")
    given = arguments.checked_texts(texts)
    rules = Rules(least, same_numbers, exact).settled(len(known) + len(given))
    return collected(find_duplicates(model, given, known, rules))


def find_duplicates(
    model: Model, texts: list[str], known: list[str], rules: Rules
) -> Iterator[Duplicate | None]:
    """For each text in turn, what it repeats."""
    check_coverage(model, tuple(texts))
    deduplicator = _Deduplicator(model, known + texts, rules)
    for first in range(0, len(known), _STEP):
        deduplicator.take(known[first : first + _STEP], first, keep_all=True)
    for first in range(0, len(texts), _STEP):
        found = deduplicator.take(texts[first : first + _STEP], len(known) + first)
        for position, match in enumerate(found, first):
            if match is None:
                yield None
            elif match[0] < len(known):
                yield _DuplicateOfKnown(position, *match)
            else:
                yield Duplicate(position, match[0] - len(known), match[1])


def collected(found: Iterable[Duplicate | None]) -> Deduplicated:
    result = Deduplicated([], [])
    for position, duplicate in enumerate(found):
        if duplicate:
            result.dropped.append(duplicate)
        else:
            result.kept.append(position)
    return result


class _Step(NamedTuple):
    """The distinct new texts among some that are taken together, by row."""

    vectors: Floats
    cores: dict[int, Floats]  # the vectors without boilerplate, of those that have any
    best: dict[int, Match]  # among the texts that were kept before
    close: dict[int, list[int]]  # the rows that it may repeat
    kept: dict[int, int]  # the position at which it was kept


class _Deduplicator:
    def __init__(self, model: Model, texts: list[str], rules: Rules) -> None:
        self._model, self._pipeline = model, model.pipeline
        self._threshold, self._same_numbers = rules.threshold, rules.same_numbers
        self._cores = without_boilerplate(texts)
        self._core_vectors: dict[int, Floats] = {}  # of the kept texts that have boilerplate
        # The positions of the kept texts that have tokens; by their tokens, if unreadable.
        self._repeats: dict[str | bytes | None, int] = {}
        new_index = None
        if not rules.exact:
            faiss, trained = (
                require("faiss", "faiss"),
                cache(lambda: trained_inverted_file(model, texts)),
            )
            faiss.omp_set_num_threads(self._pipeline.threads)
            new_index = lambda: faiss.clone_index(trained())  # noqa: E731
        # By their numbers, if those must be the same.
        self._kept = defaultdict[Hashable, Kept](
            partial(Kept, model.dimension, self._pipeline.threads, new_index)
        )

    def take(self, texts: list[str], start: int, keep_all: bool = False) -> list[Match | None]:
        """What each text repeats. Those that repeat nothing are kept."""
        fresh = tuple(text for text in dict.fromkeys(texts) if text not in self._repeats)
        rows = {text: row for row, text in enumerate(fresh)}
        vectors, keys = self._encode(fresh)
        stripped = [row for row, text in enumerate(fresh) if text in self._cores]
        encoded = self._model.encode([self._cores[fresh[row]] for row in stripped])
        step = _Step(vectors, dict(zip(stripped, encoded, strict=True)), {}, {}, {})
        groups = defaultdict[Hashable, list[int]](list)  # rows that may be compared
        for row in np.flatnonzero(vectors.any(axis=1)).tolist():
            groups[numbers_in(fresh[row]) if self._same_numbers else ()].append(row)
        for numbers, group in () if keep_all else groups.items():
            self._search(step, group, self._kept[numbers])

        found: list[Match | None] = []
        for position, text in enumerate(texts, start):
            key = text if text in self._repeats else keys[row := rows[text]]
            if key in self._repeats:
                found.append((self._repeats[key], 1.0))
                continue
            found.append(self._best_in_step(step, row) if row in step.close else step.best.get(row))
            if found[-1] is None and key is not None:
                self._repeats[key] = step.kept[row] = position
                if row in step.cores:
                    self._core_vectors[position] = step.cores[row].copy()

        for numbers, group in groups.items():
            kept = [row for row in group if row in step.kept]
            self._kept[numbers].add(vectors[kept], [step.kept[row] for row in kept])
        return found

    def _search(self, step: _Step, rows: list[int], kept: Kept) -> None:
        """Fills in the rows' best among the texts kept so far, and who is close to whom here."""
        vectors, threads = step.vectors[rows], self._pipeline.threads
        top_k = _CANDIDATES if any(row in step.cores for row in rows) else 1
        for n, matches in kept.search(vectors, top_k, self._threshold).items():
            if match := self._best(matches, step.cores.get(rows[n])):
                step.best[rows[n]] = match
        candidates = [row for row in rows if row not in step.best]  # the others will not be kept
        found = nearest(vectors, step.vectors[candidates], _CANDIDATES, self._threshold, threads)
        for row, hits in zip(rows, found, strict=True):
            if len(hits) == _CANDIDATES:  # there may be more
                step.close[row] = candidates
            elif len(hits) > (row not in step.best):  # besides itself
                step.close[row] = [candidates[other] for other, _ in hits]

    def _best_in_step(self, step: _Step, row: int) -> Match | None:
        matches = [step.best[row]] if row in step.best else []
        if others := [*step.kept.keys() & step.close[row]]:
            scores = _native.pearson(step.vectors[row : row + 1], step.vectors[others]).tolist()
            matches += zip(map(step.kept.__getitem__, others), scores, strict=True)
        return self._best(matches, step.cores.get(row))

    def _best(self, matches: list[Match], core: Floats | None) -> Match | None:
        """Two texts with boilerplate must also reach the threshold without it."""
        for position, score in sorted(matches, key=lambda m: (-m[1], m[0]))[:_CANDIDATES]:
            if core is not None and (other := self._core_vectors.get(position)) is not None:
                lower = min(score, _native.pearson(core[None], other[None]).item())
            else:
                lower = score
            if lower >= self._threshold:
                return position, score
        return None

    def _encode(self, texts: tuple[str, ...]) -> tuple[Floats, list[str | bytes | None]]:
        """The vectors, and what makes each text an exact repeat: nothing, if it has no tokens.

        A text that is cut or unreadable gets the zero vector, which matches nothing.
        """
        vectors, lengths, truncated = self._pipeline.encode(texts)
        keys: list[str | bytes | None] = [
            t if n else None for t, n in zip(texts, lengths, strict=True)
        ]
        unreadable = {*np.flatnonzero(~readable(self._model, texts) & (lengths > 0)).tolist()}
        for row in unreadable - {*truncated}:
            keys[row] = self._pipeline.ids(texts[row : row + 1]).ids.tobytes()
        vectors[[*truncated, *unreadable]] = 0
        return vectors, keys
