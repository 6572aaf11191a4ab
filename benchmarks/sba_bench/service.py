"""Loads `sba serve` beside the stock stack behind the same server: python -m sba_bench.service"""

import http.client
import json
import multiprocessing
import os
import random
import re
import socket
import tempfile
import time
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np

from sba_bench import wrk
from sba_bench.contenders import NATIVE, STOCK, stock_stack
from sba_infer import load
from sba_infer.cli.command import PATH, Command, json_option
from sba_infer.cli.output import print_figures, print_json, print_table
from sba_infer.data import read_pairs
from sba_infer.errors import InputError, UnavailableError, require
from sba_infer.model import pipeline_of
from sba_infer.service import ServiceOptions

Pairs = list[tuple[str, str]]
Figures = dict[str, Any]

CASES = ((1, 1), (1, 64), (32, 64))  # pairs in a request, and connections
OVERLOAD = (256, 256)  # sixteen times what the queue holds
TUNING_PAIRS = 128  # on which the stock stack picks its graph and its batch size
_MOST_PAIRS = 50_000


@dataclass(frozen=True)
class _Server:
    port: int
    pid: int

    def ask(self, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection(ServiceOptions.host, self.port, timeout=300)
        try:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            return connection.getresponse().read()
        except OSError as error:
            raise UnavailableError(f"A server did not answer: {error}.") from error
        finally:
            connection.close()

    def count(self, status: int) -> int:
        line = rf'sba_requests_total{{route="/score",status="{status}"}} (\S+)'
        found = re.search(line, self.ask("/metrics").decode())
        return int(float(found[1])) if found else 0

    @property
    def url(self) -> str:
        return f"http://{ServiceOptions.host}:{self.port}/score"


def _serve(name: str, path: Path, texts: list[str], listener: socket.socket) -> None:
    """The two servers differ only in what turns a batch of texts into vectors."""
    from sba_infer.service import app, routes, server

    model, encode = load(path, threads=1), None
    if name == STOCK:
        with tempfile.TemporaryDirectory() as scratch:
            stock = stock_stack(pipeline_of(model).bundle, 1, [texts], Path(scratch)).whole.run

        def encode(batch: tuple[str, ...]) -> tuple[Any, ...]:
            return stock(list(batch)), np.ones(len(batch), np.int32), [False] * len(batch)

    server.run(app.App(routes.Deployment(model, ServiceOptions(), encode)), listener, lambda: None)


@contextmanager
def _running(name: str, path: Path, texts: list[str], cpus: Set[int]) -> Iterator[_Server]:
    with require("sba_infer.service.server", "serve").listen(ServiceOptions.host, 0) as listener:
        process = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(name, path, texts, listener)
        )
        process.start()
        assert process.pid
        server = _Server(listener.getsockname()[1], process.pid)
    try:
        wrk.pin(server.pid, cpus)  # its threads come later, and inherit this
        server.ask("/score", {"pairs": [texts[:2]]})
        yield server
    finally:
        process.terminate()
        process.join()


def _bodies(pairs: Pairs, size: int, scratch: Path) -> Path:
    firsts = range(0, len(pairs) - size + 1, size)
    return wrk.write_bodies(({"pairs": pairs[i : i + size]} for i in firsts), scratch / "bodies")


def _turn(server: _Server, bodies: Path, connections: int, seconds: int, cpus: Set[int]) -> Figures:
    before = server.count(200)
    result = wrk.finish(wrk.start(server.url, bodies, connections, seconds, cpus))
    # wrk leaves out what is queued when it stops, which would count against the slower server.
    stopped = time.perf_counter()
    server.ask("/score", {"pairs": []})  # answered after the rest
    elapsed = result.seconds + time.perf_counter() - stopped
    return {
        "requests_per_second": (server.count(200) - before - 1) / elapsed,
        "p50_ms": result.p50_ms,
        "p99_ms": result.p99_ms,
        "errors": result.refusals + result.socket_errors,
    }


def _overload(server: _Server, bodies: Path, seconds: int, cpus: Set[int]) -> Figures:
    process = require("psutil", "train").Process(server.pid)
    answered, refused = server.count(200), server.count(429)
    megabytes, waits = [], []
    client = wrk.start(server.url, bodies, OVERLOAD[1], seconds, cpus)
    while client.poll() is None:
        start = time.perf_counter()
        server.ask("/health")
        waits.append(time.perf_counter() - start)
        megabytes.append(process.memory_info().rss / 1e6)
        time.sleep(0.05)
    result = wrk.finish(client)
    third = max(len(megabytes) // 3, 1)
    return {
        "answered": server.count(200) - answered,
        "refused_429": server.count(429) - refused,
        "other_errors": result.socket_errors + sum(map(server.count, (400, 408, 413, 500))),
        "peak_mb_first_third": max(megabytes[:third]),
        "peak_mb_last_third": max(megabytes[-third:]),
        "health_p50_ms": median(waits) * 1e3,
        "health_max_ms": max(waits) * 1e3,
    }


def measure(path: Path, pairs: Pairs, seconds: int, rounds: int) -> Figures:
    """Each server gets one CPU, the same one, and wrk the rest."""
    wrk.find()
    with load(path) as model:
        model.score("a", "b")  # refuses a classifier
        precision = model.precision
    if len(pairs) < OVERLOAD[0]:
        raise InputError(f"The benchmark needs {OVERLOAD[0]} pairs, and there are {len(pairs)}.")
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    ours, theirs = set(cpus[:1]), set(cpus[1:])
    warm_up = [text for pair in pairs[:TUNING_PAIRS] for text in pair]
    rows = []
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {
            n: stack.enter_context(_running(n, path, warm_up, ours)) for n in (NATIVE, STOCK)
        }
        for size, connections in CASES:
            bodies = _bodies(pairs, size, scratch)
            turns = [
                {n: _turn(s, bodies, connections, seconds, theirs) for n, s in servers.items()}
                for _ in range(rounds)
            ]
            both = {name: _summary([turn[name] for turn in turns]) for name in servers}
            for name, figures in both.items():
                ratio = figures["requests_per_second"] / both[STOCK]["requests_per_second"]
                case = {"pairs": size, "connections": connections, "server": name}
                rows.append({**case, **figures, "ratio": ratio})
        bodies = _bodies(pairs, OVERLOAD[0], scratch)
        overload = _overload(servers[NATIVE], bodies, seconds * rounds, theirs)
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
