"""`sba-train`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sba_infer.cli.command import PATH, Command, json_option, reading_options
from sba_infer.cli.display import print_json, print_table
from sba_infer.tables import ReadOptions
from sba_train import api
from sba_train.calibration import OBJECTIVES
from sba_train.settings import Settings


@click.command(cls=Command)
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--valid", type=PATH, help="Validation pairs. By default, a tenth of DATA.")
@click.option("--out", type=PATH, default="model.pt", help="The checkpoint to write.")
@click.option("--seed", default=Settings.seed, help="Fixes the split and the training.")
@click.option("--epochs", type=int, help="At most this many. By default 4, or more on few pairs.")
@click.option("--resume", is_flag=True, help="Go on from the last finished epoch for this --out.")
@click.option(
    "--segmenter",
    default=Settings.segmenter,
    metavar="auto|chars|NAME|FOLDER",
    help="How to cut Chinese: a pkuseg model, or chars for none.",
)
@click.option("--user-dict", type=PATH, help="Words to keep whole, one a line.")
@click.option("--stopwords", type=PATH, help="Words to remove, one a line.")
@click.option("--min-count", default=Settings.min_count, help="Rarer words are spelled in pieces.")
@click.option("--hidden", default=Settings.hidden, help="The size of each LSTM direction.")
@click.option("--max-tokens", default=Settings.max_tokens, help="Longer texts are cut.")
@click.option(
    "--optimize",
    type=click.Choice(OBJECTIVES),
    default=Settings.optimize,
    help="What the threshold maximises.",
)
@reading_options
@json_option
def train(data: tuple[Path, ...], reading: ReadOptions, as_json: bool, **options: Any) -> None:
    """Train a model on files of labelled pairs: text, text, and 1 or 0."""
    trained = api.train(data, **asdict(reading), **options)
    figures = {**trained.metrics, "threshold": trained.threshold}
    if as_json:
        print_json({"checkpoint": str(trained.path), **figures})
        return
    click.echo("On the validation pairs:")
    print_table(None, figures.items())
    click.echo(f"\nWrote {trained.path}.")
    click.echo(f"Curves: tensorboard --logdir {shlex.quote(str(api.run_folder(trained.path)))}")
    click.echo(f"Next:   sba-export {shlex.quote(str(trained.path))}")
