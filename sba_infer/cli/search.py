"""`sba index`, `sba search` and `sba dedup`."""

from functools import partial
from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, check_arguments, json_option, model_options, reading_options
from sba_infer.cli.output import (
    print_figures,
    print_json,
    print_rows,
    print_table,
    printable,
    progress,
)
from sba_infer.data import ReadOptions
from sba_infer.model import Model
from sba_infer.search.duplicates import default_threshold
from sba_infer.search.index import Hit, Index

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
    only some, the columns to keep.
    """
    from sba_infer.search.files import index_file  # other commands start without it

    made = index_file(model, data, out, reading, _progress)
    print_figures({"texts": len(made), "out": str(out)}, as_json)


@click.command(cls=Command)
@model_options
@click.argument("folder", type=PATH)
@click.argument("text")
@click.option("--top-k", type=click.IntRange(1), default=5, help="The most hits to show.")
@click.option("--min-score", type=_SCORE, help="By default, the model's threshold. -1 shows any.")
@json_option
def search(
    model: Model, folder: Path, text: str, top_k: int, min_score: float | None, as_json: bool
) -> None:
    """Find the texts in an index that mean the same as TEXT."""
    check_arguments(text)
    least = model.threshold if min_score is None else min_score
    hits = Index.load(folder, model).search(text, top_k, least)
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
@reading_options
@json_option
def dedup(
    model: Model,
    data: Path,
    out: Path,
    threshold: float | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Copy a file without the rows whose text repeats an earlier one, and list those rows."""
    from sba_infer.search.files import deduplicate_file

    least = default_threshold(model) if threshold is None else threshold
    records, result = deduplicate_file(model, data, out, reading, least, _progress)
    rows, texts = records.rows, records.texts
    report = (
        (dropped._asdict() if as_json else {"score": dropped.score})
        | {"line": row.line, "kept_line": kept.line}
        | ({"sheet": row.sheet, "kept_sheet": kept.sheet} if row.sheet else {})
        | {"text": texts[dropped.position], "kept_text": texts[dropped.duplicate_of]}
        for dropped in result.dropped
        for row, kept in [(rows[dropped.position], rows[dropped.duplicate_of])]
    )
    print_rows(report, as_json)
    click.echo(
        f"Kept {len(result.kept):,} of {len(texts):,} rows in {printable(str(out))}, and dropped "
        f"{len(result.dropped):,} at a threshold of {least:.4f}.",
        err=True,
    )


def _carried(hit: Hit) -> dict[str, object]:
    if isinstance(hit.metadata, dict):
        return hit.metadata
    return {} if hit.metadata is None else {"metadata": hit.metadata}
