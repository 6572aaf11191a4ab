"""A model's figures on test data, with thresholds from validation data."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse

from sba_infer.data import Pair
from sba_infer.evaluation.metrics import Metrics, classification_figures, measure
from sba_train.calibration import ScoredPairs
from sba_train.dataset.inputs import is_match

Encoder = Callable[[Sequence[str]], Any]  # to rows of unit length, dense or sparse

CANDIDATES = 4000


def pair_figures(
    encode: Encoder, training: list[Pair], validation: list[Pair], test: list[Pair], checked: bool
) -> Metrics:
    """Accuracy and F1 each get the threshold that is best for them on `validation`.

    With `checked`, they also get the checks for conflicts that training would leave on.
    """
    valid, tested = _scored(encode, validation), _scored(encode, test)

    def reached(pairs: ScoredPairs, name: str, checks: tuple[str, ...]) -> float | None:
        matches = pairs.matches(valid.best_threshold(name, checks), checks)
        return measure(pairs.scores, matches, pairs.truth)[name]

    grades = np.array([pair.label for pair in test])
    figures = measure(tested.scores, tested.scores > 0, grades)
    figures |= {"auc": reached(tested, "auc", ()), "recall_at_10": recall_at_10(encode, test)}
    for name in ("accuracy", "f1"):
        figures[name] = reached(tested, name, valid.harmless_checks(name) if checked else ())
        figures[f"{name}_unchecked"] = reached(tested, name, ())
    if training:
        figures["training_accuracy"] = reached(_scored(encode, training), "accuracy", ())
    return figures


def recall_at_10(encode: Encoder, pairs: list[Pair]) -> float:
    """How often a matching pair's first text finds its partner among the top 10 of 4,000."""
    pairs = sorted(pairs, key=is_match, reverse=True)
    candidates = list(dict.fromkeys(pair.b for pair in pairs))[:CANDIDATES]
    places = {text: place for place, text in enumerate(candidates)}
    asked = [pair for pair in pairs if is_match(pair) and pair.b in places]
    scores = encode([pair.a for pair in asked]) @ encode(candidates).T
    scores = scores.toarray() if sparse.issparse(scores) else scores
    partners = scores[np.arange(len(asked)), [places[pair.b] for pair in asked]]
    return float(((scores >= partners[:, None]).sum(axis=1) <= 10).mean())  # a tie counts against


def top_1(encode: Encoder, entries: list[Pair], queries: list[Pair]) -> float:
    """How often a query's nearest entry is of its group."""
    scores = encode([row.a for row in queries]) @ encode([row.a for row in entries]).T
    nearest = np.asarray(scores.argmax(axis=1)).ravel()
    return fmean(entries[i].b == row.b for i, row in zip(nearest, queries, strict=True))


def spearman(encode: Encoder, pairs: list[Pair]) -> float | None:
    scores = _scored(encode, pairs).scores
    return measure(scores, scores > 0, np.array([pair.label for pair in pairs]))["spearman"]


def class_figures(predicted: list[str], test: list[Pair], semeval: bool = False) -> Metrics:
    found = classification_figures(predicted, actual := [row.b for row in test])
    f1 = semeval_macro_f1(predicted, actual) if semeval else found["macro_f1"]
    return {"accuracy": found["accuracy"], "macro_f1": f1}


def semeval_macro_f1(predicted: Sequence[str], actual: Sequence[str]) -> float:
    """The task's own: the mean over the nine relations, where a wrong direction is an error."""
    right = [p for p, a in zip(predicted, actual, strict=True) if p == a]

    def f1(relation: str) -> float:
        hits = sum(label.startswith(relation) for label in right)
        return 2 * hits / sum(label.startswith(relation) for label in (*predicted, *actual))

    return fmean(map(f1, sorted({label.split("(")[0] for label in actual} - {"Other"})))


def _scored(encode: Encoder, pairs: list[Pair]) -> ScoredPairs:
    a, b = [pair.a for pair in pairs], [pair.b for pair in pairs]
    u, v = encode(a), encode(b)
    scores = np.asarray((u.multiply(v) if sparse.issparse(u) else u * v).sum(axis=1)).ravel()
    return ScoredPairs(a, b, scores, np.array([*map(is_match, pairs)], np.float64))
