"""`sba serve`."""

import os
import signal
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, checks_option, model_options
from sba_infer.errors import require
from sba_infer.model import Model
from sba_infer.service import KEY_VARIABLE, ServiceOptions

_COUNT, _PORT = click.IntRange(1), click.IntRange(0, 65535)
_DEFAULT = ServiceOptions()


@click.command(cls=Command)
@model_options
@checks_option
@click.option("--index", type=PATH, help="A folder from `sba index`, to answer /search.")
@click.option("--min-score", type=float, help="The floor of /search. By default, the index's.")
@click.option(
    "--log", type=PATH, help="Append each query of /search, and its best hit, to this file."
)
@click.option("--watch", is_flag=True, help="Reload when the model or the index changes.")
@click.option("--host", default=_DEFAULT.host, help="The address to listen on.")
@click.option("--port", type=_PORT, default=_DEFAULT.port, help="0 takes a free one.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that clients may use.")
@click.option("--api-key", help=f"Require this bearer token. Or set {KEY_VARIABLE}.")
@click.option("--workers", type=_COUNT, default=1, help="Processes. They share --threads.")
@click.option("--max-bytes", type=_COUNT, default=_DEFAULT.max_bytes, help="In a request's body.")
@click.option("--max-texts", type=_COUNT, default=_DEFAULT.max_texts, help="In a request.")
@click.option("--max-queue", type=_COUNT, default=_DEFAULT.max_queue, help="Texts in a worker.")
def serve(model: Model, api_key: str | None, **options: Any) -> None:
    """Answer over HTTP: scores, embeddings, reranking, search and classes.

    SIGHUP or --watch loads the model and the index again.
    """
    # Until the server listens there is nothing to clean up, and an import could lose an exception.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    # click's own envvar would take an empty variable for none.
    key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
    chosen = ServiceOptions(api_key=key, **options)
    require("sba_infer.service.server", "serve").serve(model, chosen)
