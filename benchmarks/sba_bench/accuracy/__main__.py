"""python -m sba_bench.accuracy DATA"""

import json
import logging
from fnmatch import fnmatch
from pathlib import Path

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
@click.option("--vectors", type=PATH, help="English word vectors for SemEval. Else, base-2's.")
def main(data: Path, out: Path, only: tuple[str, ...], vectors: Path | None) -> None:
    """Repeat the papers' experiments, and measure the default recipe, on the sets in DATA.

    A run that is finished is not repeated, and one that was stopped resumes.
    """
    for package, extra in (("torch", "train"), ("sklearn", "peers")):
        require(package, extra)
    from sba_bench.accuracy import plan, report, runs

    results = {}
    for run in plan.every_run(vectors):
        path = out / f"{run.name}.json"
        if not path.exists() and (not only or any(fnmatch(run.name, each) for each in only)):
            log.info(f"Run {run.name}")
            result = runs.carry_out(run, data, out)
            with new_file(path) as file:
                file.write(json.dumps(result, indent=1).encode())
        if path.exists():
            results[run] = json.loads(path.read_bytes())
    click.echo(report.tables(results))


if __name__ == "__main__":
    main()
