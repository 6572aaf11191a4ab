"""The tables and the advice that the terminal and the report both show."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sba_infer.evaluation.classes import ClassEvaluation
from sba_infer.evaluation.pairs import PairEvaluation
from sba_infer.evaluation.search import SearchEvaluation
from sba_infer.evaluation.thresholds import Choice
from sba_infer.model import Model

Evaluation = PairEvaluation | ClassEvaluation | SearchEvaluation


class Listing(NamedTuple):
    """A table. One of mistakes also has each row's texts, whose attention a report draws."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    texts: Sequence[Sequence[str]] = ()


def listings(found: Evaluation) -> list[Listing]:
    """The tables that have any rows."""
    if isinstance(found, PairEvaluation):
        every = _of_pairs(found)
    else:
        every = _of_search(found) if isinstance(found, SearchEvaluation) else _of_classes(found)
    return [listing for listing in every if listing.rows]


def export_command(model: Model, choice: Choice) -> str | None:
    """The command that stores the threshold. A ready-made model has no checkpoint to export."""
    if not choice.reached or model.pipeline.bundle.ready_made:
        return None
    return f"sba-export --threshold {_exactly(choice.threshold)}"


def advice(model: Model, choice: Choice) -> list[str]:
    threshold = _exactly(choice.threshold)
    outcome = (
        f"{choice.precision:.4f}, with recall {choice.recall:.4f} "
        f"(pairs called a match: {choice.matches:,})."
    )
    if not choice.reached:
        first = f"No threshold reaches precision {choice.min_precision} on this data."
        second = f"The best, at threshold {threshold}, is {outcome}"
    else:
        first = f"Threshold {threshold} gives precision {outcome}"
        second = f"To use it, assign it after loading the model: model.threshold = {threshold}"
    if command := export_command(model, choice):
        second = f"Store it, naming your checkpoint if it is not model.pt: {command}"
    return [first, second, "Choose a threshold on validation data, not on the data that tests it."]


def _exactly(threshold: float) -> str:
    """The threshold with every digit, since a rounded one may fall on the other side of a score."""
    return np.format_float_positional(threshold, trim="0")


def _choices(title: str, rows: list[dict[str, Any]], own: float | None, mark: str) -> Listing:
    """A table with a row for each threshold or floor, where the one in use is marked."""
    values = [[*row.values()] for row in rows]
    header = [*rows[0], ""] if rows else []
    return Listing(title, header, [[*row, mark * (row[0] == own)] for row in values])


def _of_pairs(found: PairEvaluation) -> Iterator[Listing]:
    yield _choices("Thresholds to choose from", found.thresholds, found.threshold, "the model's")
    kinds = [(kind, *counts.values()) for kind, counts in found.conflicts.items()]
    yield Listing("Pairs that a conflict refused", ("kind", "rightly", "wrongly"), kinds)
    titles = "Most confident false matches", "Most confident missed matches"
    if found.graded:
        titles = "Scored furthest above their grade", "Scored furthest below their grade"
    for title, mistakes in (
        *zip(titles, (found.false_matches, found.missed_matches), strict=True),
        ("Matches that a conflict refused", found.refused_matches),
    ):
        conflict = ["conflict"] * any(row.conflict for row in mistakes)
        header = ["score", "label", "text1", "text2", *conflict]
        rows = [(r.score, f"{r.label:g}", r.text1, r.text2, r.conflict) for r in mistakes]
        yield Listing(title, header, [row[: len(header)] for row in rows], [r[2:4] for r in rows])


def _of_search(found: SearchEvaluation) -> Iterator[Listing]:
    name, own = found.names.get, found.figures["min_score"]
    yield _choices("Floors to choose from, for --min-score", found.floors, own, "the index's")
    confused = [(name(a, a), name(b, b), queries) for a, b, queries in found.confused]
    yield Listing(
        "Entries most often confused", ("right entry", "entry given", "queries"), confused
    )
    for title, other, misses in (
        ("Most confident wrong answers", "entry given", found.misses),
        ("Unanswered queries", "nearest entry", found.unanswered_queries),
        ("Most confident answers to off-topic queries", "entry given", found.off_topic_misses),
    ):
        conflict = ["conflict"] * any(miss.conflict for miss in misses)
        header = ["score", "query", "right entry", other, *conflict]
        rows = [
            (m.score, m.query, m.label and name(m.label, m.label), name(m.predicted), m.conflict)
            for m in misses
        ]
        texts = [(miss.query, miss.text) for miss in misses]
        yield Listing(title, header, [row[: len(header)] for row in rows], texts)


def _of_classes(found: ClassEvaluation) -> Iterator[Listing]:
    classes = [(label, *figures.values()) for label, figures in found.classes.items()]
    yield Listing("Classes", ("class", "precision", "recall", "f1", "count"), classes)
    rows = [(row.probability, row.predicted, row.label, row.text) for row in found.mistakes]
    header = "probability", "predicted", "label", "text"
    yield Listing("Most confident mistakes", header, rows, [row[3:] for row in rows])
