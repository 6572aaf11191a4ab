"""`sba-train`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sba_infer.bundle import BASE
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, Callback, json_option, reading_options
from sba_infer.cli.output import print_json, print_table, printable
from sba_infer.data import ReadOptions
from sba_infer.system import command_line
from sba_train import api
from sba_train.settings import CHOICES, Settings


def _choice(name: str, purpose: str) -> Callable[[Callback], Callback]:
    choices = click.Choice(CHOICES[name])
    return click.option(f"--{name}", type=choices, default=getattr(Settings, name), help=purpose)


@click.command(cls=Command)
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--valid", type=PATH, help="Validation data. By default, a part of DATA.")
@click.option("--out", type=PATH, default="model.pt", help="The checkpoint to write.")
@click.option("--seed", default=Settings.seed, help="Fixes the split and the training.")
@click.option("--epochs", type=int, help="At most this many. By default, by the size of DATA.")
@click.option("--resume", is_flag=True, help="Resume after the last finished epoch for this --out.")
@_choice("task", "Match pairs of texts, or classify single ones.")
@_choice("recipe", "Ours, or the paper's own pipeline.")
@click.option("--teacher", metavar="NAME|FOLDER", help="A sentence-transformers model to distil.")
@click.option(
    "--segmenter",
    default=Settings.segmenter,
    metavar="auto|chars|NAME|FOLDER",
    help="How to cut Chinese: a pkuseg model, or chars for none.",
)
@click.option("--user-dict", type=PATH, help="Words to keep whole, one a line.")
@click.option("--stopwords", type=PATH, help="Words to remove, one a line.")
@click.option("--min-count", type=int, help="Rarer words are spelled in pieces.")
@click.option("--vectors", type=PATH, help="Initialise from word2vec, GloVe or fastText vectors.")
@click.option("--freeze-vectors", is_flag=True, help="Do not train the word vectors.")
@click.option("--hidden", type=int, help="The size of an LSTM direction: 64, or from scratch 128.")
@click.option("--max-tokens", type=int, help="Longer texts are cut. By default 128.")
@click.option(
    "--init",
    type=PATH,
    metavar="NAME|none|MODEL",
    help=f"The model to fine-tune. By default {BASE}, unless an option rules that out.",
)
@_choice("optimize", "What the threshold maximises.")
@reading_options
@json_option
def train(data: tuple[Path, ...], reading: ReadOptions, as_json: bool, **options: Any) -> None:
    """Train a model, by default by fine-tuning the ready-made one.

    DATA holds labelled pairs (text, text, 1 or 0), graded pairs, matching pairs alone, or texts
    with their answer, group or class. With --teacher, plain texts will do.
    """
    try:
        trained = api.train(data, **asdict(reading), **options)
    except KeyboardInterrupt:
        raise click.ClickException(
            "Interrupted. Add --resume to continue after the last finished epoch."
        ) from None
    figures = dict(trained.metrics)
    if trained.threshold is not None:
        figures["threshold"] = trained.threshold
    if as_json:
        print_json({"checkpoint": str(trained.path), **figures})
        return
    if trained.metrics:
        click.echo("On the validation data:")
    print_table(None, figures.items())
    click.echo("\n" + printable(f"Wrote {trained.path}."))
    click.echo(
        printable(f"Curves: tensorboard --logdir {command_line(api.run_folder(trained.path))}")
    )
    click.echo(printable(f"Next:   sba-export {command_line(trained.path)}"))
