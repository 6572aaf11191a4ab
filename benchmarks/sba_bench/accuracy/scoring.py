"""A model's figures on test data, with thresholds from validation data."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.resources import files
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse

from sba_infer.data import Pair
from sba_infer.evaluation.metrics import Metrics, Numbers, classification_figures, measure
from sba_train.calibration import best_threshold
from sba_train.dataset.inputs import MATCH, is_match

Encoder = Callable[[Sequence[str]], Any]  # to rows of unit length, dense or sparse

CANDIDATES = 4000


def pair_figures(
    encode: Encoder, training: list[Pair], validation: list[Pair], test: list[Pair], language: str
) -> Metrics:
    """Accuracy and F1 each have the threshold that is best for them on `validation`."""
    valid_scores, valid_truth = _scores(encode, validation), _truth(validation)
    cuts = {name: best_threshold(valid_scores, valid_truth, name) for name in ("accuracy", "f1")}
    scores, grades = _scores(encode, test), np.array([pair.label for pair in test])
    figures = {n: measure(scores, scores >= cut, _truth(test))[n] for n, cut in cuts.items()}
    figures["auc"] = measure(scores, scores > 0, _truth(test))["auc"]
    figures |= {n: measure(scores, scores > 0, grades)[n] for n in ("pearson", "spearman")}
    figures["recall_at_10"] = recall_at_10(encode, test)
    if training:
        right = (_scores(encode, training) >= cuts["accuracy"]) == _truth(training)
        figures["training_accuracy"] = float(right.mean())
    for kind, probes in _probes(language).items():
        figures[kind] = float((_scores(encode, probes) >= cuts["accuracy"]).mean())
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
    scores = _scores(encode, pairs)
    return measure(scores, scores > 0, np.array([pair.label for pair in pairs]))["spearman"]


def ranking_figures(encode: Encoder, language: str) -> dict[str, float]:
    """By kind, how often a paraphrase scores above a near copy with another meaning.

    In the contrasts both are of one text. In the probes, any pair is set against any other.
    """
    wins: dict[str, Any] = defaultdict(list)
    for kind, *texts in _rows("contrasts.tsv", language):
        text, paraphrase, near_copy = encode(texts)
        wins[f"contrasts {language} {kind}"].append(text @ paraphrase > text @ near_copy)
    scores = {kind: _scores(encode, pairs) for kind, pairs in _probes(language).items()}
    same = scores.pop("paraphrase")
    wins |= {f"probes {language} {kind}": same[:, None] > found for kind, found in scores.items()}
    return {name: float(np.mean(found)) for name, found in wins.items()}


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


def _scores(encode: Encoder, pairs: list[Pair]) -> Numbers:
    u, v = encode([pair.a for pair in pairs]), encode([pair.b for pair in pairs])
    return np.asarray((u.multiply(v) if sparse.issparse(u) else u * v).sum(axis=1)).ravel()


def _truth(pairs: list[Pair]) -> Numbers:
    return np.array([(pair.label or 0) >= MATCH for pair in pairs], np.float64)


def _probes(language: str) -> dict[str, list[Pair]]:
    """Model-labelled pairs that differ in a negation, a number or an order, and true matches."""
    probes = defaultdict(list)
    for kind, a, b in _rows("probes.tsv", language):
        probes[kind].append(Pair(a, b, None))
    return probes


def _rows(name: str, language: str) -> list[list[str]]:
    lines = files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()
    return [line.split("\t")[1:] for line in lines if line.startswith(f"{language}\t")]
