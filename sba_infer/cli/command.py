"""How every command treats errors, warnings and notes, and the options that commands share."""

import errno
import functools
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sba_infer.backends import PRECISIONS
from sba_infer.cli.output import escape_unencodable, printable
from sba_infer.data import ReadOptions
from sba_infer.errors import SbaError
from sba_infer.model import load

Callback = Callable[..., None]

PATH = click.Path(path_type=Path, readable=False)
_PRECISIONS = sorted({precision for offered in PRECISIONS.values() for precision in offered})
_PACKAGES = ("sba_infer", "sba_train", "sba_export", "sba_bench")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage(), warning=record.levelno >= logging.WARNING)


def _say(message: str, warning: bool) -> None:
    click.echo("Warning: " * warning + printable(message), err=True)


class _Context(click.Context):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"show_default": True, **options})


class Command(click.Command):
    """Sends notes and warnings to standard error, and ends a user's mistake with one message."""

    context_class = _Context

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        escape_unencodable()
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:  # click quotes an extra argument as it is
            if (message := printable(error.message)) == error.message:
                raise
            raise click.UsageError(message, ctx) from error

    def invoke(self, ctx: click.Context) -> Any:
        for logger in map(logging.getLogger, _PACKAGES):
            ctx.call_on_close(functools.partial(logger.setLevel, logger.level))
            logger.setLevel(logging.INFO)
            logger.addHandler(notes := _Notes())
            ctx.call_on_close(functools.partial(logger.removeHandler, notes))
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(str(message), warning=True)
            try:
                return super().invoke(ctx)
            except SbaError as error:
                lines = map(printable, str(error).split("\n"))
                raise click.ClickException("\n".join(lines)) from error
            except MemoryError as error:
                message = "Memory ran out. Use less data at once, or a machine with more."
                raise click.ClickException(message) from error
            except OSError as error:
                if error.errno == errno.EPIPE:  # click ends quietly when a reader has had enough
                    raise
                where = f"{error.filename}: " if error.filename else ""
                raise click.ClickException(
                    printable(f"{where}{error.strerror or error}.")
                ) from error


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def gpu_options(command: Callback) -> Callback:
    device = click.option("--device", type=click.IntRange(0), default=0, help="The GPU's number.")
    engine_dir = click.option(
        "--engine-dir", type=PATH, help="The folder of TensorRT engines. By default, in MODEL."
    )
    return device(engine_dir(command))


def model_options(command: Callback) -> Callback:
    """Adds the MODEL argument and its options, and passes on the loaded `model`."""

    @click.argument("bundle", metavar="MODEL", type=PATH)
    @click.option("--backend", type=click.Choice(["auto", *PRECISIONS]), default="auto")
    @click.option("--precision", type=click.Choice(["auto", *_PRECISIONS]), default="auto")
    @click.option("--threads", type=click.IntRange(1), help="By default, every usable CPU.")
    @gpu_options
    @functools.wraps(command)
    def with_model(
        bundle: Path,
        backend: str,
        precision: str,
        threads: int | None,
        device: int,
        engine_dir: Path | None,
        **rest: Any,
    ) -> None:
        with load(bundle, backend, precision, threads, device, engine_dir) as model:
            command(model=model, **rest)

    return with_model


def reading_options(command: Callback) -> Callback:
    """Adds the options that say how to read a data file, and passes them on as `reading`."""

    @click.option("--columns", help="Names or numbers: the texts, then the label. As in 2,3,4.")
    @click.option("--encoding", help="The data's encoding, where it cannot be told.")
    @click.option("--skip-bad-rows", is_flag=True, help="Count bad rows and go on.")
    @functools.wraps(command)
    def with_reading(
        columns: str | None, encoding: str | None, skip_bad_rows: bool, **rest: Any
    ) -> None:
        command(reading=ReadOptions(columns, encoding, skip_bad_rows), **rest)

    return with_reading
