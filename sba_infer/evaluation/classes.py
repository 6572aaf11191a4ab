"""A classifier on labelled texts."""

import logging
from collections import Counter
from collections.abc import Iterable

from sba_infer.errors import counted, quoted
from sba_infer.evaluation.findings import Findings, Row
from sba_infer.evaluation.metrics import classification_figures
from sba_infer.evaluation.report import markup
from sba_infer.model import Model

log = logging.getLogger(__name__)


def evaluate_classes(model: Model, rows: Iterable[tuple[str, str]], mistakes: int) -> Findings:
    """Takes one (text, label) row or more, and lists the most confident `mistakes`."""
    texts, actual = zip(*rows, strict=True)
    predicted, chances = zip(*model.classify(texts), strict=True)
    if unseen := [label for label in actual if label not in model.pipeline.labels]:
        log.warning(
            f"Labels that the model never saw count as errors, in {counted(len(unseen), 'text')}, "
            f"such as {quoted(unseen[0])}."
        )
    wrong: list[Row] = [
        {"probability": chance, "predicted": guess, "label": label, "text": text}
        for chance, guess, label, text in zip(chances, predicted, actual, texts, strict=True)
        if guess != label
    ]
    worst = sorted(wrong, key=lambda row: -row["probability"])[:mistakes]
    figures = classification_figures(predicted, actual)
    classes = figures.pop("classes")
    found = Findings({"texts": len(actual), **figures}, {"classes": classes, "mistakes": worst})
    found.drawn.append(markup.confusion(Counter(zip(actual, predicted, strict=True))))
    found.show("Classes", [{"class": label, **its} for label, its in classes.items()])
    found.show("Most confident mistakes", worst, [[row["text"]] for row in worst])
    return found
