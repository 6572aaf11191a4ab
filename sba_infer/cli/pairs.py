"""`sba explain`, and how it and `sba score` print one pair's result."""

from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import check_arguments, checks_option, json_option, model_options
from sba_infer.cli.output import print_json, print_table
from sba_infer.jobs.bulk import Block, score_pairs
from sba_infer.model import Model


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
        result = result_of(as_json, model, (text, other))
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
        print_result(result, model.threshold, as_json)


def result_of(as_json: bool, model: Model, pair: Block) -> dict[str, Any]:
    return score_pairs(model, pair)[0].fields(
        ("score", "match", "probability", "conflict"), as_json
    )


def print_result(result: dict[str, Any], threshold: float, as_json: bool) -> None:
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
