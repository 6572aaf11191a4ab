"""How well scores agree with labels. A figure that the data leaves undefined is None."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
Metrics = dict[str, float | None]


class Share(float):
    """The share of some cases that hold. It keeps its counts, so a report can say "1 of 16"."""

    def __init__(self, holds: Numbers) -> None:
        self.count, self.total = int(holds.sum()), len(holds)

    def __new__(cls, holds: Numbers) -> "Share":
        return super().__new__(cls, holds.mean())


def measure(scores: Numbers, matches: Numbers, labels: Numbers) -> Metrics:
    """All the figures for 0/1 labels. For graded labels, only the correlations mean anything."""
    figures: Metrics = dict.fromkeys(("accuracy", "precision", "recall", "f1", "auc"))
    if np.isin(labels, (0, 1)).all():
        truth = labels == 1
        hits, claimed, actual = (matches & truth).sum(), matches.sum(), truth.sum()
        figures["accuracy"] = float((matches == truth).mean())
        figures["precision"] = _ratio(hits, claimed)
        figures["recall"] = _ratio(hits, actual)
        figures["f1"] = _ratio(2 * hits, claimed + actual)
        figures["auc"] = auc(scores, truth)
    figures["pearson"] = _correlation(scores, labels)
    figures["spearman"] = _correlation(_ranks(scores), _ranks(labels))
    return figures


def auc(scores: Numbers, truth: Numbers) -> float | None:
    """The chance that a match outscores a non-match, with a tie counted as half."""
    positive = int(truth.sum())
    wins = _ranks(scores)[truth].sum() - positive * (positive + 1) / 2
    return _ratio(wins, positive * (len(truth) - positive))


def classification_figures(predicted: Sequence[str], actual: Sequence[str]) -> dict[str, Any]:
    """The figures of one text or more. As in scikit-learn, any label on either side is a class."""
    hits = Counter(label for guess, label in zip(predicted, actual, strict=True) if guess == label)
    claimed, counts = Counter(predicted), Counter(actual)
    classes: dict[str, dict[str, Any]] = {
        label: {
            "precision": _ratio(hits[label], claimed[label]),
            "recall": _ratio(hits[label], counts[label]),
            "f1": 2 * hits[label] / (claimed[label] + counts[label]),
            "count": counts[label],
        }
        for label in sorted(claimed | counts)
    }
    return {
        "accuracy": hits.total() / len(actual),
        "macro_f1": fmean(figures["f1"] for figures in classes.values()),
        "classes": classes,
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _ranks(values: Numbers) -> Numbers:
    """Each value's rank, from 1. Tied values share the mean of their ranks."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Numbers = (np.cumsum(counts) - (counts - 1) / 2)[group]
    return ranks


def _correlation(x: Numbers, y: Numbers) -> float | None:
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else None
