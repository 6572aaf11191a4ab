"""A similarity model on labelled pairs."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sba_infer.conflicts import KINDS, Conflict, decide
from sba_infer.data import Pair, ReadOptions, parse_label
from sba_infer.data.supervision import supervision_in
from sba_infer.data.table import open_table
from sba_infer.errors import InputError
from sba_infer.evaluation.metrics import Metrics, Numbers, Share, measure
from sba_infer.evaluation.thresholds import Choice, Curve, choose_threshold, precision_recall
from sba_infer.model import Model

log = logging.getLogger(__name__)

_THRESHOLDS = [step / 20 for step in range(8, 20)]


class Mistake(NamedTuple):
    """A pair. `predicted` is 0 or 1, or else the grade that its score's rank earns."""

    text1: str
    text2: str
    score: float
    label: float
    predicted: float
    conflict: Conflict | None


class PairEvaluation(NamedTuple):
    figures: Metrics
    threshold: float
    graded: bool
    scores: Numbers
    labels: Numbers
    curve: Curve | None
    choice: Choice | None
    thresholds: list[dict[str, Any]]
    conflicts: dict[str, dict[str, int]]  # by kind, how many pairs it refused rightly and wrongly
    false_matches: list[Mistake]
    missed_matches: list[Mistake]
    refused_matches: list[Mistake]  # the missed matches that reach the threshold


def read_labelled_pairs(path: Path, options: ReadOptions) -> Iterator[Pair]:
    """The pairs of any kind of training data. If it has only matches, others are drawn."""
    with open_table(path, options, prose=False) as table:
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
    if len(members) < 2:
        raise InputError(f"{name} has only one group, so no pair can be a non-match. Add another.")
    if are_groups and any(len(texts) > 1 for texts in members.values()):
        matches = [pair for texts in members.values() for pair in pairwise(texts)]
        pool = [(a, group) for a, group, _ in rows]
    else:  # a question and its answer, as training takes them
        matches, pool = [(a, b) for a, b, _ in rows], [(b, b) for b in members]
    rng = random.Random(0)
    for a, b in matches:
        yield Pair(a, b, 1.0)
        draws = (rng.choice(pool) for _ in range(100))
        yield from islice((Pair(a, text, 0.0) for text, its in draws if a not in members[its]), 1)


def evaluate_pairs(
    model: Model, pairs: Iterable[Pair], mistakes: int, min_precision: float | None = None
) -> PairEvaluation:
    """The figures, and up to `mistakes` of each kind, are those of the model's own threshold."""
    if min_precision is not None and not 0 < min_precision <= 1:
        raise InputError(f"--min-precision is above 0 and at most 1, as 0.95, not {min_precision}.")
    a, b, given = zip(*pairs, strict=True)
    scores, valid = scored = model.pipeline.score(a, b)
    labels, decided = np.array(given), model.compare_scored(a, b, scored)
    graded = not np.isin(labels, (0, 1)).all()
    if graded and min_precision is not None:
        raise InputError(
            "--min-precision needs labels of 0 and 1, and these are graded. "
            "Label the pairs that count as matches 1 and the others 0."
        )
    # A pair that conflicts matches at no threshold, so the curve needs every pair checked.
    clean = valid & decide(a, b, scores, -1, model.checks, threads=model.pipeline.threads)[0]
    curve = None if graded else precision_recall(scores, clean, labels == 1)

    def at(threshold: float) -> dict[str, Any]:
        matches = clean & (scores.astype(np.float64) >= threshold)
        shares = {"precision": labels[matches] == 1, "recall": matches[labels == 1]}
        shares["accuracy"] = matches == labels
        return {"threshold": threshold} | {
            k: Share(v) if len(v) else None for k, v in shares.items()
        }

    predicted = _earned_grades(scores, labels) if graded else decided.match.astype(float)
    reasons = [None] * len(a) if graded else decided.conflict
    # A pair without tokens is not listed, as the network never judged it.
    wrong = [
        Mistake(a[n], b[n], scores[n].item(), given[n], predicted[n].item(), reasons[n])
        for n in np.flatnonzero(valid & (predicted != labels)).tolist()
    ]
    wrong.sort(key=lambda row: (row.predicted - row.label, row.score))
    refused = Counter((why.kind, label) for why, label in zip(reasons, given, strict=True) if why)
    figures = measure(scores, decided.match, labels)
    return PairEvaluation(
        figures={"pairs": len(labels), "threshold": model.threshold, **figures},
        threshold=model.threshold,
        graded=graded,
        scores=scores,
        labels=labels,
        curve=curve,
        choice=None if min_precision is None else choose_threshold(curve, min_precision),
        thresholds=[] if graded else list(map(at, sorted({*_THRESHOLDS, model.threshold}))),
        conflicts={
            kind: {"rightly": refused[kind, 0], "wrongly": refused[kind, 1]}
            for kind in KINDS
            if refused[kind, 0] or refused[kind, 1]
        },
        false_matches=[row for row in reversed(wrong) if row.predicted > row.label][:mistakes],
        missed_matches=[row for row in wrong if row.predicted < row.label][:mistakes],
        refused_matches=[row for row in reversed(wrong) if row.conflict][:mistakes],
    )


def _earned_grades(scores: Numbers, labels: Numbers) -> Numbers:
    """For each score, the label that stands as high among the labels as it does among the scores.

    Grades have any scale, and a model that puts the pairs in their order makes no mistakes.
    """
    ordered = np.sort(scores)
    first, end = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
    grades: Numbers = np.sort(labels)[(first + end - 1) // 2]  # tied scores take the middle one
    return grades
