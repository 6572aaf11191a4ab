"""Grades and times the conflict check: python -m sba_bench.conflicts"""

from collections import Counter
from itertools import compress
from pathlib import Path

import click
import numpy as np

from sba_bench.timing import seconds_in_turns
from sba_infer import Model, conflicts
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_rows
from sba_infer.data import Pair, read_pairs
from sba_infer.grouping.duplicates import default_threshold

CONTRASTS = Path(__file__).with_name("contrasts.tsv")


def contrasts() -> list[Pair]:
    """Model-labelled texts, each paired with a paraphrase and with a near copy."""
    rows = [line.split("\t")[2:] for line in CONTRASTS.read_text("utf-8").splitlines()[1:]]
    return [p for text, same, other in rows for p in (Pair(text, same, 1), Pair(text, other, 0))]


def measure(model: Model, pairs: list[Pair]) -> dict[str, object]:
    a, b, labels = zip(*pairs, strict=True)
    true, found = np.array(labels, np.bool_), model.compare(a, b)
    near = found.score >= model.threshold
    merged, _ = conflicts.decide(a, b, found.score, default_threshold(model), conflicts.KINDS, True)
    refused = Counter(conflict.kind for conflict in compress(found.conflict, true) if conflict)
    sides = tuple(compress(a, near)), tuple(compress(b, near))
    scoring, checking = seconds_in_turns(
        [[found.score[near]]] * 5,
        lambda _: model.score(*sides),
        lambda scores: conflicts.decide(*sides, scores, model.threshold, model.checks),
    )
    return {
        "score_alone": float(np.mean([near[true].mean(), 1 - near[~true].mean()])),
        "match": float(np.mean([found.match[true].mean(), 1 - found.match[~true].mean()])),
        "distinct_merged": float(merged[~true].mean()),
        "true_merged": float(merged[true].mean()),
        "true_refused": float(refused.total() / near[true].sum()),
        **{kind: float(refused[kind] / near[true].sum()) for kind in conflicts.KINDS},
        "score_us": float(1e6 * scoring / near.sum()),
        "check_us": float(1e6 * checking / near.sum()),
    }


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1)
@click.option("--pairs", type=click.IntRange(1), help="Read only each file's first so many.")
def main(model: Model, data: tuple[Path, ...], pairs: int | None) -> None:
    """Measure `match` and de-duplication on our own contrasts, and on each file of pairs."""
    sets = {"contrasts": contrasts()}
    sets |= {str(path): list(read_pairs(path, labels="binary"))[:pairs] for path in data}
    print_rows(({"data": name} | measure(model, rows) for name, rows in sets.items()), False)


if __name__ == "__main__":
    main()
