"""`sba serve`."""

import os
from typing import Any

import click

from sba_infer.cli.command import PATH, Command, model_options
from sba_infer.errors import require
from sba_infer.model import Model
from sba_infer.service.settings import KEY_VARIABLE, Settings

_COUNT = click.IntRange(1)


@click.command(cls=Command)
@model_options
@click.option("--index", type=PATH, help="A folder from `sba index`, to answer /search.")
@click.option("--host", default=Settings.host, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=Settings.port, help="0 takes a free one."
)
@click.option(
    "--workers", type=_COUNT, default=Settings.workers, help="Processes. They share --threads."
)
@click.option("--api-key", help=f"Require this bearer token. Or set {KEY_VARIABLE}.")
@click.option("--max-bytes", type=_COUNT, default=Settings.max_bytes, help="In a request's body.")
@click.option(
    "--max-texts", type=_COUNT, default=Settings.max_texts, help="In a request. A pair is two."
)
@click.option(
    "--max-queue", type=_COUNT, default=Settings.max_queue, help="Texts waiting in each worker."
)
def serve(model: Model, api_key: str | None, **options: Any) -> None:
    """Answer over HTTP: scores, OpenAI's embeddings, search and classes."""
    # Not click's envvar, which takes an empty variable for none.
    key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
    require("sba_infer.service.server", "serve").serve(model, Settings(api_key=key, **options))
