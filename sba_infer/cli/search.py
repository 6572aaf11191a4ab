"""`sba index` and `sba search`."""

from functools import partial
from pathlib import Path

import click

from sba_infer.cli import options, output
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, SCORE
from sba_infer.data import ReadOptions
from sba_infer.data.table import open_table
from sba_infer.data.writing import as_json_value
from sba_infer.jobs.bulk import suffix_for
from sba_infer.model import Model
from sba_infer.search.hits import Hit, truncated
from sba_infer.search.index import Index

_TOP_K = 5


@click.command(cls=Command)
@options.model_options
@click.option("--data", type=PATH, required=True, help="A file of texts, or - for standard input.")
@click.option("--out", type=PATH, required=True, help="The folder to write.")
@options.reading_options
@options.json_option
def index(model: Model, data: Path, out: Path, reading: ReadOptions, as_json: bool) -> None:
    """Make an index of a file's texts, such as an FAQ's questions.

    The other columns come back with each hit. --columns names the text, and then, if you want
    only some, the columns to keep. Other phrasings, in a column such as "similar questions", are
    indexed too.
    """
    from sba_infer.jobs.index import index_file  # other commands start without it

    made = index_file(model, data, out, reading, partial(output.progress, unit="texts"))
    figures = {"texts": len(made), "out": str(out), "min_score": made.min_score}
    output.print_figures(figures, as_json)


@click.command(cls=Command)
@options.model_options
@click.argument("folder", type=PATH)
@click.argument("text", required=False)
@click.option("--data", type=PATH, help="A file of queries, or - for standard input.")
@click.option("--out", type=PATH, help="With --data, a .csv, .tsv, .xlsx or .jsonl file to write.")
@click.option("--top-k", type=click.IntRange(1), help="The most hits: 5, or in --data's table, 1.")
@click.option("--min-score", type=SCORE, help="By default, the index's own. -1 shows any.")
@click.option("--strict", is_flag=True, help="Drop hits that conflict with the query.")
@options.checks_option
@options.reading_options
@options.json_option
def search(
    model: Model,
    folder: Path,
    text: str | None,
    data: Path | None,
    out: Path | None,
    top_k: int | None,
    min_score: float | None,
    strict: bool,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Find the texts in an index that mean the same as TEXT, or as each row of a file."""
    if (text is None) == (data is None) or (out and not data):
        raise click.UsageError("Give either TEXT, or --data FILE and perhaps --out.")
    options.check_arguments(text or "")
    entries = Index.load(folder, model)
    least = entries.min_score if min_score is None else min_score
    if data:
        from sba_infer.jobs.search import OUTPUT, SUFFIXES, Matcher  # one query starts without it

        suffix = suffix_for(out, as_json, SUFFIXES) if out else ".jsonl" * as_json
        if out:
            OUTPUT.check(out, [data])
        top_k = top_k or (_TOP_K if suffix.startswith(".json") else 1)  # row i is about query i
        with open_table(data, reading, prose=True) as table:
            matcher = Matcher(entries, table, top_k, least, strict)
            shown = bool(out) or not output.stdout().isatty()
            matched = output.progress(matcher.matched(), "queries", shown)
            if out:
                matcher.write(matched, out, suffix, [data, folder])
            elif as_json:
                output.print_rows(map(as_json_value, matcher.objects(matched)), as_json)
            else:
                header, rows = matcher.table(matched)
                output.print_rows((dict(zip(header, row, strict=True)) for row in rows), as_json)
        found = f"{matcher.answered:,} of {matcher.queries:,} queries"
        click.echo(f"Found a match for {found}, at a floor of {least:.4f}.", err=True)
        return
    hits = entries.search(text or "", top_k or _TOP_K, least, strict=strict)
    if as_json:
        output.print_json({"hits": [hit.as_json() for hit in hits]})
    elif hits:
        _print_hits(hits)
    else:
        but = ", without a conflict" * (strict or bool(truncated(model, [text or ""])))
        click.echo(f"No match: nothing in the index scores {least:.4f} or more{but}.")


def _print_hits(hits: list[Hit]) -> None:
    """Prints a table. The last three columns appear only where they say something."""
    keys = dict.fromkeys(k for hit in hits for k, value in hit.columns.items() if value is not None)
    shown = {
        "relevance": len(hits) > 1 and any(hit.relevance != hit.score for hit in hits),
        "conflict": any(hit.conflict for hit in hits),
        "truncated": any(hit.truncated for hit in hits),
    }
    last = [name for name in shown if shown[name]]
    rows = [
        (h.score, h.id, h.text, *map(h.columns.get, keys), *(getattr(h, name) for name in last))
        for h in hits
    ]
    output.print_table(["score", "id", "text", *keys, *last], rows)
