"""Prometheus metrics. Several workers keep theirs in files, and any of them reports the sum."""

import os
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from sba_infer.service.responses import Json

_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


class Metrics:
    def __init__(self, shared: bool) -> None:
        own = self._registry = CollectorRegistry()
        requests = Counter("sba_requests", "Requests.", ("route", "status"), registry=own)
        seconds = Histogram(
            "sba_request_seconds",
            "From a request's headers to its response.",
            ("route",),
            buckets=_SECONDS,
            registry=own,
        )
        # labels() costs more than the counting does.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self.batches = Histogram(
            "sba_batch_texts", "Texts in a batch.", buckets=[2**n for n in range(12)], registry=own
        )
        self.truncated = Counter("sba_truncated_texts", "Texts cut at max_tokens.", registry=own)
        self._queries = Counter("sba_queries", "Queries of /search.", registry=own)
        self._unmatched = Counter("sba_unmatched_queries", "Queries with no hit.", registry=own)
        self.queue = Gauge(
            "sba_queue_texts",
            "Texts waiting or being encoded, as of the running batch's start.",
            multiprocess_mode="livesum",
            registry=own,
        )
        if shared:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            # The files are sparse and mapped, so on a full disk a new count would end the worker.
            for path in Path(os.environ["PROMETHEUS_MULTIPROC_DIR"]).glob(f"*_{os.getpid()}.db"):
                with path.open("r+b") as file:
                    file.write(path.read_bytes())

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def searched(self, results: list[Json]) -> None:
        self._queries.inc(len(results))
        if unmatched := sum([not result["hits"] for result in results]):
            self._unmatched.inc(unmatched)

    def report(self) -> bytes:
        return generate_latest(self._registry)
