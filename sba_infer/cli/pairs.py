"""`sba score` and `sba explain`."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from sba_infer.cli.bulk import data_paths, runner_options, shards_options, to_folder
from sba_infer.cli.command import Command
from sba_infer.cli.options import (
    PATH,
    check_arguments,
    checks_option,
    json_option,
    model_options,
    reading_options,
)
from sba_infer.cli.output import (
    print_figures,
    print_json,
    print_table,
    printable,
    progress,
    row_format,
    stdout,
)
from sba_infer.data import ReadOptions
from sba_infer.jobs.bulk import Block, Job, Runner, ScoredPair, score_pairs, scoring
from sba_infer.jobs.shards import list_shards
from sba_infer.model import Model
from sba_infer.storage import new_file

_RESULT = ("score", "match", "probability", "conflict")
_PRINTED = ("score", "match", "probability", "text1", "text2", "conflict")


@click.command(cls=Command)
@runner_options
@click.argument("texts", metavar="[TEXT TEXT]", nargs=-1)
@shards_options("pairs", required=False)
@click.option("--out", type=PATH, help="Write the scores to a .csv, .tsv, .jsonl or .json file.")
@checks_option
@reading_options
@json_option
def score(
    runner: Runner,
    texts: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path | None,
    out_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Score two texts, or each pair in files."""
    if len(texts) != 2 and not data:
        raise click.UsageError("Give either two texts, each in quotes, or --data FILE.")
    if data and (absent := [t for t in texts if t != "-" and not os.access(t, os.F_OK)]):
        raise click.UsageError(
            f"{printable(absent[0])} is not a file. Give either two texts or --data, not both."
        )
    check_arguments(*() if data else texts)
    paths = data_paths(data, texts) if data else []
    if out_dir:
        suffix = ".scores.jsonl" if as_json else ".scores.csv"
        figures = to_folder(runner, scoring(reading, None, as_json), paths, out_dir, suffix)
        print_figures(figures, as_json)
    elif out:
        shards, job = list_shards(paths, out), scoring(reading, out, as_json)
        with new_file(out, job.kind, shards) as file:
            count = job.write(
                runner, progress(job.rows(shards), "pairs") if data else [texts], file
            )
        click.echo(printable(f"Wrote {count:,} scores to {out}."), err=True)
    elif data:
        _print_scores(runner, list_shards(paths, None), reading, as_json)
    else:
        (result,) = runner.map(partial(_result, as_json), [texts])
        _print_result(result, runner.bundle.threshold, as_json)


@click.command(cls=Command)
@model_options
@click.argument("text")
@click.argument("other", metavar="[TEXT]", required=False)
@checks_option
@json_option
def explain(model: Model, text: str, other: str | None, as_json: bool) -> None:
    """Show each token's attention weight, with the score of two texts, or one text's class."""
    texts = [text] if other is None else [text, other]
    check_arguments(*texts)
    weights = [model.explain(each) for each in texts]
    result: dict[str, Any] = {}
    if other is not None:
        result = _result(as_json, model, (text, other))
    elif model.pipeline.labels:
        result = dict(zip(("label", "probability"), model.classify(text), strict=True))
    if as_json:
        explained = [
            {"text": each, "tokens": [{"token": t, "weight": w} for t, w in tokens]}
            for each, tokens in zip(texts, weights, strict=True)
        ]
        print_json({"texts": explained, **result})
        return
    for number, tokens in enumerate(weights):
        click.echo("\n" * number, nl=False)
        print_table(("token", "weight", ""), [(t, w, "█" * round(40 * w)) for t, w in tokens])
    if result:
        click.echo()
        _print_result(result, model.threshold, as_json)


def _result(as_json: bool, model: Model, pair: Block) -> dict[str, Any]:
    return _fields(next(score_pairs(model, pair)), _RESULT, as_json)


def _fields(row: ScoredPair, names: tuple[str, ...], as_json: bool) -> dict[str, Any]:
    fields = row.as_json() if as_json else row._asdict()
    return {name: fields[name] for name in names}


def _print_result(result: dict[str, Any], threshold: float, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    unsaid = "probability" if result.get("conflict") else "conflict"  # a conflict makes it 0
    print_table(None, [item for item in result.items() if item[0] != unsaid])
    if result.get("match") == (result["probability"] < 0.5):
        click.echo(
            f"Both hold: match compares the score with the threshold, {threshold:.4f}, which "
            "weighs missed matches against false ones. The probability is the share of validation "
            "pairs with such a score that were matches.",
            err=True,
        )


def _print_scores(runner: Runner, shards: list[Path], reading: ReadOptions, as_json: bool) -> None:
    stream, header = stdout(), "" if as_json else "\t".join(_PRINTED) + "\n"
    job = Job(2, reading, partial(_lines, row_format(as_json), as_json))
    pairs = progress(job.rows(shards), "pairs", shown=not stream.isatty())
    with closing(job.chunks(runner, pairs)) as chunks:
        for _, lines in chunks:
            click.echo(header + lines.decode(), stream, nl=False)
            header = ""


def _lines(
    line: Callable[[dict[str, object]], str], as_json: bool, model: Model, block: Block
) -> bytes:
    rows = (_fields(row, _PRINTED, as_json) for row in score_pairs(model, block))
    return "\n".join([*map(line, rows), ""]).encode()
