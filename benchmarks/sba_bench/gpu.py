"""On a GPU: how much of the encoder's time is copies, and how much is compute."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from sba_bench.timing import Batch, Plan
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.backends.padding import padded_batches


class Split(NamedTuple):
    copies: float  # seconds a text, in both directions
    compute: float


def split(backend: GpuBackend, tokenize: Callable[[Batch], Any], schedule: Plan) -> Split:
    """Medians of the rounds. Waiting after each step costs time, so this is a pass of its own."""
    rounds = []
    for calls in schedule.rounds:
        copies = compute = 0.0
        for ids, lengths, _ in map(tokenize, calls):
            for batch in padded_batches(ids, lengths, backend.batch):
                with backend.claimed() as runner:
                    start = perf_counter()
                    runner.upload(batch)
                    runner.wait()
                    uploaded = perf_counter()
                    runner.compute()
                    runner.wait()
                    computed = perf_counter()
                    runner.download(False)
                    copies += uploaded - start + perf_counter() - computed
                    compute += computed - uploaded
        texts = sum(map(len, calls))
        rounds.append((copies / texts, compute / texts))
    return Split(*map(median, zip(*rounds, strict=True)))
