"""Validation: a model's figures on held-out rows, and its threshold and probabilities."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sba_infer.arrays import Floats
from sba_infer.evaluation.metrics import Metrics, Numbers, classification_figures, measure
from sba_train.dataset.batches import TokenizedRows
from sba_train.dataset.inputs import MATCH


@dataclass
class Validation:
    criterion: str = ""  # the figure that early stopping follows
    figures: Metrics = field(default_factory=dict)
    chance: float = 0.0  # what guessing would reach in it
    threshold: float = 0.0
    calibration: dict[str, float] = field(default_factory=lambda: {"slope": 0.0, "intercept": 0.0})

    @property
    def merit(self) -> float:
        return self.figures[self.criterion] or 0.0

    @property
    def near_chance(self) -> bool:
        return self.merit < self.chance + 0.15 * (1 - self.chance)


def validate_pairs(
    vectors: Floats, rows: TokenizedRows, optimize: str, threshold: float | None = None
) -> Validation:
    """The figures at `threshold` or, without one, at the best for `optimize`."""
    scores = (vectors[rows.sides[:, 0]] * vectors[rows.sides[:, 1]]).sum(axis=1).clip(-1, 1)
    truth = (rows.labels >= np.float32(MATCH)).astype(np.float64)
    slope, intercept = platt_scaling(scores, truth)
    if threshold is None:
        threshold = best_threshold(scores, truth, optimize)
    matches = (scores >= np.float64(threshold)) & rows.texts.lengths[rows.sides].all(axis=1)
    figures = {"pairs": len(truth), **measure(scores, matches, truth)}
    if graded := (truth != rows.labels).any():
        figures |= {k: v for k, v in measure(scores, matches, rows.labels).items() if v}
    criterion, chance = ("spearman", 0.0) if graded else ("auc", 0.5)
    calibration = {"slope": slope, "intercept": intercept}
    return Validation(criterion, figures, chance, threshold, calibration)


def validate_classes(vectors: Floats, rows: TokenizedRows) -> Validation:
    predicted = vectors[rows.sides[:, 0]].argmax(axis=1)
    found = classification_figures(
        *(list(map(str, column)) for column in (predicted, rows.labels.astype(int)))
    )
    figures = {"accuracy": found["accuracy"], "macro_f1": found["macro_f1"]}
    return Validation("macro_f1", {"texts": len(predicted), **figures}, 1 / vectors.shape[1])


def best_threshold(scores: Numbers, labels: Numbers, objective: str) -> float:
    """The best cut, halfway between the two scores that it separates."""
    distinct, group = np.unique(-scores.astype(np.float64), return_inverse=True)
    # Cut k calls the k highest distinct scores matches.
    claimed = np.append(0, np.bincount(group).cumsum())
    hits = np.append(0, np.bincount(group, labels).cumsum())
    merit = 2 * hits / (claimed + hits[-1]) if objective == "f1" else 2 * hits - claimed
    best = np.flatnonzero(merit == merit.max())
    cut = best[len(best) // 2]
    edges = np.concatenate([[1], -distinct, [-1]])
    return float(np.clip((edges[cut] + edges[cut + 1]) / 2, -1, 1))


def platt_scaling(scores: Numbers, labels: Numbers) -> tuple[float, float]:
    """The slope and intercept of a logistic curve of the score.

    Platt's softened targets keep the slope finite when a small set happens to separate cleanly.
    """
    positive, negative = float(labels.sum()), float((1 - labels).sum())
    targets = np.where(labels == 1, (positive + 1) / (positive + 2), 1 / (negative + 2))
    inputs = np.stack([scores, np.ones(len(scores))], axis=1)

    def loss(weights: Numbers) -> float:
        logits = inputs @ weights
        return float((np.logaddexp(0, logits) - targets * logits).sum())

    flat = np.array([0, logit(targets.mean())])
    weights = minimize(loss, flat, jac=lambda w: inputs.T @ (expit(inputs @ w) - targets)).x
    slope, intercept = weights if weights[0] > 0 else flat  # a higher score never means less
    return float(slope), float(intercept)
