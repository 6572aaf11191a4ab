"""`sba encode`, and what it shares with `sba score`."""

import functools
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import (
    PATH,
    Callback,
    json_option,
    model_options,
    pop_load_options,
    reading_options,
)
from sba_infer.cli.output import print_figures, progress
from sba_infer.data import ReadOptions
from sba_infer.jobs.bulk import Job, Runner, encoding
from sba_infer.jobs.shards import list_shards, name_outputs, write_outputs
from sba_infer.model import Model
from sba_infer.storage import new_file


def runner_options(command: Callback) -> Callback:
    """Adds `model_options` and --ray, and passes on a `runner`."""

    @model_options
    @functools.wraps(command)
    def locally(model: Model, **rest: Any) -> None:
        command(runner=Runner(model), **rest)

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
        if rest["out"] and rest["out_dir"]:
            raise click.UsageError("Give either --out or --out-dir, not both.")
        if not rest["data"] and (address is not None or rest["out_dir"]):
            option = "--out-dir" if address is None else "--ray"
            raise click.UsageError(f"{option} is for files. Give --data FILE.")
        if address is None:
            locally(**rest)
            return
        from sba_infer.jobs.ray import RayRunner  # one pair should not wait for its imports

        runner = RayRunner(
            address, rest.pop("bundle"), pop_load_options(rest), rest.pop("checks", None)
        )
        command(runner=runner, **rest)

    return with_runner


def shards_options(rows: str, required: bool) -> Callable[[Callback], Callback]:
    data = click.option(
        "--data",
        type=PATH,
        metavar="PATH...",
        multiple=True,
        required=required,
        help=f"Files or folders of {rows}, or - for standard input.",
    )
    out_dir = click.option(
        "--out-dir",
        type=PATH,
        help="Write an output for each file in this folder. A second run does what is missing.",
    )
    return lambda command: data(out_dir(command))


def data_paths(data: tuple[Path, ...], more: tuple[str, ...]) -> list[Path]:
    """After `--data *.csv`, click takes every file but the first for an argument."""
    if more and len(data) > 1:
        raise click.UsageError("Give all the files after one --data, or each after its own.")
    return [*data, *map(Path, more)]


def to_folder(
    runner: Runner, job: Job, data: list[Path], folder: Path, suffix: str
) -> dict[str, object]:
    """Writes an output for each shard, and returns the figures to print."""
    outputs = name_outputs(data, folder, suffix)
    with closing(write_outputs(runner, job, outputs, folder)) as results:
        rows, written = map(sum, zip(*progress(results, "shards"), strict=True))
    return {"shards": len(outputs), "written": written, "rows": rows, "out": str(folder)}


@click.command(cls=Command)
@runner_options
@click.argument("more", metavar="", nargs=-1)
@shards_options("texts", required=True)
@click.option("--out", type=PATH, help="The .npy file to write, unless --out-dir is given.")
@reading_options
@json_option
def encode(
    runner: Runner,
    more: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path | None,
    out_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Write each text's vector, in the order of the rows."""
    paths, dimension = data_paths(data, more), runner.bundle.dimension
    job = encoding(reading, dimension)
    if out_dir:
        print_figures(to_folder(runner, job, paths, out_dir, ".npy"), as_json)
    elif out:
        shards = list_shards(paths, out)
        with new_file(out, job.kind, shards) as file:
            rows = job.write(runner, progress(job.rows(shards), "texts"), file)
        print_figures({"texts": rows, "dimension": dimension, "out": str(out)}, as_json)
    else:
        raise click.UsageError("Missing option '--out'. Give it or --out-dir.")
