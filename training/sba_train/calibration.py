"""Validation: a model's figures on held-out rows, and its checks, threshold and probabilities."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sba_infer import conflicts
from sba_infer.arrays import Floats
from sba_infer.evaluation.metrics import Metrics, Numbers, classification_figures, measure
from sba_train.dataset.batches import TokenizedRows
from sba_train.dataset.inputs import MATCH

Checks = tuple[str, ...]

# A check stays on if at most this share of the pairs that it refuses are true matches. Accuracy
# breaks even at a half and F1 at about a third, and a gain that is that narrow is often chance.
MOST_WRONGLY_REFUSED = 0.25
LEAST_EVIDENCE = 3  # different texts on each side of those matches; one odd text is in many pairs


@dataclass
class Validation:
    criterion: str = ""  # the figure that early stopping follows
    figures: Metrics = field(default_factory=dict)
    chance: float = 0.0  # what guessing would reach in it
    threshold: float = 0.0
    calibration: dict[str, float] = field(default_factory=lambda: {"slope": 0.0, "intercept": 0.0})
    checks: Checks = conflicts.KINDS

    @property
    def merit(self) -> float:
        return self.figures[self.criterion] or 0.0


@dataclass
class ScoredPairs:
    """Labelled pairs with their scores, on which a threshold and the checks are tried."""

    a: list[str]
    b: list[str]
    scores: Numbers  # NaN where a text has no tokens, and so matches nothing
    truth: Numbers

    def matches(self, threshold: float, checks: Checks) -> Numbers:
        return conflicts.decide(self.a, self.b, self.scores, threshold, checks)[0]

    def best_threshold(self, objective: str, checks: Checks) -> float:
        """The cut with the best F1 or accuracy, halfway between the scores that it separates."""
        able = self.matches(-np.inf, checks)
        distinct, group = np.unique(-self.scores[able].astype(np.float64), return_inverse=True)
        # Cut k calls the k highest distinct scores matches.
        claimed = np.append(0, np.bincount(group).cumsum())
        hits = np.append(0, np.bincount(group, self.truth[able]).cumsum())
        merit = hits / (claimed + self.truth.sum()) if objective == "f1" else 2 * hits - claimed
        best = np.flatnonzero(merit == merit.max())
        cut = best[len(best) // 2]
        edges = np.concatenate([[1], -distinct, [-1]])
        return float(np.clip((edges[cut] + edges[cut + 1]) / 2, -1, 1))

    def harmless_checks(self, objective: str, threshold: float | None = None) -> Checks:
        """Switches the kinds on one by one, and leaves off each that refuses many true matches."""
        cut = self.best_threshold(objective, ()) if threshold is None else threshold
        kept: Checks = ()
        accepted = self.matches(cut, kept)
        for kind in conflicts.KINDS:
            left = self.matches(cut, (*kept, kind))
            refused = np.flatnonzero(accepted & ~left)
            wrong = refused[self.truth[refused] == 1]
            texts = min(len({side[row] for row in wrong}) for side in (self.a, self.b))
            if texts < LEAST_EVIDENCE or len(wrong) <= MOST_WRONGLY_REFUSED * len(refused):
                kept, accepted = (*kept, kind), left
        return kept


def validate_pairs(
    vectors: Floats,
    rows: TokenizedRows,
    optimize: str,
    threshold: float | None = None,
    checks: Checks | None = None,
) -> Validation:
    """The figures of the decision as it is served. A setting that is None is chosen here."""
    scores = (vectors[rows.sides[:, 0]] * vectors[rows.sides[:, 1]]).sum(axis=1).clip(-1, 1)
    truth = (rows.labels >= np.float32(MATCH)).astype(np.float64)
    a, b = ([rows.strings[number] for number in side] for side in rows.sides.T)
    has_tokens = rows.texts.lengths[rows.sides].all(axis=1)
    pairs = ScoredPairs(a, b, np.where(has_tokens, scores, np.nan), truth)
    checks = pairs.harmless_checks(optimize, threshold) if checks is None else checks
    threshold = pairs.best_threshold(optimize, checks) if threshold is None else threshold
    matches = pairs.matches(threshold, checks)

    figures = {"pairs": len(truth), **measure(scores, matches, truth)}
    if graded := (truth != rows.labels).any():
        figures |= {k: v for k, v in measure(scores, matches, rows.labels).items() if v}
    criterion, chance = ("spearman", 0.0) if graded else ("auc", 0.5)
    on_curve = matches | (scores < threshold)  # a pair that is refused has probability 0
    slope, intercept = platt_scaling(scores[on_curve], truth[on_curve])
    calibration = {"slope": slope, "intercept": intercept}
    return Validation(criterion, figures, chance, threshold, calibration, checks)


def validate_classes(vectors: Floats, rows: TokenizedRows) -> Validation:
    predicted = vectors[rows.sides[:, 0]].argmax(axis=1)
    found = classification_figures(
        *(list(map(str, column)) for column in (predicted, rows.labels.astype(int)))
    )
    figures = {"accuracy": found["accuracy"], "macro_f1": found["macro_f1"]}
    return Validation("macro_f1", {"texts": len(predicted), **figures}, 1 / vectors.shape[1])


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

    flat = np.array([0, logit((positive + 1) / (len(labels) + 2))])
    weights = minimize(loss, flat, jac=lambda w: inputs.T @ (expit(inputs @ w) - targets)).x
    slope, intercept = weights if weights[0] > 0 else flat  # a higher score never means less
    return float(slope), float(intercept)
