"""`sba score` and `sba explain`."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from sba_infer.bulk import ScoredPair, score_pairs, score_to_file
from sba_infer.cli.bulk import data_paths, runner_options, shards_option
from sba_infer.cli.command import PATH, Command, json_option, model_options, reading_options
from sba_infer.cli.output import (
    print_figures,
    print_json,
    print_table,
    printable,
    progress,
    row_format,
)
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions
from sba_infer.jobs.runners import LocalRunner, Runner
from sba_infer.jobs.shards import Block, Row, in_blocks, list_shards, pairs_of
from sba_infer.model import Model, pipeline_of

_PRINTED = ("score", "match", "probability", "text1", "text2")


@click.command(cls=Command)
@runner_options
@click.argument("texts", metavar="[TEXT TEXT]", nargs=-1)
@shards_option("pairs", required=False)
@click.option("--out", type=PATH, help="Write the scores to a .csv, .tsv or .jsonl file.")
@reading_options
@json_option
def score(
    runner: Runner,
    texts: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path | None,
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
    pairs: Iterable[Row] = [texts]
    if data:
        pairs = pairs_of(list_shards(data_paths(data, texts), out), reading)
        if isinstance(runner, LocalRunner):
            pairs = checking_coverage(runner.model, pairs, 2)
        pairs = progress(pairs, "pairs", shown=bool(out) or not sys.stdout.isatty())

    if out:
        count = score_to_file(runner, pairs, out, as_json)
        click.echo(printable(f"Wrote {count:,} scores to {out}."), err=True)
    elif data:
        stdout, header = sys.stdout, "" if as_json else "\t".join(_PRINTED) + "\n"
        with closing(runner.run(partial(_lines, row_format(as_json)), in_blocks(pairs))) as chunks:
            for chunk in chunks:
                click.echo(header + chunk.data.decode(), stdout, nl=False)
                header = ""
    else:
        assert isinstance(runner, LocalRunner)  # --ray needs --data
        print_figures(_verdict(next(score_pairs(runner.model, pairs))), as_json)


@click.command(cls=Command)
@model_options
@click.argument("text")
@click.argument("other", metavar="[TEXT]", required=False)
@json_option
def explain(model: Model, text: str, other: str | None, as_json: bool) -> None:
    """Show each token's attention weight, with the score of two texts, or one text's class."""
    texts = [text] if other is None else [text, other]
    weights = [model.explain(each) for each in texts]
    verdict: dict[str, object] = {}
    if other is not None:
        verdict = _verdict(next(score_pairs(model, [(text, other)])))
    elif pipeline_of(model).labels:
        verdict = dict(zip(("label", "probability"), model.classify(text), strict=True))
    if as_json:
        explained = [
            {"text": each, "tokens": [{"token": t, "weight": w} for t, w in tokens]}
            for each, tokens in zip(texts, weights, strict=True)
        ]
        print_json({"texts": explained, **verdict})
        return
    for number, tokens in enumerate(weights):
        click.echo("\n" * number, nl=False)
        print_table(("token", "weight", ""), [(t, w, "█" * round(40 * w)) for t, w in tokens])
    if verdict:
        click.echo()
        print_figures(verdict, as_json)


def _verdict(row: ScoredPair) -> dict[str, object]:
    return {"score": row.score, "match": row.match, "probability": row.probability}


def _lines(line: Callable[[dict[str, object]], str], model: Model, block: Block) -> bytes:
    rows = ({name: getattr(row, name) for name in _PRINTED} for row in score_pairs(model, block))
    return "\n".join([*map(line, rows), ""]).encode()
