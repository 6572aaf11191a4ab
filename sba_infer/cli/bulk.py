"""`sba encode` and `sba score`, which take many files and can run on Ray."""

import functools
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from sba_infer.cli import options
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, Callback
from sba_infer.cli.output import print_figures, print_rows, printable, progress, stdout
from sba_infer.cli.pairs import print_result, result_of
from sba_infer.data import ReadOptions
from sba_infer.jobs.bulk import Job, Runner, scored, suffix_for
from sba_infer.jobs.shards import list_shards, write_outputs
from sba_infer.model import open_model
from sba_infer.storage import new_file

_PRINTED = ("score", "match", "probability", "text1", "text2", "conflict")


def _bulk_options(command: Callback) -> Callback:
    """Adds what both commands take, and passes on a `runner`."""

    @options.load_options
    @click.option(
        "--data",
        type=PATH,
        metavar="PATH...",
        multiple=True,
        help="Files or folders, or - for standard input.",
    )
    @click.option(
        "--out-dir",
        type=PATH,
        help="Write an output for each file in this folder. A second run does what is missing.",
    )
    @click.option(
        "--ray",
        metavar="[ADDRESS]",
        is_flag=False,
        flag_value="local",
        help="Run on the Ray cluster at HOST:PORT or auto; with no address, on a private one. "
        "--threads then counts each worker's, and is 1 by default.",
    )
    @functools.wraps(command)
    def with_runner(bundle: Path, ray: str | None, **given: Any) -> None:
        if given["out"] and given["out_dir"]:
            raise click.UsageError("Give either --out or --out-dir, not both.")
        if not given["data"] and (ray is not None or given["out_dir"]):
            option = "--out-dir" if ray is None else "--ray"
            raise click.UsageError(f"{option} is for files. Give --data FILE.")
        # After `--data *.csv`, click takes every file but the first for an argument.
        if given["arguments"] and given["data"][1:]:
            raise click.UsageError("Give all the files after one --data, or each after its own.")
        loading = options.pop_load_options(given)
        if ray is None:
            with open_model(bundle, loading) as model:
                command(runner=Runner(model), **given)
        else:
            from sba_infer.jobs.ray import RayRunner  # one pair should not wait for its imports

            command(runner=RayRunner(ray, bundle, loading), **given)

    return with_runner


@click.command(cls=Command)
@_bulk_options
@click.argument("arguments", metavar="", type=PATH, nargs=-1)
@click.option("--out", type=PATH, help="The .npy file to write, unless --out-dir is given.")
@options.reading_options
@options.json_option
def encode(
    runner: Runner,
    arguments: tuple[Path, ...],
    data: tuple[Path, ...],
    out: Path | None,
    out_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Write each text's vector, in the order of the rows."""
    if not data:
        raise click.UsageError("Missing option '--data'.")
    paths, job = [*data, *arguments], Job(reading, ".npy")
    if out_dir:
        _to_folder(runner, job, paths, out_dir, as_json)
    elif out:
        shards = list_shards(paths, out)
        with new_file(out, job.kind, shards) as file:
            count = job.write(runner, progress(job.rows(shards), "texts"), file)
        print_figures(
            {"texts": count, "dimension": runner.bundle.dimension, "out": str(out)}, as_json
        )
    else:
        raise click.UsageError("Missing option '--out'. Give it or --out-dir.")


@click.command(cls=Command)
@_bulk_options
@click.argument("arguments", metavar="[TEXT TEXT]", nargs=-1)
@click.option("--out", type=PATH, help="Write the scores to a .csv, .tsv, .jsonl or .json file.")
@options.checks_option
@options.reading_options
@options.json_option
def score(
    runner: Runner,
    arguments: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path | None,
    out_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Score two texts, or each pair in files."""
    if not data:
        if len(arguments) != 2:
            raise click.UsageError("Give either two texts, each in quotes, or --data FILE.")
        options.check_arguments(*arguments)
    elif absent := [name for name in arguments if name != "-" and not os.access(name, os.F_OK)]:
        raise click.UsageError(
            f"{printable(absent[0])} is not a file. Give either two texts or --data, not both."
        )
    paths = [*data, *map(Path, arguments)] if data else []
    if out_dir:
        _to_folder(runner, Job(reading, ".jsonl" if as_json else ".csv"), paths, out_dir, as_json)
    elif out:
        shards = list_shards(paths, out)
        Job(reading).kind.check(out, shards)  # first, since a folder's fault is not its suffix
        job = Job(reading, suffix_for(out, as_json))
        pairs = progress(job.rows(shards), "pairs") if data else [arguments]
        with new_file(out, job.kind, shards) as file:
            count = job.write(runner, pairs, file)
        click.echo(printable(f"Wrote {count:,} scores to {out}."), err=True)
    elif data:
        pairs = progress(Job(reading).rows(list_shards(paths)), "pairs", not stdout().isatty())
        with closing(scored(runner, pairs)) as rows:
            print_rows((row.fields(_PRINTED, as_json) for row in rows), as_json)
    else:
        (result,) = runner.map(functools.partial(result_of, as_json), [arguments])
        print_result(result, runner.bundle.threshold, as_json)


def _to_folder(runner: Runner, job: Job, data: list[Path], folder: Path, as_json: bool) -> None:
    with closing(write_outputs(runner, job, data, folder)) as results:
        rows, written = zip(*progress(results, "shards"), strict=True)
    figures = {"shards": len(rows), "written": sum(written), "rows": sum(rows), "out": str(folder)}
    print_figures(figures, as_json)
