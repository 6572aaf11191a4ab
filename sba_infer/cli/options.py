"""The options that commands share."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sba_infer.backends import PRECISIONS, LoadOptions
from sba_infer.conflicts import KINDS, parse_checks
from sba_infer.data.table import FORMATS, ReadOptions
from sba_infer.errors import InputError, quoted
from sba_infer.model import open_model

Callback = Callable[..., None]

PATH, SCORE = click.Path(path_type=Path, readable=False), click.FloatRange(-1, 1)
_PRECISIONS = sorted({precision for offered in PRECISIONS.values() for precision in offered})

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
checks_option = click.option(
    "--checks",
    type=parse_checks,
    metavar="all|none|KIND,...",
    help=f"The conflicts that rule a match out, of: {', '.join(KINDS)}.",
)


def gpu_options(command: Callback) -> Callback:
    device = click.option("--device", type=click.IntRange(0), default=0, help="The GPU's number.")
    engine_dir = click.option(
        "--engine-dir", type=PATH, help="The folder of TensorRT engines. By default, in MODEL."
    )
    return device(engine_dir(command))


def load_options(command: Callback) -> Callback:
    """Adds the MODEL argument as `bundle`, and the options that `pop_load_options` collects."""
    for add in (
        gpu_options,
        click.option(
            "--threads", type=click.IntRange(1, 4096), help="By default, every usable CPU."
        ),
        click.option("--precision", type=click.Choice(["auto", *_PRECISIONS]), default="auto"),
        click.option("--backend", type=click.Choice(["auto", *PRECISIONS]), default="auto"),
        click.argument("bundle", metavar="MODEL", type=PATH),
    ):
        command = add(command)
    return command


def model_options(command: Callback) -> Callback:
    """Adds `load_options`, and passes on the loaded `model`."""

    @load_options
    @functools.wraps(command)
    def with_model(bundle: Path, **rest: Any) -> None:
        with open_model(bundle, pop_load_options(rest)) as model:
            command(model=model, **rest)

    return with_model


def pop_load_options(given: dict[str, Any]) -> LoadOptions:
    """Takes those of `load_options` and `checks_option` out of a command's arguments."""
    values = {field.name: given.pop(field.name, None) for field in dataclasses.fields(LoadOptions)}
    return LoadOptions(**{name: value for name, value in values.items() if value is not None})


def reading_options(command: Callback) -> Callback:
    """Adds the options that say how to read a data file, and passes them on as `reading`."""

    @click.option("--columns", help="Names or numbers: the texts, then the label. As in 2,3,4.")
    @click.option("--encoding", help="The data's encoding, where it cannot be told.")
    @click.option("--format", type=click.Choice(FORMATS), help="Where it cannot be told.")
    @click.option("--sheet", help="The one sheet of a workbook to read.")
    @click.option("--skip-bad-rows", is_flag=True, help="Count bad rows and go on.")
    @functools.wraps(command)
    def with_reading(**rest: Any) -> None:
        options = {field.name: rest.pop(field.name) for field in dataclasses.fields(ReadOptions)}
        command(reading=ReadOptions(**options), **rest)

    return with_reading


def check_arguments(*texts: str) -> None:
    """Python keeps an argument's undecodable bytes as lone surrogates, which mean nothing."""
    for text in texts:
        if any("\udc80" <= character <= "\udcff" for character in text):
            raise InputError(
                f"The argument {quoted(text)} is not valid UTF-8. Set the terminal or the script "
                "to UTF-8, or give the texts in a file."
            )
