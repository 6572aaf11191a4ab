"""`sba dedup`."""

from functools import partial
from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import (
    PATH,
    json_option,
    model_options,
    reading_options,
)
from sba_infer.cli.output import (
    print_rows,
    printable,
    progress,
)
from sba_infer.data import ReadOptions
from sba_infer.grouping.duplicates import Rules, default_threshold
from sba_infer.model import Model

_SCORE = click.FloatRange(-1, 1)
_progress = partial(progress, unit="texts")
_data_option = click.option(
    "--data", type=PATH, required=True, help="A file with a text a row, or - for standard input."
)


@click.command(cls=Command)
@model_options
@_data_option
@click.option(
    "--out",
    type=PATH,
    required=True,
    help="The rows that are kept: a .csv, .tsv, .txt, .jsonl, .json, .xlsx or .parquet file.",
)
@click.option(
    "--threshold", type=_SCORE, help="The score of a duplicate. By default, above the model's."
)
@click.option("--against", type=PATH, help="Also drop what this file already has.")
@click.option("--same-numbers", is_flag=True, help="Never merge texts whose numbers differ.")
@click.option("--exact", is_flag=True, help="Compare every pair, even among very many texts.")
@reading_options
@json_option
def dedup(
    model: Model,
    data: Path,
    out: Path,
    threshold: float | None,
    against: Path | None,
    same_numbers: bool,
    exact: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Copy a file without the rows whose text repeats an earlier one, and list those rows."""
    from sba_infer.jobs.dedup import deduplicate_file

    least = default_threshold(model) if threshold is None else threshold
    rules = Rules(least, same_numbers, exact or None)
    done = deduplicate_file(model, data, against, out, reading, rules, _progress)
    unprinted = () if as_json else ("position", "duplicate_of")
    print_rows(
        ({k: v for k, v in row.items() if k not in unprinted} for row in done.report()), as_json
    )
    kept, dropped = len(done.result.kept), len(done.result.dropped)
    click.echo(
        f"Kept {kept:,} of {kept + dropped:,} rows in {printable(str(out))}, "
        f"and dropped {dropped:,} at a threshold of {least:.4f}. "
        f"The search was {'exact' if done.rules.exact else 'approximate'}.",
        err=True,
    )
