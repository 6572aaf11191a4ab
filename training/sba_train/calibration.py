"""From validation scores to a threshold, and to probabilities."""

import numpy as np

from sba_infer.metrics import Numbers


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

    flat = np.array([0, np.log(targets.mean() / (1 - targets.mean()))])
    weights = flat
    for _ in range(50):  # Newton's method, with a step that halves until it helps
        chances = np.exp(-np.logaddexp(0, -inputs @ weights))
        curvature = inputs.T * (chances * (1 - chances)) @ inputs + 1e-9 * np.eye(2)
        step = np.linalg.solve(curvature, inputs.T @ (chances - targets))
        weights = min((weights - step / 2**halvings for halvings in range(12)), key=loss)
        if np.abs(step).max() < 1e-7:
            break
    slope, intercept = weights if weights[0] > 0 else flat  # a higher score never means less
    return float(slope), float(intercept)
