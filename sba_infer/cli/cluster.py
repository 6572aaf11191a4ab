"""`sba cluster`."""

from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, SCORE, json_option, model_options, reading_options
from sba_infer.cli.output import print_rows
from sba_infer.errors import counted
from sba_infer.grouping.clusters import THRESHOLD


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Texts or a log, or - for standard input.")
@click.option("--index", type=PATH, help="Show each group's nearest entry in this index.")
@click.option("--out", type=PATH, help="A .csv, .tsv, .xlsx, .jsonl or .json table to fill in.")
@click.option("--report", type=PATH, help="Draw the groups in this HTML file.")
@click.option("--threshold", type=SCORE, default=THRESHOLD, help="Higher gives tighter groups.")
@reading_options
@json_option
def cluster(as_json: bool, **options: Any) -> None:
    """Group the texts that ask the same thing, and list the largest group first.

    --data may be the log that `sba serve --log` writes.
    """
    from sba_infer.jobs.cluster import cluster_file

    groups = cluster_file(**options)
    if not options["out"]:
        unprinted = () if as_json else ("answer", "phrasings")
        print_rows(({k: v for k, v in g.items() if k not in unprinted} for g in groups), as_json)
    texts = counted(sum(group["count"] for group in groups), "text")
    click.echo(f"Found {counted(len(groups), 'group')} in {texts}.", err=True)
