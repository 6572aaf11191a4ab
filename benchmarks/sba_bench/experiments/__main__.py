"""python -m sba_bench.experiments DATA"""

import json
import logging
from fnmatch import fnmatch
from pathlib import Path

import click

from sba_infer.cli.command import PATH, Command
from sba_infer.errors import require

log = logging.getLogger("sba_bench")


@click.command(cls=Command)
@click.argument("data", type=PATH)
@click.option("--out", type=PATH, default="experiments", help="Where finished runs are kept.")
@click.option("--only", multiple=True, help="Only the runs whose names fit, as in 'defaults-*'.")
@click.option("--vectors", type=PATH, help="English word vectors for SemEval. Else, base-1.")
def main(data: Path, out: Path, only: tuple[str, ...], vectors: Path | None) -> None:
    """Repeat the papers' experiments, and measure the default recipe, on the sets in DATA.

    A run that is finished is not repeated, and one that was stopped goes on.
    """
    for package, extra in (("torch", "train"), ("sklearn", "peers"), ("matplotlib", "peers")):
        require(package, extra)
    from sba_bench.experiments import plan, report, runs, speeds

    planned = plan.every_run(vectors)
    for run in planned:
        wanted = not only or any(fnmatch(run.name, pattern) for pattern in only)
        if wanted and not runs.kept_result(run, out):
            log.info("Run %s", run.name)
            runs.carry_out(run, data, out)
    results = {run: kept for run in planned if (kept := runs.kept_result(run, out))}
    click.echo(report.tables(results))
    if only:  # other processes may be at the other runs, and would spoil a timing
        return

    kept_speeds = out / "speeds.json"
    if not kept_speeds.exists():
        timed = {r.data: r for r in planned if r.table == "comparison" and r.label == "SBA"}
        rates = {n: speeds.measure_speeds(n, data, out / f"{r.name}.pt") for n, r in timed.items()}
        kept_speeds.write_text(json.dumps(rates, indent=1))
    picture = out / "comparison.png"
    report.plot(report.grouped(results, "comparison"), json.loads(kept_speeds.read_text()), picture)
    click.echo(f"Plots: {picture}")


if __name__ == "__main__":
    main()
