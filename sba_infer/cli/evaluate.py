"""`sba evaluate`."""

from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, json_option, model_options, reading_options
from sba_infer.cli.output import print_figures, print_json, print_table, printable, progress
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions, read_classes
from sba_infer.data.supervision import read_labelled_pairs
from sba_infer.errors import InputError
from sba_infer.evaluation import (
    ClassEvaluation,
    PairEvaluation,
    evaluate_classes,
    evaluate_pairs,
    findings,
)
from sba_infer.evaluation.findings import shortened
from sba_infer.evaluation.report import REPORT, save_report
from sba_infer.model import Model, pipeline_of


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Labelled rows, or - for standard input.")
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
    min_precision: float | None,
    mistakes: int,
    report: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Measure the model on labelled data, and show its worst mistakes.

    Pairs give accuracy, precision, recall and F1 at the model's threshold, AUC, and the Pearson
    and Spearman correlations. Graded labels give the correlations alone. A classifier takes
    labelled texts, and gives accuracy, macro-F1 and each class's figures.
    """
    if report:
        REPORT.check(report, [data])
    found: PairEvaluation | ClassEvaluation
    if pipeline_of(model).labels:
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
