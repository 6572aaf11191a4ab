"""`sba index` and `sba search`."""

from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from sba_infer.cli.command import Command
from sba_infer.cli.options import (
    PATH,
    check_arguments,
    json_option,
    model_options,
    reading_options,
    required_unless,
)
from sba_infer.cli.output import (
    print_figures,
    print_json,
    print_json_lines,
    print_rows,
    print_table,
    progress,
    stdout,
)
from sba_infer.data import ReadOptions
from sba_infer.data.table import open_table
from sba_infer.data.writing import suffix_of
from sba_infer.model import Model
from sba_infer.search.index import Hit, Index, hits_of

_SCORE = click.FloatRange(-1, 1)
_progress = partial(progress, unit="texts")
_data_option = click.option(
    "--data", type=PATH, required=True, help="A file with a text a row, or - for standard input."
)


@click.command(cls=Command)
@model_options
@_data_option
@click.option("--out", type=PATH, required=True, help="The folder to write.")
@reading_options
@json_option
def index(model: Model, data: Path, out: Path, reading: ReadOptions, as_json: bool) -> None:
    """Make an index of a file's texts, such as an FAQ's questions.

    The other columns come back with each hit. --columns names the text, and then, if you want
    only some, the columns to keep. Other phrasings, in a column such as "similar questions", are
    indexed too.
    """
    from sba_infer.jobs.index import index_file  # other commands start without it

    made = index_file(model, data, out, reading, _progress)
    print_figures({"texts": len(made), "out": str(out), "min_score": made.min_score}, as_json)


@click.command(cls=Command)
@model_options
@click.argument("folder", type=PATH)
@click.argument("text", cls=required_unless(click.Argument, "data"), metavar="[TEXT]")
@click.option("--data", type=PATH, help="A file of queries, or - for standard input.")
@click.option("--out", type=PATH, help="With --data, a .csv, .tsv, .xlsx or .jsonl file to write.")
@click.option(
    "--top-k", type=click.IntRange(1), default=5, help="The most hits. In a table of --data, 1."
)
@click.option("--min-score", type=_SCORE, help="By default, the index's own. -1 shows any.")
@reading_options
@json_option
def search(
    model: Model,
    folder: Path,
    text: str | None,
    data: Path | None,
    out: Path | None,
    top_k: int,
    min_score: float | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Find the texts in an index that mean the same as TEXT, or as each row of a file."""
    if (text is not None and data) or (out and not data):
        raise click.UsageError("Give either TEXT, or --data FILE and perhaps --out.")
    check_arguments(text or "")
    entries = Index.load(folder, model)
    least = entries.min_score if min_score is None else min_score
    if data:
        _search_file(model, entries, data, out, top_k, least, reading, as_json)
        return
    (hits,) = hits_of(entries, [text], model.encode([text or ""]), top_k, least)
    if as_json:
        print_json({"hits": [hit._asdict() for hit in hits]})
    elif hits:
        carried = list(map(_carried, hits))
        keys = list(dict.fromkeys(key for values in carried for key in values))
        rows = zip(hits, carried, strict=True)
        print_table(
            ["score", "id", "text", *keys],
            [(hit.score, hit.id, hit.text, *map(values.get, keys)) for hit, values in rows],
        )
    else:
        click.echo(f"No match: nothing in the index scores {least:.4f} or more.")


def _search_file(
    model: Model,
    entries: Index,
    data: Path,
    out: Path | None,
    top_k: int,
    min_score: float,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    from sba_infer.jobs import search as matching

    suffix = ".jsonl" if as_json else suffix_of(out, matching.SUFFIXES) if out else ""
    if out:
        matching.OUTPUT.check(out, [data])
    is_default = (
        click.get_current_context().get_parameter_source("top_k") == ParameterSource.DEFAULT
    )
    if is_default and not suffix.startswith(".json"):
        top_k = 1  # so that row i is about query i
    with open_table(data, reading, prose=True, whole_rows="streamed") as table:
        matcher = matching.Matcher(model, entries, table, top_k, min_score)
        matched = progress(matcher.matched(), "queries", bool(out) or not stdout().isatty())
        if out:
            matcher.write(matched, out, suffix)
        elif as_json:
            print_json_lines(matcher.json_lines(matched))
        else:
            header, rows = matcher.table(matched)
            print_rows((dict(zip(header, row, strict=True)) for row in rows), as_json)
    click.echo(
        f"Found a match for {matcher.answered:,} of {matcher.queries:,} queries, "
        f"at a floor of {min_score:.4f}.",
        err=True,
    )


def _carried(hit: Hit) -> dict[str, object]:
    if isinstance(hit.metadata, dict):
        return hit.metadata
    return {} if hit.metadata is None else {"metadata": hit.metadata}
