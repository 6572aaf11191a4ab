"""The words for an evaluation that the terminal and the report share."""

import numpy as np

from sba_infer.evaluation.pairs import Mistake, PairEvaluation
from sba_infer.evaluation.search import Miss, SearchEvaluation
from sba_infer.evaluation.thresholds import Choice

CLASS_COLUMNS = ("class", "precision", "recall", "f1", "count")
CONFUSED = "Answers most often confused"
WRONG_CLASSES = "Most confident mistakes"


def shortened(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def titled_mistakes(found: PairEvaluation) -> list[tuple[str, list[Mistake]]]:
    """The kinds of mistake that there are any of."""
    titles = (
        ("Scored furthest above their grade", "Scored furthest below their grade")
        if found.graded
        else ("Most confident false matches", "Most confident missed matches")
    )
    kinds = zip(titles, (found.false_matches, found.missed_matches), strict=True)
    return [(title, rows) for title, rows in kinds if rows]


def titled_misses(found: SearchEvaluation) -> list[tuple[str, list[Miss]]]:
    titles = "Most confident wrong answers", "Most confident answers to off-topic queries"
    kinds = zip(titles, (found.misses, found.off_topic_answered), strict=True)
    return [(title, rows) for title, rows in kinds if rows]


def export_command(choice: Choice) -> str | None:
    return f"sba-export --threshold {_exactly(choice.threshold)}" if choice.reached else None


def advice(choice: Choice) -> list[str]:
    outcome = (
        f"{choice.precision:.4f}, with recall {choice.recall:.4f} "
        f"(pairs called a match: {choice.matches:,})."
    )
    if choice.reached:
        lines = [
            f"Threshold {_exactly(choice.threshold)} gives precision {outcome}",
            f"Store it, naming your checkpoint if it is not model.pt: {export_command(choice)}",
        ]
    else:
        lines = [
            f"No threshold reaches precision {choice.min_precision} on this data.",
            f"The best, at threshold {_exactly(choice.threshold)}, is {outcome}",
        ]
    return [*lines, "Choose a threshold on validation data, not on the data that tests it."]


def _exactly(threshold: float) -> str:
    """Every digit, since a rounded threshold may fall on the other side of a score."""
    return np.format_float_positional(threshold, trim="0")
