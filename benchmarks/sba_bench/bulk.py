"""Memory and output of the bulk commands, here and on two Ray nodes: python -m sba_bench.bulk"""

import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import click

from sba_bench.ray_nodes import Nodes, two_nodes
from sba_infer.cli.command import PATH, Command
from sba_infer.cli.output import print_table
from sba_infer.data import read_pairs, write_table
from sba_infer.errors import SbaError, require
from sba_infer.storage import file_hash

_SAMPLE_SECONDS = 0.25


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float  # the command's own, without Ray's other processes
    command_mb: float
    nodes_mb: float | None
    digest: str


def measure(arguments: list[object], out: Path, nodes: Nodes | None) -> Run:
    psutil = require("psutil", "train")
    if nodes:
        arguments = [*arguments, "--ray", nodes.address]
    command = [sys.executable, "-c", "from sba_infer.cli import main; main()"]
    command += map(str, [*arguments, "--out", out])
    own = theirs = cpu = 0.0
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = psutil.Popen(command, env=nodes and nodes.environment, stdout=log, stderr=log)
        while child.poll() is None:
            with suppress(psutil.Error):
                own = max(own, child.memory_info().rss / 1e6)
                cpu = sum(child.cpu_times()[:2])
            if nodes:
                theirs = max(theirs, sum(map(_share, nodes.processes())))
            with suppress(psutil.TimeoutExpired):
                child.wait(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            raise SbaError(f"The command failed: {log.read()}")
    return Run(seconds, cpu, own, theirs if nodes else None, file_hash(out))


def _share(process: Any) -> float:
    """Megabytes, with each page that processes share counted once among them."""
    with suppress(require("psutil", "train").Error):
        return float(process.memory_full_info().pss / 1e6)
    return 0


@click.command(cls=Command)
@click.argument("bundle", metavar="MODEL", type=PATH)
@click.option("--data", type=PATH, required=True, help="Pairs, which are repeated as needed.")
@click.option("--task", type=click.Choice(["encode", "score"]), default="encode")
@click.option("--rows", type=click.IntRange(1), default=60_000, help="In the smaller run.")
def main(bundle: Path, data: Path, task: str, rows: int) -> None:
    """Run a command on some rows and on ten times as many, without Ray and with it."""
    pairs = list(islice(read_pairs(data, labels="ignored"), 10 * rows))
    runs: dict[tuple[str, int], Run] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        out = folder / ("out.npy" if task == "encode" else "out.csv")
        for size in (rows, 10 * rows):
            with (folder / f"{size}.csv").open("wb") as file:
                header = ("text",) if task == "encode" else ("text1", "text2")
                repeated = islice(cycle(pair[: len(header)] for pair in pairs), size)
                write_table(file, "csv", header, repeated)
        for place in ("local", "ray"):
            nodes = stack.enter_context(two_nodes()) if place == "ray" else None
            for size in (rows, 10 * rows):
                arguments: list[object] = [task, bundle, "--data", folder / f"{size}.csv"]
                runs[place, size] = measure(arguments, out, nodes)

    same = {key: run.digest == runs["local", key[1]].digest for key, run in runs.items()}
    print_table(
        ("", "rows", "seconds", "command's CPU s", "command's MB", "nodes' MB", "equals local"),
        [
            (*key, *(value and f"{value:.1f}" for value in run[:4]), same[key])
            for key, run in runs.items()
        ],
    )
    if not all(same.values()):
        raise click.ClickException("The outputs differ.")


if __name__ == "__main__":
    main()
