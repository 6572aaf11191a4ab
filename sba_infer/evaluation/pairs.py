"""A similarity model on labelled pairs."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sba_infer.data import Pair, ReadOptions, parse_label
from sba_infer.data.supervision import supervision_in
from sba_infer.data.table import open_table
from sba_infer.errors import InputError
from sba_infer.evaluation.metrics import Metrics, Numbers, measure
from sba_infer.evaluation.thresholds import Choice, Curve, choose_threshold, precision_recall
from sba_infer.model import Model
from sba_infer.pipeline import Scores
from sba_infer.texts import BLOCK

log = logging.getLogger(__name__)


class Mistake(NamedTuple):
    """`predicted` is on the labels' scale: 0 or 1, or the grade that the score's rank earns."""

    text1: str
    text2: str
    score: float
    label: float
    predicted: float


@dataclass(frozen=True)
class PairEvaluation:
    figures: Metrics
    threshold: float
    graded: bool
    scores: Numbers
    labels: Numbers
    curve: Curve | None
    choice: Choice | None
    false_matches: list[Mistake]
    missed_matches: list[Mistake]


class _Suspect(NamedTuple):
    score: float
    text1: str
    text2: str


def read_labelled_pairs(path: Path, options: ReadOptions) -> Iterator[Pair]:
    """From any kind of training data. Where that has only matches, others are drawn at random."""
    with open_table(path, options, prose=False, whole_rows="streamed") as table:
        kind, rows = supervision_in(table)
        if kind == "texts":
            raise InputError(
                f"{table.name} has texts and no labels, so there is nothing to measure against. "
                "Give pairs, or texts with their answer or group."
            )
        if kind in ("groups", "matching pairs"):
            log.info(f"{table.name}: taken as {kind}. Each match gets a random pair that is none.")
            rows = _with_negatives(list(rows), kind == "groups", table.name)
        yield from rows


def _with_negatives(rows: list[Pair], are_groups: bool, name: str) -> Iterator[Pair]:
    members = defaultdict[str, dict[str, None]](dict)
    for a, b, _ in rows:
        members[b][a] = None
    if are_groups and all(parse_label(group) is not None for group in members):
        raise InputError(f"{name} has one text and a label of 0 or 1 in each row. Pairs need two.")
    if are_groups and any(len(texts) > 1 for texts in members.values()):
        matches = [(a, b, group) for group, texts in members.items() for a, b in pairwise(texts)]
    else:  # a question and its answer, as training takes them
        matches = [(a, b, b) for a, b, _ in rows]
    pool = (
        [(a, group) for a, group, _ in rows]
        if matches[0][1] != matches[0][2]
        else [(b, b) for b in members]
    )
    if len(members) < 2:
        raise InputError(f"{name} has only one group, so no pair can be a non-match. Add another.")
    rng = random.Random(0)
    for a, b, group in matches:
        yield Pair(a, b, 1.0)
        draws = (rng.choice(pool) for _ in range(100))
        for other in islice(
            (text for text, its in draws if its != group and a not in members[its]), 1
        ):
            yield Pair(a, other, 0.0)


def evaluate_pairs(
    model: Model, pairs: Iterable[Pair], mistakes: int, min_precision: float | None = None
) -> PairEvaluation:
    """The figures, and up to `mistakes` of each kind, are those of the model's own threshold."""
    if min_precision is not None and not 0 < min_precision <= 1:
        raise InputError(f"--min-precision is above 0 and at most 1, as 0.95, not {min_precision}.")
    found, labels, suspects = _score(model, pairs, mistakes)
    scores, scored = found
    graded = not np.isin(labels, (0, 1)).all()
    if graded and min_precision is not None:
        raise InputError(
            "--min-precision needs labels of 0 and 1, and these are graded. "
            "Label the pairs that count as matches 1 and the others 0."
        )
    curve = None if graded else precision_recall(scores, scored, labels == 1)

    rows = [(suspect, label) for label, kept in suspects.items() for suspect in kept]
    at = np.array([suspect.score for suspect, _ in rows])
    predicted = _earned_grades(at, scores, labels) if graded else at >= model.threshold
    judged = [
        Mistake(suspect.text1, suspect.text2, suspect.score, label, float(guess))
        for (suspect, label), guess in zip(rows, predicted, strict=True)
    ]
    judged.sort(key=lambda row: (row.predicted - row.label, row.score))

    figures = measure(scores, scored & (scores >= model.threshold), labels)
    return PairEvaluation(
        figures={"pairs": len(labels), "threshold": model.threshold, **figures},
        threshold=model.threshold,
        graded=graded,
        scores=scores,
        labels=labels,
        curve=curve,
        choice=None if min_precision is None else choose_threshold(curve, min_precision),
        false_matches=[row for row in reversed(judged) if row.predicted > row.label][:mistakes],
        missed_matches=[row for row in judged if row.predicted < row.label][:mistakes],
    )


def _score(
    model: Model, pairs: Iterable[Pair], keep: int
) -> tuple[Scores, Numbers, dict[float, list[_Suspect]]]:
    """Each pair's score and label, and the texts worth keeping.

    The worst mistakes are among each label's highest and lowest scores, so other texts are let go.
    A pair without tokens is no suspect, as the network never judged it.
    """
    parts: list[Scores] = []
    all_labels: list[float] = []
    suspects: dict[float, list[_Suspect]] = defaultdict(list)
    remaining = iter(pairs)
    while block := list(islice(remaining, BLOCK)):
        a, b, labels = zip(*block, strict=True)
        parts.append(model.pipeline.score(a, b))
        scores, scored = parts[-1]
        all_labels += labels
        for row in np.flatnonzero(scored).tolist():
            suspects[labels[row]].append(_Suspect(float(scores[row]), a[row], b[row]))
        for kept in (suspects[label] for label in set(labels)):
            kept.sort()
            del kept[keep : max(keep, len(kept) - keep)]
    if not parts:
        raise InputError("There are no pairs to evaluate.")
    return Scores.joined(parts), np.array(all_labels), suspects


def _earned_grades(at: Numbers, scores: Numbers, labels: Numbers) -> Numbers:
    """The label that stands as high among the labels as each score of `at` does among the scores.

    Grades have any scale, and a model that puts the pairs in their order makes no mistakes.
    """
    ordered = np.sort(scores)
    middle_of_ties = (ordered.searchsorted(at, "left") + ordered.searchsorted(at, "right") - 1) // 2
    grades: Numbers = np.sort(labels)[middle_of_ties]
    return grades
