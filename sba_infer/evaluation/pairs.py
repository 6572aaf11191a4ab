"""A similarity model on labelled pairs."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from sba_infer.conflicts import KINDS, decide
from sba_infer.data import Pair, ReadOptions, parse_label
from sba_infer.data.supervision import supervision_in
from sba_infer.data.table import open_table
from sba_infer.errors import InputError
from sba_infer.evaluation.findings import Findings, Row, marked
from sba_infer.evaluation.metrics import Numbers, Share, measure
from sba_infer.evaluation.report import charts
from sba_infer.evaluation.thresholds import Choice, choose_threshold, precision_recall
from sba_infer.model import ManyPairs, Model

log = logging.getLogger(__name__)

_THRESHOLDS = [step / 20 for step in range(8, 20)]
_CAUTION = "Choose a threshold on validation data, not on the data that tests it."


def read_labelled_pairs(path: Path, options: ReadOptions) -> Iterator[Pair]:
    """The pairs of any kind of training data. If it has only matches, others are drawn."""
    with open_table(path, options, prose=False) as table:
        kind, rows = supervision_in(table)
        if kind == "texts":
            raise InputError(
                f"{table.name} has texts and no labels, so there is nothing to measure against. "
                "Give pairs, or texts with their answer or group."
            )
        if kind in ("groups", "matching pairs"):
            log.info(f"{table.name}: taken as {kind}. Each match gets a random pair that is none.")
            rows = _with_negatives(list(rows), kind == "groups", table.name)
        yield from rows


def _with_negatives(rows: list[Pair], are_groups: bool, name: str) -> Iterator[Pair]:
    members = defaultdict[str, dict[str, None]](dict)
    for a, b, _ in rows:
        members[b][a] = None
    if are_groups and all(parse_label(group) is not None for group in members):
        raise InputError(f"{name} has one text and a label of 0 or 1 in each row. Pairs need two.")
    if len(members) < 2:
        raise InputError(f"{name} has only one group, so no pair can be a non-match. Add another.")
    if are_groups and any(len(texts) > 1 for texts in members.values()):
        matches = [pair for texts in members.values() for pair in pairwise(texts)]
        pool = [(a, group) for a, group, _ in rows]
    else:  # a question and its answer, as training takes them
        matches, pool = [(a, b) for a, b, _ in rows], [(b, b) for b in members]
    rng = random.Random(0)
    for a, b in matches:
        yield Pair(a, b, 1.0)
        draws = (rng.choice(pool) for _ in range(100))
        yield from islice((Pair(a, text, 0.0) for text, its in draws if a not in members[its]), 1)


def evaluate_pairs(
    model: Model, pairs: Iterable[Pair], mistakes: int, min_precision: float | None = None
) -> Findings:
    """The figures, and up to `mistakes` of each kind, are those of the model's own threshold."""
    if min_precision is not None and not 0 < min_precision <= 1:
        raise InputError(f"--min-precision is above 0 and at most 1, as 0.95, not {min_precision}.")
    a, b, given = zip(*pairs, strict=True)
    scores, valid = scored = model.pipeline.score(a, b)
    labels, decided = np.array(given), model.compare_scored(a, b, scored)
    figures = measure(scores, decided.match, labels)
    found = Findings({"pairs": len(labels), "threshold": model.threshold, **figures})
    if np.isin(labels, (0, 1)).all():
        # A pair that conflicts matches at no threshold, so every pair must be checked.
        clean = valid & decide(a, b, scores, -1, model.checks, threads=model.pipeline.threads)[0]
        _add_thresholds(found, model, scores, clean, labels, min_precision)
        _add_conflicts(found, decided, labels)
        predicted, reasons = decided.match.astype(float), decided.conflict
        titles = "Most confident false matches", "Most confident missed matches"
    elif min_precision is None:
        found.details |= {"thresholds": [], "conflicts": {}}
        found.drawn.append(charts.of_grades(scores, labels))
        predicted, reasons = _earned_grades(scores, labels), [None] * len(a)
        titles = "Scored furthest above their grade", "Scored furthest below their grade"
    else:
        raise InputError(
            "--min-precision needs labels of 0 and 1, and these are graded. "
            "Label the pairs that count as matches 1 and the others 0."
        )

    def add_mistakes(key: str, title: str, positions: Numbers) -> None:
        rows: list[Row] = []
        found.details[key] = []
        for n in positions[:mistakes].tolist():
            row = {"score": scores.item(n), "label": given[n], "text1": a[n], "text2": b[n]}
            found.details[key].append(row | {"predicted": predicted[n], "conflict": reasons[n]})
            rows.append(row | {"label": f"{given[n]:g}", "conflict": reasons[n]})
        found.show(title, rows, [(row["text1"], row["text2"]) for row in rows])

    # A pair without tokens is not listed, as the network never judged it.
    errors = np.where(valid, predicted - labels, 0)
    order = np.lexsort((scores, errors))
    too_high, too_low = order[errors[order] > 0], order[errors[order] < 0]
    refused = too_low[[reasons[n] is not None for n in too_low]]
    add_mistakes("false_matches", titles[0], too_high[::-1])
    add_mistakes("missed_matches", titles[1], too_low)
    add_mistakes("refused_matches", "Matches that a conflict refused", refused[::-1])
    return found


def _add_thresholds(
    found: Findings,
    model: Model,
    scores: Numbers,
    clean: Numbers,
    labels: Numbers,
    wanted: float | None,
) -> None:
    """Adds a table of thresholds, the charts, and the threshold for a `wanted` precision."""
    rows = found.details["thresholds"] = []
    for threshold in sorted({*_THRESHOLDS, model.threshold}):
        matches = clean & (scores.astype(np.float64) >= threshold)
        holds = {"precision": labels[matches] == 1, "recall": matches[labels == 1]}
        shares = {name: Share(cases) if len(cases) else None for name, cases in holds.items()}
        rows.append({"threshold": threshold, **shares, "accuracy": Share(matches == labels)})
    shown = marked(rows, "threshold", model.threshold, "the model's")
    found.show("Thresholds to choose from", shown)

    curve, points = precision_recall(scores, clean, labels == 1), {"stored": found.figures}
    if wanted is not None:
        choice = choose_threshold(curve, wanted)
        _advise(found, choice, model.pipeline.bundle.ready_made)
        if choice.reached:
            points["chosen"] = choice._asdict()
    found.drawn.append(charts.of_labels(scores, labels, curve, points))


def _advise(found: Findings, choice: Choice, ready_made: bool) -> None:
    # It has every digit, since a rounded threshold may fall on the other side of a score.
    threshold, command = np.format_float_positional(choice.threshold, trim="0"), None
    outcome = (
        f"{choice.precision:.4f}, with recall {choice.recall:.4f} "
        f"(pairs called a match: {choice.matches:,})."
    )
    first = f"Threshold {threshold} gives precision {outcome}"
    if not choice.reached:
        first = f"No threshold reaches precision {choice.min_precision} on this data."
        second = f"The best, at threshold {threshold}, is {outcome}"
    elif ready_made:  # it has no checkpoint to export
        second = f"To use it, assign it after loading the model: model.threshold = {threshold}"
    else:
        command = f"sba-export --threshold {threshold}"
        second = f"Store it, naming your checkpoint if it is not model.pt: {command}"
    found.advice = [first, second, _CAUTION]
    found.details["choice"] = choice._asdict() | {"command": command}


def _add_conflicts(found: Findings, decided: ManyPairs, labels: Numbers) -> None:
    """Adds, for each kind of conflict, how many pairs it refused rightly and wrongly."""
    pairs = zip(decided.conflict, labels.tolist(), strict=True)
    refused = Counter((conflict.kind, label) for conflict, label in pairs if conflict)
    kinds = found.details["conflicts"] = {
        kind: {"rightly": refused[kind, 0], "wrongly": refused[kind, 1]}
        for kind in KINDS
        if refused[kind, 0] or refused[kind, 1]
    }
    found.show("Pairs that a conflict refused", [{"kind": k, **kinds[k]} for k in kinds])


def _earned_grades(scores: Numbers, labels: Numbers) -> Numbers:
    """For each score, the label that stands as high among the labels as it does among the scores.

    Grades have any scale, and a model that puts the pairs in their order makes no mistakes.
    """
    ordered = np.sort(scores)
    first, end = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
    grades: Numbers = np.sort(labels)[(first + end - 1) // 2]  # tied scores take the middle one
    return grades
