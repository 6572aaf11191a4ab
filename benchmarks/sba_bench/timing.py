"""How every benchmark takes its times: in turns, and as the median of several rounds."""

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from time import perf_counter, sleep
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
T = TypeVar("T")

Figures = dict[str, Any]
Seconds = NDArray[np.float64]  # that each call took


class Stage(NamedTuple):
    """A function to time. `prepare` is applied to its inputs beforehand, and is not timed."""

    run: Callable[[Any], Any]
    prepare: Callable[[Any], object] = lambda given: given
    calls: int | None = None  # A turn takes only this many of its inputs. None means all.

    def turn(self, inputs: Sequence[Any]) -> Seconds:
        prepared, run = list(map(self.prepare, inputs[: self.calls])), self.run
        gc.disable()  # a collection would walk pkuseg's millions of objects, in anybody's turn
        try:
            timestamps = [perf_counter()]
            for given in prepared:
                run(given)
                timestamps.append(perf_counter())
        finally:
            gc.enable()
        return np.diff(timestamps)


def per_call(turns: list[Seconds]) -> float:
    """The median, over the turns, of a turn's mean seconds a call."""
    return float(np.median([turn.mean() for turn in turns]))


def take_turns(turns: Mapping[K, Callable[[Any], T]], rounds: Iterable[object]) -> dict[K, list[T]]:
    """Everyone runs a round before anyone runs the next, so a slow spell hits them alike."""
    results: dict[K, list[T]] = {key: [] for key in turns}
    for inputs in rounds:
        for key, turn in turns.items():
            results[key].append(turn(inputs))
    return results


def seconds_in_turns(rounds: list[list[Any]], *calls: Callable[[Any], object]) -> list[float]:
    """Each function's seconds a call. A round is a list of inputs."""

    def turn(call: Callable[[Any], object], inputs: list[Any]) -> Seconds:
        sleep(0.1)  # until the other's threads have stopped spinning
        return Stage(call).turn(inputs)

    turns = take_turns({call: partial(turn, call) for call in calls}, rounds)
    return list(map(per_call, turns.values()))


def chunks(items: list[T], size: int) -> list[list[T]]:
    """Lists of `size` items each. What is left over is left out."""
    return [items[first : first + size] for first in range(0, len(items) - size + 1, size)]
