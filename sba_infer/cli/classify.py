"""`sba classify`."""

from collections.abc import Iterable
from pathlib import Path

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, check_arguments, json_option, model_options, reading_options
from sba_infer.cli.output import print_rows, progress, stdout
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions, read_texts
from sba_infer.model import Model
from sba_infer.texts import blocks


@click.command(cls=Command)
@model_options
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@click.option("--data", type=PATH, help="A file of texts, or - for standard input.")
@reading_options
@json_option
def classify(
    model: Model, texts: tuple[str, ...], data: Path | None, reading: ReadOptions, as_json: bool
) -> None:
    """Give each text's class, with a model trained with --task classify."""
    if bool(texts) == bool(data):
        raise click.UsageError("Give either texts, each in quotes, or --data FILE.")
    check_arguments(*texts)
    given: Iterable[str] = texts
    if data:
        given = checking_coverage(model, read_texts(data, reading))
        given = progress(given, "texts", not stdout().isatty())
    rows = (
        {"label": label, "probability": probability, "text": text}
        for block in blocks(given)
        for text, (label, probability) in zip(block, model.classify(block), strict=True)
    )
    print_rows(rows, as_json)
