"""Memory and output of the bulk commands, here and on two Ray nodes: python -m sba_bench.bulk"""

import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import click

from sba_bench.system.ray_nodes import Nodes, two_nodes
from sba_bench.timing import Figures
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH
from sba_infer.cli.output import print_table
from sba_infer.data import read_pairs, write_table
from sba_infer.errors import SbaError, require
from sba_infer.storage import file_hash

_SAMPLE_SECONDS = 0.25


def measure(arguments: list[object], out: Path, nodes: Nodes | None) -> Figures:
    psutil = require("psutil", "train")
    command = [sys.executable, "-c", "from sba_infer.cli import main; main()"]
    command += map(str, [*arguments, "--out", out, *(["--ray", nodes.address] if nodes else [])])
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
    found = {"seconds": seconds, "command's CPU s": cpu, "command's MB": own, "nodes' MB": theirs}
    return {name: f"{value:.1f}" if value else None for name, value in found.items()}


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
    runs: list[Figures] = []
    digests: dict[int, str] = {}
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
                figures = measure([task, bundle, "--data", folder / f"{size}.csv"], out, nodes)
                same = digests.setdefault(size, digest := file_hash(out)) == digest
                runs.append({"": place, "rows": size, **figures, "equals local": same})
    print_table(list(runs[0]), ([*run.values()] for run in runs))
    if not all(run["equals local"] for run in runs):
        raise click.ClickException("The outputs differ.")


if __name__ == "__main__":
    main()
