"""A classifier on labelled texts."""

import heapq
import logging
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sba_infer.errors import InputError, counted, quoted
from sba_infer.evaluation.metrics import ClassFigures, Metrics, classification_figures
from sba_infer.model import Model
from sba_infer.texts import BLOCK

log = logging.getLogger(__name__)

_NAMED_LABELS = 5


class WrongClass(NamedTuple):
    text: str
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True)
class ClassEvaluation:
    figures: Metrics
    classes: dict[str, ClassFigures]
    confusion: Counter[tuple[str, str]]  # by label, then prediction
    mistakes: list[WrongClass]


def evaluate_classes(
    model: Model, rows: Iterable[tuple[str, str]], mistakes: int
) -> ClassEvaluation:
    """Takes (text, label) rows. Of the texts, it keeps only the most confident `mistakes`."""
    predicted: list[str] = []
    actual: list[str] = []
    worst: list[WrongClass] = []
    remaining = iter(rows)
    while block := list(islice(remaining, BLOCK)):
        answers = model.classify([text for text, _ in block])
        for (text, label), (guess, probability) in zip(block, answers, strict=True):
            predicted.append(guess)
            actual.append(sys.intern(label))  # one string a class, not one a row
            if guess != label:
                worst.append(WrongClass(text, label, guess, probability))
        worst = heapq.nlargest(mistakes, worst, key=lambda row: row.probability)
    if not actual:
        raise InputError("There are no texts to evaluate.")
    _warn_of_unseen(actual, set(model.pipeline.labels))

    found = classification_figures(predicted, actual)
    return ClassEvaluation(
        figures={
            "texts": len(actual),
            "accuracy": found["accuracy"],
            "macro_f1": found["macro_f1"],
        },
        classes=found["classes"],
        confusion=Counter(zip(actual, predicted, strict=True)),
        mistakes=worst,
    )


def _warn_of_unseen(labels: list[str], known: set[str]) -> None:
    if unseen := Counter(label for label in labels if label not in known):
        names = ", ".join(quoted(label) for label, _ in unseen.most_common(_NAMED_LABELS))
        others = len(unseen) - _NAMED_LABELS
        log.warning(
            "Labels that the model never saw count as errors, in %s: %s%s.",
            counted(unseen.total(), "text"),
            names,
            f" and {others:,} more" if others > 0 else "",
        )
