"""A classifier on labelled texts."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from sba_infer.errors import counted, quoted
from sba_infer.evaluation.metrics import Metrics, classification_figures
from sba_infer.model import Model

log = logging.getLogger(__name__)


class WrongClass(NamedTuple):
    text: str
    label: str
    predicted: str
    probability: float


class ClassEvaluation(NamedTuple):
    figures: Metrics
    classes: dict[str, dict[str, Any]]  # each label's precision, recall, f1 and count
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
    if unseen := [label for label in actual if label not in model.pipeline.labels]:
        log.warning(
            f"Labels that the model never saw count as errors, in {counted(len(unseen), 'text')}, "
            f"such as {quoted(unseen[0])}."
        )
    found = classification_figures(predicted, actual)
    return ClassEvaluation(
        {"texts": len(actual), "accuracy": found["accuracy"], "macro_f1": found["macro_f1"]},
        found["classes"],
        Counter(zip(actual, predicted, strict=True)),
        sorted(wrong, key=lambda row: -row.probability)[:mistakes],
    )
