"""`sba triton`."""

from pathlib import Path
from typing import Any

import click

from sba_infer.bundle import Bundle
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, load_options, pop_load_options
from sba_infer.cli.output import printable
from sba_infer.triton.repository import NAME, write_repository


@click.command(cls=Command)
@load_options
@click.option("--out", type=PATH, required=True, help="The folder to write.")
def triton(bundle: Path, out: Path, **options: Any) -> None:
    """Write a model repository for NVIDIA's Triton server: text in, vectors and scores out."""
    write_repository(Bundle(bundle), out, pop_load_options(options))
    click.echo(printable(f"Wrote {out}, with the model '{NAME}'."))
    click.echo("Give it to tritonserver as --model-repository. Its Python needs sba-infer.")
