"""Times `sba encode` on a CSV file, beside `encode` on a list: python -m sba_bench.bulk"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

import click

from sba_bench.timing import Figures, seconds_in_turns
from sba_infer import Model, SbaError
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_figures
from sba_infer.data import read_every_text

SBA = (sys.executable, "-P", "-c", "from sba_infer.cli import main; main()")
ROUNDS = 3


def file_beside_list(
    model: Model, texts: list[str], command: str, arguments: Iterable[object], suffix: str
) -> Figures:
    """A whole command on a CSV file of the texts, with its start, and `encode` on their list."""
    line = [*SBA, command, model.path, *arguments, "--threads", model.pipeline.threads]
    line += ["--backend", model.backend, "--precision", model.precision]
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "texts.csv"), Path(folder, f"out{suffix}")
        with data.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(zip(["text", *texts]))

        def on_file(_: object) -> None:
            arguments = list(map(str, [*line, "--data", data, "--out", out]))
            if (done := subprocess.run(arguments, capture_output=True)).returncode:
                raise SbaError(f"sba {command} failed: {done.stderr.decode(errors='replace')}")
            out.unlink()

        on_list, whole = seconds_in_turns([[texts]] * ROUNDS, model.encode, on_file)
    rate = round(len(texts) / whole)
    return {"texts": len(texts), "file, texts/s": rate, "of a list's speed": on_list / whole}


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Texts, which are repeated as needed.")
@click.option("--rows", type=click.IntRange(1), default=600_000)
def main(model: Model, data: Path, rows: int) -> None:
    """Encode a CSV file to .npy with the command, and the same texts in a list."""
    texts = list(islice(cycle(read_every_text(data)), rows))
    figures = file_beside_list(model, texts, "encode", (), ".npy")
    print_figures({"threads": model.pipeline.threads, **figures}, False)


if __name__ == "__main__":
    main()
