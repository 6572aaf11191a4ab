"""`sba triton`."""

from pathlib import Path
from typing import Any

import click

from sba_infer.backends import PRECISIONS, LoadOptions
from sba_infer.bundle import Bundle
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, gpu_options
from sba_infer.cli.output import printable
from sba_infer.triton.repository import NAME, write_repository

_PRECISIONS = sorted({precision for offered in PRECISIONS.values() for precision in offered})


@click.command(cls=Command)
@click.argument("bundle", metavar="MODEL", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder to write.")
@click.option("--backend", type=click.Choice(["auto", *PRECISIONS]), default="auto")
@click.option("--precision", type=click.Choice(["auto", *_PRECISIONS]), default="auto")
@click.option("--threads", type=click.IntRange(1, 4096), help="By default, all of the server's.")
@gpu_options
def triton(bundle: Path, out: Path, threads: int | None, **options: Any) -> None:
    """Write a model repository for NVIDIA's Triton server: text in, vectors and scores out."""
    write_repository(Bundle(bundle), out, LoadOptions(threads=threads or 0, **options))
    click.echo(printable(f"Wrote {out}, with the model '{NAME}'."))
    click.echo("Give it to tritonserver as --model-repository. Its Python needs sba-infer.")
