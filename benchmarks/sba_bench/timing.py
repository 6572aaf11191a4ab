"""How every benchmark takes its times: in turns, and as the median of several rounds."""

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
T = TypeVar("T")

Figures = dict[str, Any]
Timestamps = NDArray[np.float64]  # a row for each calling thread: its start, and each call's end


class Stage(NamedTuple):
    """`run` is timed on each input, after `prepare` has been applied to them all, untimed."""

    run: Callable[[Any], Any]
    prepare: Callable[[Any], object] = lambda given: given
    calls: int | None = None  # of a turn's inputs, the first so many. By default, all
    callers: int = 1  # Python threads, among which the inputs are dealt evenly

    def turn(self, inputs: Sequence[Any]) -> Timestamps:
        prepared, ready = list(map(self.prepare, inputs[: self.calls])), Barrier(self.callers)

        def call(caller: int) -> list[float]:
            share, run = prepared[caller :: self.callers], self.run
            ready.wait()
            timestamps = [perf_counter()]
            for given in share:
                run(given)
                timestamps.append(perf_counter())
            return timestamps

        gc.disable()  # a collection would walk pkuseg's millions of objects, in anybody's turn
        try:
            with ThreadPoolExecutor(self.callers) as pool:
                others = pool.map(call, range(1, self.callers))
                return np.array([call(0), *others])
        finally:
            gc.enable()


class Timing(NamedTuple):
    per_call: float  # seconds of a turn over its calls: the median of the rounds
    latencies: NDArray[np.float64]  # the seconds of every call

    @classmethod
    def of(cls, turns: list[Timestamps]) -> "Timing":
        per_call = np.median([np.ptp(turn) / np.diff(turn).size for turn in turns])
        return cls(float(per_call), np.concatenate([np.diff(turn).ravel() for turn in turns]))

    def percentiles(self, *which: int) -> Figures:
        return {f"p{p}_ms": float(np.percentile(self.latencies, p)) * 1e3 for p in which}


def take_turns(turns: Mapping[K, Callable[[Any], T]], rounds: Iterable[object]) -> dict[K, list[T]]:
    """Everyone runs a round before anyone runs the next, so a slow spell hits them alike."""
    results: dict[K, list[T]] = {key: [] for key in turns}
    for inputs in rounds:
        for key, turn in turns.items():
            results[key].append(turn(inputs))
    return results


def chunks(items: list[T], size: int) -> list[list[T]]:
    """All are full: what is left over is left out."""
    return [items[first : first + size] for first in range(0, len(items) - size + 1, size)]
