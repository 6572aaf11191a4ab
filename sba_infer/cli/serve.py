"""`sba serve`."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.errors import require
from sba_infer.model import Model
from sba_infer.service import KEY_VARIABLE, ServiceOptions

_COUNT = click.IntRange(1)
_DEFAULT = ServiceOptions()


@contextmanager
def _early_signals() -> Iterator[None]:
    """What signals do until the server sets its own handlers."""
    # An exception from a handler could be lost inside an import, and nothing needs cleaning up.
    on_term = signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # The server reads the files after it has set this one, so an earlier SIGHUP asks for nothing.
    on_hangup = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, on_term)
        signal.signal(signal.SIGHUP, on_hangup)


@click.command(cls=Command)
@_early_signals()
@model_options
@click.option("--index", type=PATH, help="A folder from `sba index`, to answer /search.")
@click.option("--min-score", type=float, help="The floor of /search. By default, the index's.")
@click.option("--host", default=_DEFAULT.host, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=_DEFAULT.port, help="0 takes a free one."
)
@click.option(
    "--workers", type=_COUNT, default=_DEFAULT.workers, help="Processes. They share --threads."
)
@click.option("--api-key", help=f"Require this bearer token. Or set {KEY_VARIABLE}.")
@click.option("--max-bytes", type=_COUNT, default=_DEFAULT.max_bytes, help="In a request's body.")
@click.option(
    "--max-texts", type=_COUNT, default=_DEFAULT.max_texts, help="In a request. A pair is two."
)
@click.option(
    "--max-queue", type=_COUNT, default=_DEFAULT.max_queue, help="Texts waiting in each worker."
)
def serve(model: Model, api_key: str | None, **options: Any) -> None:
    """Answer over HTTP: scores, embeddings, reranking, search and classes.

    SIGHUP loads the model and the index again.
    """
    # Not click's envvar, which takes an empty variable for none.
    key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
    chosen = ServiceOptions(api_key=key, **options)
    precision = click.get_current_context().params["precision"]
    require("sba_infer.service.server", "serve").serve(model, precision, chosen)
