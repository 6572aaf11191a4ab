"""Loads `sba serve` with wrk: python -m sba_bench.service"""

import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import click

from sba_bench.bulk import SBA
from sba_bench.timing import Figures, chunks, take_turns
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, json_option
from sba_infer.cli.output import print_rows
from sba_infer.data import read_pairs
from sba_infer.errors import InputError, UnavailableError, one_line

HOST = "127.0.0.1"
CASES = ((1, 1), (1, 64), (32, 64))  # the pairs in a request, and the connections
MOST_PAIRS = 50_000


def _pin(share: slice) -> None:
    """Each server gets the first CPU, and wrk gets the rest."""
    if hasattr(os, "sched_getaffinity") and (cpus := sorted(os.sched_getaffinity(0))[share]):
        os.sched_setaffinity(0, cpus)


@contextmanager
def _serving(sba: Sequence[str], model: Path) -> Iterator[str]:
    """Runs the command's server, and gives its URL once it listens."""
    command = [*sba, "serve", str(model), "--threads=1", f"--host={HOST}", "--port=0"]
    pin = partial(_pin, slice(1))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=pin) as server:
        try:
            said = ""
            for line in server.stderr or ():
                if url := re.search(rf"http://{HOST}:\d+", said := said + line):
                    yield url[0]
                    return
            raise UnavailableError(f"sba serve did not start: {one_line(said)}.")
        finally:
            server.terminate()


def _turn(url: str, connections: int, seconds: int, bodies: Path) -> Figures:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
    command += [f"-s{Path(__file__).with_name('wrk.lua')}", f"{url}/score"]
    pin = partial(_pin, slice(1, None))
    wrk = subprocess.run([*command, "--", bodies], capture_output=True, text=True, preexec_fn=pin)
    if wrk.returncode:
        raise UnavailableError(f"wrk failed: {one_line(wrk.stdout + wrk.stderr)}.")
    time.sleep(0.2)  # for the server to finish what is queued, which would slow the next turn
    return dict(json.loads(wrk.stdout.splitlines()[-1]))


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.option("--data", type=PATH, required=True, help="A file of pairs.")
@click.option("--beside", help="Another installation's sba command, to time in turns.")
@click.option("--seconds", type=click.IntRange(1), default=2, help="Of each turn.")
@click.option("--rounds", type=click.IntRange(1), default=3)
@json_option
def main(
    model: Path, data: Path, beside: str | None, seconds: int, rounds: int, as_json: bool
) -> None:
    """Post the pairs in --data to /score, and give the medians of the rounds."""
    if not shutil.which("wrk"):
        raise UnavailableError("wrk is not installed. Debian and Homebrew have it by that name.")
    pairs = [(pair.a, pair.b) for pair in read_pairs(data, labels="ignored")]
    if len(pairs) < (needed := max(CASES)[0]):
        raise InputError(f"The benchmark needs {needed} pairs, and there are {len(pairs)}.")
    random.Random(0).shuffle(pairs)
    commands: dict[str, Sequence[str]] = {"this": SBA, **({beside: [beside]} if beside else {})}
    rows = []
    with ExitStack() as stack:
        bodies = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bodies")
        urls = {name: stack.enter_context(_serving(sba, model)) for name, sba in commands.items()}
        for size, connections in CASES:
            requests = ({"pairs": some} for some in chunks(pairs[:MOST_PAIRS], size))
            lines = (json.dumps(request, ensure_ascii=False) for request in requests)
            bodies.write_text("\n".join(lines), encoding="utf-8", errors="replace")
            turns = {name: partial(_turn, urls[name], connections, seconds) for name in urls}
            for name, found in take_turns(turns, [bodies] * rounds).items():
                row = {key: median(turn[key] for turn in found) for key in found[0]}
                row["errors"] = sum(turn["errors"] for turn in found)
                rows.append({"pairs": size, "connections": connections, "server": name, **row})
    print_rows(rows, as_json)


if __name__ == "__main__":
    main()
