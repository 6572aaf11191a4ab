"""Speed, memory and output of the bulk commands, here and on Ray: python -m sba_bench.bulk"""

import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import cycle, islice, product
from pathlib import Path
from statistics import median
from typing import Any

import click

from sba_bench.system.ray_nodes import Nodes, two_nodes
from sba_bench.timing import Figures, take_turns
from sba_infer import Model
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_figures, print_table
from sba_infer.data import read_pairs, write_table
from sba_infer.errors import SbaError, require
from sba_infer.storage import file_hash

_ROUNDS, _SHARDS = 3, 4
_SAMPLE_SECONDS = 0.25


def measure(arguments: list[object], nodes: Nodes | None = None) -> dict[str, float]:
    psutil = require("psutil", "train")
    command = [sys.executable, "-c", "from sba_infer.cli import main; main()"]
    command += map(str, [*arguments, *(["--ray", nodes.address] if nodes else [])])
    own = theirs = 0.0
    start, cpu = time.perf_counter(), _cpu_of_children()
    with tempfile.TemporaryFile("w+") as log:
        child = psutil.Popen(command, env=nodes and nodes.environment, stdout=log, stderr=log)
        while child.poll() is None:
            with suppress(psutil.Error):
                own = max(own, child.memory_info().rss / 1e6)
            if nodes:
                theirs = max(theirs, sum(map(_share, nodes.processes())))
            with suppress(psutil.TimeoutExpired):
                child.wait(_SAMPLE_SECONDS)
        seconds, cpu = time.perf_counter() - start, _cpu_of_children() - cpu
        if child.returncode:
            log.seek(0)
            raise SbaError(f"The command failed: {log.read()}")
    return {"seconds": seconds, "command's CPU s": cpu, "command's MB": own, "nodes' MB": theirs}


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _share(process: Any) -> float:
    """Megabytes, with each page that processes share counted once among them."""
    with suppress(require("psutil", "train").Error):
        return float(process.memory_full_info().pss / 1e6)
    return 0


def _write(path: Path, rows: Sequence[Sequence[str]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        write_table(file, "csv", ("text1", "text2") if rows[0][1:] else ("text",), rows)


def beside_a_list(
    model: Model, command: list[object], rows: Sequence[Sequence[str]], out: Path
) -> Figures:
    """The whole command on a CSV file, and the loaded model on the same rows in lists."""
    _write(data := out.with_name("whole.csv"), rows)
    columns, threads = [*map(list, zip(*rows, strict=True))], model.pipeline.threads

    def on_lists(_: object) -> float:
        start = time.perf_counter()
        model.score(*columns) if columns[1:] else model.encode(*columns)
        return time.perf_counter() - start

    def on_a_file(_: object) -> float:
        seconds = measure([*command, "--threads", threads, "--data", data, "--out", out])["seconds"]
        out.unlink()
        return seconds

    turns = take_turns({"list": on_lists, "file": on_a_file}, range(_ROUNDS))
    in_memory, on_disk = map(median, turns.values())
    seconds = {"list's seconds": in_memory, "file's seconds": on_disk}
    return {"rows": len(rows), "threads": threads, **seconds, "speed": in_memory / on_disk}


def beside_ray(command: list[object], rows: Sequence[Sequence[str]], out: Path) -> list[Figures]:
    """A tenth of the rows and all of them, in shards, to one output and to a folder."""
    sizes, runs = (len(rows) // 10, len(rows)), []
    for size, shard in product(sizes, range(_SHARDS)):
        _write(out.parent / f"{size}/{shard}.csv", rows[shard:size:_SHARDS])
    expected: dict[object, list[str]] = {}
    with ExitStack() as stack:
        for place in ("local", "ray"):
            nodes = stack.enter_context(two_nodes()) if place == "ray" else None
            for flag, size in product(("--out", "--out-dir"), sizes):
                made = out.parent / "made" / out.name
                figures = measure([*command, "--data", out.parent / str(size), flag, made], nodes)
                hashes = [*map(file_hash, sorted(made.glob("[!.]*")) or [made])]
                shutil.rmtree(made.parent)
                shown = {name: f"{value:.1f}" if value else None for name, value in figures.items()}
                same = expected.setdefault((flag, size), hashes) == hashes
                runs.append({"": place, "to": flag, "rows": size, **shown, "equals local": same})
    return runs


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Pairs, which are repeated as needed.")
@click.option("--task", type=click.Choice(["encode", "score"]), default="encode")
@click.option("--rows", type=click.IntRange(_SHARDS), default=60_000, help="In the smaller run.")
def main(model: Model, data: Path, task: str, rows: int) -> None:
    """Time a command beside the same work on a list, then without Ray and with it."""
    width, name = (1, "out.npy") if task == "encode" else (2, "out.csv")
    given = ((a, b)[:width] for a, b, _ in read_pairs(data, labels="ignored"))
    repeated = list(islice(cycle(given), 10 * rows))
    command = [task, model.pipeline.path, "--backend", model.backend]
    command += ["--precision", model.precision]
    with tempfile.TemporaryDirectory() as folder:
        print_figures(beside_a_list(model, command, repeated, Path(folder, name)), as_json=False)
        runs = beside_ray(command, repeated, Path(folder, name))
    click.echo()
    print_table(list(runs[0]), ([*run.values()] for run in runs))
    if not all(run["equals local"] for run in runs):
        raise click.ClickException("The outputs differ.")


if __name__ == "__main__":
    main()
