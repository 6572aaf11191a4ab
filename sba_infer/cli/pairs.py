"""`sba score` and `sba explain`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from sba_infer.bulk import ScoredPair, save_scores, score_pairs
from sba_infer.cli.command import PATH, Command, json_option, model_options, reading_options
from sba_infer.cli.display import print_figures, print_json, print_rows, print_table, progress
from sba_infer.model import Model
from sba_infer.tables import Pair, ReadOptions, read_pairs


@click.command(cls=Command)
@model_options
@click.argument("texts", metavar="[TEXT TEXT]", nargs=-1)
@click.option("--data", type=PATH, help="A file of pairs, or - for standard input.")
@click.option("--out", type=PATH, help="Write the scores to a .csv, .tsv or .jsonl file.")
@reading_options
@json_option
def score(
    model: Model,
    texts: tuple[str, ...],
    data: Path | None,
    out: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Score two texts, or each pair in a file."""
    if len(texts) != (0 if data else 2):
        raise click.UsageError("Give either two texts, each in quotes, or --data FILE.")
    pairs: Iterable[Pair]
    if data:
        pairs = read_pairs(data, reading, labels="ignored")
        pairs = progress(pairs, "pairs", shown=bool(out) or not sys.stdout.isatty())
    else:
        pairs = [Pair(texts[0], texts[1], None)]
    rows = score_pairs(model, pairs)

    if out:
        count = save_scores(rows, out, as_json=as_json, source=data)
        click.echo(f"Wrote {count:,} scores to {out}.", err=True)
    elif not data:
        print_figures(_verdict(next(rows)), as_json)
    else:
        print_rows((_verdict(r) | {"text1": r.text1, "text2": r.text2} for r in rows), as_json)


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
        verdict = _verdict(next(score_pairs(model, [Pair(text, other, None)])))
    elif model._labels:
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
