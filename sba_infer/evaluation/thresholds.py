"""Precision and recall at every threshold, and the threshold that reaches a wanted precision."""

from itertools import count
from typing import NamedTuple

import numpy as np

from sba_infer.errors import InputError
from sba_infer.evaluation.metrics import Numbers


class Curve(NamedTuple):
    """For each distinct score, from the highest: the figures if it and all above it match."""

    scores: Numbers
    matches: Numbers
    precision: Numbers
    recall: Numbers


class Choice(NamedTuple):
    """If `min_precision` is not reached, the figures are those of the best precision there is."""

    min_precision: float
    reached: bool
    threshold: float
    precision: float
    recall: float
    matches: int


def precision_recall(scores: Numbers, scored: Numbers, truth: Numbers) -> Curve | None:
    """A pair that is not `scored` matches at no threshold. None if there is nothing to find."""
    if not (truth.any() and scored.any()):
        return None
    negated, group = np.unique(-scores[scored].astype(np.float64), return_inverse=True)
    matches, hits = np.bincount(group).cumsum(), np.bincount(group, truth[scored]).cumsum()
    return Curve(-negated, matches, hits / matches, hits / truth.sum())


def choose_threshold(curve: Curve | None, min_precision: float) -> Choice:
    """The best recall at that precision or more, and of equal recalls the most precise."""
    if curve is None:
        raise InputError(
            "--min-precision needs pairs that are labelled 1 and pairs whose texts have tokens. "
            "Add some to the data."
        )
    best = float(curve.precision.max())
    # Precision does not fall steadily with the threshold, so every cut is a candidate.
    cut = int(np.where(curve.precision >= min(min_precision, best), curve.recall, -1).argmax())
    below = curve.scores[cut + 1] if cut + 1 < len(curve.scores) else -1
    return Choice(
        min_precision,
        reached=best >= min_precision,
        threshold=_midway(float(below), float(curve.scores[cut])),
        precision=float(curve.precision[cut]),
        recall=float(curve.recall[cut]),
        matches=int(curve.matches[cut]),
    )


def _midway(low: float, high: float) -> float:
    """With few digits, as it will be typed, but enough to stay well clear of both scores."""
    middle = (low + high) / 2
    roundings = (round(middle, digits) for digits in count(4))
    return next(value for value in roundings if abs(value - middle) <= abs(high - low) / 10)
