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
    """A threshold. If none reaches `min_precision`, it is the one with the best precision."""

    min_precision: float
    reached: bool
    threshold: float
    precision: float
    recall: float
    matches: int


def precision_recall(scores: Numbers, eligible: Numbers, truth: Numbers) -> Curve | None:
    """The curve, if there is a match to find. A pair that is not `eligible` never matches."""
    if not (truth.any() and eligible.any()):
        return None
    negated, group = np.unique(-scores[eligible].astype(np.float64), return_inverse=True)
    matches, hits = np.bincount(group).cumsum(), np.bincount(group, truth[eligible]).cumsum()
    return Curve(-negated, matches, hits / matches, hits / truth.sum())


def choose_threshold(curve: Curve | None, min_precision: float) -> Choice:
    """The best recall at that precision or more, and of equal recalls the most precise."""
    if curve is None:
        raise InputError(
            "--min-precision needs pairs labelled 1, and pairs with tokens and no conflict. "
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
    """A number between two scores, with as few digits as keep it well clear of both."""
    middle = (low + high) / 2
    roundings = (round(middle, digits) for digits in count(4))
    return next(value for value in roundings if abs(value - middle) <= abs(high - low) / 10)
