"""`sba evaluate`."""

from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, checks_option, json_option, model_options, reading_options
from sba_infer.cli.output import print_json, print_table, printable
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions, read_classes
from sba_infer.errors import InputError
from sba_infer.evaluation.classes import evaluate_classes
from sba_infer.evaluation.pairs import evaluate_pairs, read_labelled_pairs
from sba_infer.evaluation.queries import read_off_topic, read_queries
from sba_infer.evaluation.report.markup import shortened
from sba_infer.evaluation.report.page import REPORT, save_report
from sba_infer.evaluation.search import evaluate_search
from sba_infer.model import Model
from sba_infer.search.index import Index


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Labelled rows, or - for standard input.")
@click.option("--index", type=PATH, help="Measure a search: the rows are queries with answers.")
@click.option("--off-topic", type=PATH, help="With --index, queries that should get no answer.")
@click.option("--min-precision", type=float, help="Find the best threshold that is this precise.")
@click.option("--mistakes", type=click.IntRange(0), default=5, help="How many of each to show.")
@click.option("--report", type=PATH, help="Write an HTML report, with charts, to this file.")
@checks_option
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
    inputs = [path for path in (data, off_topic, index) if path]
    if report:
        REPORT.check(report, inputs)
    if index:
        entries = Index.load(index, model)
        queries, labels = read_queries(data, reading, entries)
        others = read_off_topic(off_topic) if off_topic else []
        checked = list(checking_coverage(model, queries))
        found = evaluate_search(entries, checked, labels, others, mistakes)
    elif model.pipeline.labels:
        if min_precision is not None:
            raise InputError("A classifier has no threshold to choose. Leave out --min-precision.")
        labelled = checking_coverage(model, read_classes(data, reading))
        found = evaluate_classes(model, labelled, mistakes)
    else:
        pairs = checking_coverage(model, read_labelled_pairs(data, reading), 2)
        found = evaluate_pairs(model, pairs, mistakes, min_precision)
    if as_json:
        print_json(found.as_json())
    else:
        print_table(None, found.figures.items())
        for title, rows, _ in found.listings:
            click.echo(f"\n{title}")
            print_table([*rows[0]], [[shortened(v, 80) for v in row.values()] for row in rows])
    if found.advice:
        click.echo("\n" * (not as_json) + "\n".join(found.advice), err=as_json)
    if report:
        save_report(model, "evaluate", inputs, found, report)
        click.echo(printable(f"Wrote {report}."), err=True)
