"""How every command treats errors, warnings, notes and signals."""

import errno
import functools
import logging
import signal
import warnings
from contextlib import suppress
from typing import Any

import click

from sba_infer.cli.output import escape_unencodable, printable
from sba_infer.errors import SbaError

_PACKAGES = ("sba_infer", "sba_train", "sba_export", "sba_bench")


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that drafts and child processes are cleared away."""


def _terminate(*_: object) -> None:
    raise _Terminated


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage(), warning=record.levelno >= logging.WARNING)


def _say(message: str, warning: bool) -> None:
    click.echo("Warning: " * warning + printable(message), err=True)


class Verbatim(click.Command):
    """On Windows, click would take a text such as "why?" or "%OS%" for files or a variable."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)


class Command(Verbatim):
    """Sends notes and warnings to standard error, and ends a user's mistake with one message."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.show_default = True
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
        with suppress(ValueError):  # only the main thread may
            before = signal.signal(signal.SIGTERM, _terminate)
            ctx.call_on_close(functools.partial(signal.signal, signal.SIGTERM, before))
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(str(message), warning=True)
            try:
                return super().invoke(ctx)
            except _Terminated:
                click.echo("Stopped by SIGTERM.", err=True)
                ctx.exit(128 + signal.SIGTERM)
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
