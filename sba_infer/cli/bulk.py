"""`sba encode`, and the options that it shares with `sba score`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sba_infer.bulk import encode_to_file
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, Callback, json_option, model_options, reading_options
from sba_infer.cli.output import print_figures, progress
from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions
from sba_infer.jobs.runners import LocalRunner, Runner
from sba_infer.jobs.shards import list_shards, texts_of
from sba_infer.model import Model

_FOR_THE_MODEL = ("bundle", "backend", "precision", "threads", "device", "engine_dir")


def runner_options(command: Callback) -> Callback:
    """Adds `model_options` and --ray, and passes on a `runner`."""

    @model_options
    @functools.wraps(command)
    def locally(model: Model, **rest: Any) -> None:
        command(runner=LocalRunner(model), **rest)

    @click.option(
        "--ray",
        "address",
        metavar="[ADDRESS]",
        is_flag=False,
        flag_value="local",
        help="Run on the Ray cluster at HOST:PORT or auto; with no address, on a private one. "
        "--threads then counts each worker's, and is 1 by default.",
    )
    @functools.wraps(locally)
    def with_runner(address: str | None, **rest: Any) -> None:
        if address is None:
            locally(**rest)
            return
        if not rest["data"]:
            raise click.UsageError("--ray is for files. Give --data FILE.")
        from sba_infer.jobs.actors import RayRunner  # one pair should not wait for its imports

        runner = RayRunner(address, *(rest.pop(name) for name in _FOR_THE_MODEL))
        command(runner=runner, **rest)

    return with_runner


def shards_option(rows: str, required: bool) -> Callable[[Callback], Callback]:
    return click.option(
        "--data",
        type=PATH,
        metavar="PATH...",
        multiple=True,
        required=required,
        help=f"Files or folders of {rows}, or - for standard input.",
    )


def data_paths(data: tuple[Path, ...], more: tuple[str, ...]) -> list[Path]:
    """After `--data *.csv`, click takes every file but the first for an argument."""
    if more and len(data) > 1:
        raise click.UsageError("Give all the files after one --data, or each after its own.")
    return [*data, *map(Path, more)]


@click.command(cls=Command)
@runner_options
@click.argument("more", metavar="", nargs=-1)
@shards_option("texts", required=True)
@click.option("--out", type=PATH, required=True, help="The .npy file to write.")
@reading_options
@json_option
def encode(
    runner: Runner,
    more: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Write each text's vector, in the order of the rows."""
    texts = texts_of(list_shards(data_paths(data, more), out), reading)
    if isinstance(runner, LocalRunner):
        texts = checking_coverage(runner.model, texts)
    rows = encode_to_file(runner, progress(texts, "texts"), out)
    print_figures({"texts": rows, "dimension": runner.dimension, "out": str(out)}, as_json)
