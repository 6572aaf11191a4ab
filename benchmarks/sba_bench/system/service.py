"""Loads `sba serve` beside the stock stack behind the same server: python -m sba_bench.service"""

import http.client
import json
import multiprocessing
import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import numpy as np

from sba_bench.memory import resident_mb
from sba_bench.speed import stock
from sba_bench.speed.contenders import NATIVE, STOCK
from sba_bench.timing import Figures, chunks, take_turns
from sba_infer import load
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, json_option
from sba_infer.cli.output import print_figures, print_json, print_table
from sba_infer.data import read_pairs
from sba_infer.errors import InputError, UnavailableError, one_line, require
from sba_infer.service import ServiceOptions

Pairs = list[tuple[str, str]]

HOST = "127.0.0.1"
CASES = ((1, 1), (1, 64), (32, 64))  # pairs in a request, and connections
OVERLOAD = (256, 256)  # sixteen times what the queue holds
TUNING_PAIRS = 128  # on which the stock stack picks its graph and its batch size
_MOST_PAIRS = 50_000


class _Server(NamedTuple):
    port: int
    pid: int

    def ask(self, path: str, body: object = None) -> bytes:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=300)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            return connection.getresponse().read()

    def answers(self, status: int) -> int:
        line = rf'sba_requests_total{{route="/score",status="{status}"}} (\S+)'
        found = re.search(line, self.ask("/metrics").decode())
        return int(float(found[1])) if found else 0

    def start_wrk(self, bodies: Path, connections: int, seconds: int) -> subprocess.Popen[str]:
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s"]
        command += [f"-s{Path(__file__).with_name('wrk.lua')}", f"http://{HOST}:{self.port}/score"]
        return subprocess.Popen(
            [*command, "--", bodies],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=partial(_pin, slice(1, None)),
        )


def _finish(wrk: subprocess.Popen[str]) -> Any:
    """Its seconds, p50 and p99 in ms, responses of status 400 or more, and socket errors."""
    output, _ = wrk.communicate()
    if wrk.returncode:
        raise UnavailableError(f"wrk failed: {one_line(output)}.")
    return json.loads(output.splitlines()[-1])


def _pin(share: slice) -> None:
    """Each server gets the first CPU, and wrk the rest."""
    if hasattr(os, "sched_getaffinity") and (cpus := sorted(os.sched_getaffinity(0))[share]):
        os.sched_setaffinity(0, cpus)


def _serve(name: str, path: Path, texts: list[str], listener: socket.socket) -> None:
    """The two servers differ only in what turns a batch of texts into vectors."""
    from sba_infer.service import app, routes, server

    _pin(slice(1))
    model, encode = load(path, threads=1), None
    if name == STOCK:
        run = next(stock.stack(model.pipeline.bundle, 1, [texts])).whole.run

        def encode(batch: tuple[str, ...]) -> tuple[Any, ...]:
            vectors = run(list(batch)) if batch else model.encode([])
            return vectors, np.ones(len(batch), np.int32), [False] * len(batch)

    server.run(app.App(routes.Deployment(model, ServiceOptions(), encode)), listener, lambda: None)


@contextmanager
def _running(name: str, path: Path, texts: list[str]) -> Iterator[_Server]:
    with require("sba_infer.service.server", "serve").listen(HOST, 0) as listener:
        spawn = multiprocessing.get_context("spawn")
        (process := spawn.Process(target=_serve, args=(name, path, texts, listener))).start()
        assert process.pid
        server = _Server(listener.getsockname()[1], process.pid)
    try:
        server.ask("/score", {"pairs": [texts[:2]]})
        yield server
    finally:
        process.terminate()
        process.join()


def _bodies(pairs: Pairs, size: int, scratch: Path) -> Path:
    dump = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
    lines = "\n".join(dump({"pairs": chunk}) for chunk in chunks(pairs, size))
    (scratch / "bodies").write_text(lines, encoding="utf-8", errors="replace")
    return scratch / "bodies"


def _turn(server: _Server, connections: int, seconds: int, bodies: Path) -> Figures:
    before = server.answers(200)
    elapsed, p50, p99, *errors = _finish(server.start_wrk(bodies, connections, seconds))
    # wrk leaves out what is queued when it stops, which would count against the slower server.
    stopped = time.perf_counter()
    server.ask("/score", {"pairs": []})  # answered after the rest
    rate = (server.answers(200) - before - 1) / (elapsed + time.perf_counter() - stopped)
    return {"requests_per_second": rate, "p50_ms": p50, "p99_ms": p99, "errors": sum(errors)}


def _overload(server: _Server, bodies: Path, seconds: int) -> Figures:
    answered, refused = server.answers(200), server.answers(429)
    megabytes, waits = [], []
    client = server.start_wrk(bodies, OVERLOAD[1], seconds)
    while client.poll() is None:
        start = time.perf_counter()
        server.ask("/health")
        waits.append(time.perf_counter() - start)
        megabytes.append(resident_mb(server.pid))
        time.sleep(0.05)
    third = max(len(megabytes) // 3, 1)
    return {
        "answered": server.answers(200) - answered,
        "refused_429": server.answers(429) - refused,
        "other_errors": _finish(client)[-1] + sum(map(server.answers, (400, 408, 413, 500))),
        "peak_mb_first_third": max(megabytes[:third]),
        "peak_mb_last_third": max(megabytes[-third:]),
        "health_p50_ms": median(waits) * 1e3,
        "health_max_ms": max(waits) * 1e3,
    }


def measure(path: Path, pairs: Pairs, seconds: int, rounds: int) -> Figures:
    if not shutil.which("wrk"):
        raise UnavailableError("wrk is not installed. Debian and Homebrew have it by that name.")
    with load(path) as model:
        model.score("a", "b")  # refuses a classifier
        precision = model.precision
    if len(pairs) < OVERLOAD[0]:
        raise InputError(f"The benchmark needs {OVERLOAD[0]} pairs, and there are {len(pairs)}.")
    warm_up = [text for pair in pairs[:TUNING_PAIRS] for text in pair]
    rows = []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {n: stack.enter_context(_running(n, path, warm_up)) for n in (NATIVE, STOCK)}
        for size, connections in CASES:
            turns = {name: partial(_turn, s, connections, seconds) for name, s in servers.items()}
            found = take_turns(turns, [_bodies(pairs, size, scratch)] * rounds)
            both = {name: _summary(each) for name, each in found.items()}
            for name, figures in both.items():
                ratio = figures["requests_per_second"] / both[STOCK]["requests_per_second"]
                case = {"pairs": size, "connections": connections, "server": name}
                rows.append({**case, **figures, "ratio": ratio})
        bodies = _bodies(pairs, OVERLOAD[0], scratch)
        overload = _overload(servers[NATIVE], bodies, seconds * rounds)
    return {"precision": precision, "results": rows, "overload": overload}


def _summary(turns: list[Figures]) -> Figures:
    return {
        key: (sum if key == "errors" else median)([turn[key] for turn in turns]) for key in turns[0]
    }


@click.command(cls=Command)
@click.argument("bundle", metavar="MODEL", type=PATH)
@click.option("--data", type=PATH, required=True, help="A file of pairs.")
@click.option("--seconds", type=click.IntRange(1), default=3, help="Of each turn.")
@click.option("--rounds", type=click.IntRange(1), default=3)
@json_option
def main(bundle: Path, data: Path, seconds: int, rounds: int, as_json: bool) -> None:
    """Post the pairs in --data to /score with wrk, then overload the server."""
    pairs = [(pair.a, pair.b) for pair in read_pairs(data, labels="ignored")]
    random.Random(0).shuffle(pairs)
    report = measure(bundle, pairs[:_MOST_PAIRS], seconds, rounds)
    if as_json:
        print_json(report)
        return
    rows = report["results"]
    print_table(list(rows[0]), ([*row.values()] for row in rows))
    click.echo(f"\nNative {report['precision']}, {OVERLOAD[1]} connections of {OVERLOAD[0]} pairs:")
    print_figures(report["overload"], False)


if __name__ == "__main__":
    main()
