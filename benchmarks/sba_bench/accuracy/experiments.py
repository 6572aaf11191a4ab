"""python -m sba_bench.experiments DATA"""

import json
import logging
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import click

from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH
from sba_infer.errors import require
from sba_infer.storage import new_file

log = logging.getLogger("sba_bench")


@click.command(cls=Command)
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, default="experiments", help="Where finished runs are kept.")
@click.option("--only", multiple=True, help="Only the runs whose names fit, as in 'defaults-*'.")
@click.option("--vectors", type=PATH, help="English word vectors for SemEval. Else, base-1.")
def main(data: Path, out: Path, only: tuple[str, ...], vectors: Path | None) -> None:
    """Repeat the papers' experiments, and measure the default recipe, on the sets in DATA.

    A run that is finished is not repeated, and one that was stopped resumes.
    """
    for package, extra in (("torch", "train"), ("sklearn", "peers"), ("matplotlib", "peers")):
        require(package, extra)
    from sba_bench.accuracy import plan, report, runs

    results = {}
    for run in plan.every_run(vectors):
        wanted = not only or any(fnmatch(run.name, pattern) for pattern in only)
        if wanted or (out / f"{run.name}.json").exists():
            results[run] = _kept(out, run.name, partial(runs.carry_out, run, data, out))
    click.echo(report.tables(results))
    if not only:  # else other processes may be at the other runs, and would spoil a timing
        timed = {r.data: r for r in results if (r.table, r.label) == ("comparison", "SBA")}
        speeds = _kept(out, "speeds", partial(runs.speeds, timed, data, out))
        report.plot(report.grouped(results, "comparison"), speeds, out / "comparison.png")
        click.echo(f"Plots: {out / 'comparison.png'}")


def _kept(out: Path, name: str, measure: Callable[[], object]) -> Any:
    """A result, which is measured only if `out` does not have it."""
    if not (path := out / f"{name}.json").exists():
        log.info(f"Run {name}")
        result = measure()
        with new_file(path) as file:
            file.write(json.dumps(result, indent=1).encode())
    return json.loads(path.read_text())


if __name__ == "__main__":
    main()
