"""A classifier on labelled texts."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sba_infer.errors import counted, quoted
from sba_infer.evaluation.metrics import ClassFigures, Metrics, classification_figures
from sba_infer.model import Model

log = logging.getLogger(__name__)

_NAMED_LABELS = 5


class WrongClass(NamedTuple):
    text: str
    label: str
    predicted: str
    probability: float


class ClassEvaluation(NamedTuple):
    figures: Metrics
    classes: dict[str, ClassFigures]
    confusion: Counter[tuple[str, str]]  # by label, then prediction
    mistakes: list[WrongClass]


def evaluate_classes(
    model: Model, rows: Iterable[tuple[str, str]], mistakes: int
) -> ClassEvaluation:
    """Takes one (text, label) row or more, and lists the most confident `mistakes`."""
    texts, actual = zip(*rows, strict=True)
    predicted, chances = zip(*model.classify(texts), strict=True)
    answers = map(WrongClass, texts, actual, predicted, chances)
    wrong = [row for row in answers if row.predicted != row.label]
    _warn_of_unseen(actual, set(model.pipeline.labels))
    found = classification_figures(predicted, actual)
    return ClassEvaluation(
        {"texts": len(actual), "accuracy": found["accuracy"], "macro_f1": found["macro_f1"]},
        found["classes"],
        Counter(zip(actual, predicted, strict=True)),
        sorted(wrong, key=lambda row: -row.probability)[:mistakes],
    )


def _warn_of_unseen(labels: Iterable[str], known: set[str]) -> None:
    if unseen := Counter(label for label in labels if label not in known):
        names = ", ".join(quoted(label) for label, _ in unseen.most_common(_NAMED_LABELS))
        others = len(unseen) - _NAMED_LABELS
        log.warning(
            "Labels that the model never saw count as errors, in %s: %s%s.",
            counted(unseen.total(), "text"),
            names,
            f" and {others:,} more" if others > 0 else "",
        )
