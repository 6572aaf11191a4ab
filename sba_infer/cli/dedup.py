"""`sba dedup`."""

from functools import partial
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, SCORE, json_option, model_options, reading_options
from sba_infer.cli.output import print_rows, printable, progress
from sba_infer.conflicts import KINDS, parse_checks


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="A file of texts, or - for standard input.")
@click.option(
    "--out",
    type=PATH,
    required=True,
    help="The rows that are kept: a .csv, .tsv, .txt, .jsonl, .json, .xlsx or .parquet file.",
)
@click.option("--threshold", type=SCORE, help="By default 0.87, or more for a strict model.")
@click.option("--against", type=PATH, help="Also drop what this file already has.")
@click.option(
    "--checks",
    "kinds",  # they are not the model's, which `model_options` would take
    type=parse_checks,
    default="all",
    metavar="all|none|KIND,...",
    help=f"The conflicts that keep two rows apart, of: {', '.join(KINDS)}.",
)
@click.option("--exact", flag_value=True, default=None, help="Never search approximately.")
@reading_options
@json_option
def dedup(kinds: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Copy a file without the rows that repeat an earlier one, and list those rows.

    With --columns a,b, a row must repeat it in each of those columns.
    """
    from sba_infer.jobs.dedup import deduplicate_file

    done = deduplicate_file(progress=partial(progress, unit="rows"), checks=kinds, **options)
    unprinted = () if as_json else ("position", "duplicate_of")
    print_rows(({k: row[k] for k in row if k not in unprinted} for row in done.report()), as_json)
    kept, dropped = len(done.result.kept), len(done.result.dropped)
    click.echo(
        f"Kept {kept:,} of {kept + dropped:,} rows in {printable(str(options['out']))}, "
        f"and dropped {dropped:,} at a threshold of {done.rules.threshold:.4f}. "
        f"The search was {'exact' if done.rules.exact else 'approximate'}.",
        err=True,
    )
