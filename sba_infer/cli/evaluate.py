"""`sba evaluate`."""

from pathlib import Path
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, json_option, model_options, reading_options
from sba_infer.cli.output import print_figures, print_json, print_table, printable, progress
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions, read_classes
from sba_infer.errors import InputError
from sba_infer.evaluation import (
    ClassEvaluation,
    PairEvaluation,
    evaluate_classes,
    evaluate_pairs,
    findings,
)
from sba_infer.evaluation.findings import shortened
from sba_infer.evaluation.pairs import read_labelled_pairs
from sba_infer.evaluation.report import REPORT, save_report
from sba_infer.evaluation.search import (
    SearchEvaluation,
    evaluate_search,
    read_off_topic,
    read_queries,
)
from sba_infer.model import Model
from sba_infer.search.index import Index


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Labelled rows, or - for standard input.")
@click.option("--index", type=PATH, help="Measure a search: the rows are queries with answers.")
@click.option("--off-topic", type=PATH, help="With --index, queries that should get no answer.")
@click.option(
    "--min-precision",
    type=float,
    help="Find the threshold with the best recall at this precision, such as 0.95.",
)
@click.option(
    "--mistakes",
    type=click.IntRange(0),
    default=5,
    help="How many of the worst mistakes of each kind to show.",
)
@click.option("--report", type=PATH, help="Write an HTML report, with charts, to this file.")
@reading_options
@json_option
def evaluate(
    model: Model,
    data: Path,
    index: Path | None,
    off_topic: Path | None,
    min_precision: float | None,
    mistakes: int,
    report: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Measure the model on labelled data, and show its worst mistakes.

    Pairs give accuracy, precision, recall and F1 at the model's threshold, AUC, and the Pearson
    and Spearman correlations. Graded labels give the correlations alone. A classifier takes
    labelled texts, and gives accuracy, macro-F1 and each class's figures. With --index, queries
    give top-1, top-5, and the shares answered rightly, wrongly and not at all at each floor.
    """
    if off_topic and not index:
        raise click.UsageError("--off-topic measures a search. Give --index too.")
    if index and min_precision is not None:
        raise click.UsageError("--min-precision is for pairs. A search gets a table of floors.")
    if report:
        REPORT.check(report, filter(None, (data, off_topic)))
    found: PairEvaluation | ClassEvaluation | SearchEvaluation
    if index:
        entries = Index.load(index, model)
        queries, answers = read_queries(data, reading, entries)
        others = read_off_topic(off_topic) if off_topic else []
        checked = list(checking_coverage(model, queries))
        found = evaluate_search(entries, checked, answers, others, mistakes)
        _print_search(found, as_json)
    elif model.pipeline.labels:
        if min_precision is not None:
            raise InputError("A classifier has no threshold to choose. Leave out --min-precision.")
        texts = progress(checking_coverage(model, read_classes(data, reading)), "texts")
        found = evaluate_classes(model, texts, mistakes)
        _print_classes(found, as_json)
    else:
        pairs = progress(checking_coverage(model, read_labelled_pairs(data, reading), 2), "pairs")
        found = evaluate_pairs(model, pairs, mistakes, min_precision)
        _print_pairs(found, as_json)
    if report:
        save_report(model, found, data, report)
        click.echo(printable(f"Wrote {report}."), err=True)


def _print_pairs(found: PairEvaluation, as_json: bool) -> None:
    choice = found.choice
    if as_json:
        result: dict[str, object] = {**found.figures}
        if choice:
            result["choice"] = {**choice._asdict(), "command": findings.export_command(choice)}
        result["false_matches"] = [row._asdict() for row in found.false_matches]
        result["missed_matches"] = [row._asdict() for row in found.missed_matches]
        print_json(result)
    else:
        print_figures(found.figures, as_json)
        for title, rows in findings.titled_mistakes(found):
            click.echo(f"\n{title}")
            print_table(
                ("score", "label", "text1", "text2"),
                [(r.score, f"{r.label:g}", shortened(r.text1), shortened(r.text2)) for r in rows],
            )
    if choice:
        click.echo("\n" * (not as_json) + "\n".join(findings.advice(choice)), err=as_json)


def _print_search(found: SearchEvaluation, as_json: bool) -> None:
    if as_json:
        lists: dict[str, Any] = {"confused": found.confused, "misses": found.misses}
        lists["off_topic_misses"] = found.off_topic_answered
        listed = {name: [row._asdict() for row in rows] for name, rows in lists.items()}
        print_json({**found.figures, "floors": found.floors, **listed})
        return
    print_figures(found.figures, as_json)
    click.echo("\nFloors to choose from, for --min-score")
    stored = found.figures["min_score"]
    print_table(
        [*found.floors[0], ""],
        [[*row.values(), "the index's" * (row["min_score"] == stored)] for row in found.floors],
    )
    for title, rows in findings.titled_misses(found):
        click.echo(f"\n{title}")
        print_table(
            ("score", "query", "right answer", "answer given"),
            [(r.score, *(t and shortened(t, 60) for t in r[:3])) for r in rows],
        )


def _print_classes(found: ClassEvaluation, as_json: bool) -> None:
    if as_json:
        mistakes = [row._asdict() for row in found.mistakes]
        print_json({**found.figures, "classes": found.classes, "mistakes": mistakes})
        return
    print_figures(found.figures, as_json)
    click.echo()
    print_table(
        findings.CLASS_COLUMNS,
        [(shortened(label), *figures.values()) for label, figures in found.classes.items()],
    )
    if found.mistakes:
        click.echo(f"\n{findings.WRONG_CLASSES}")
        print_table(
            ("probability", "predicted", "label", "text"),
            [
                (row.probability, *map(shortened, (row.predicted, row.label, row.text)))
                for row in found.mistakes
            ],
        )
