"""Timing contenders in turns, on texts that none of them has seen."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sba_infer.errors import InputError

Batch = list[str]

MOST_ROUNDS = 9
LEAST_ROUNDS = 3
TEXTS_PER_ROUND = 2048  # enough that a turn hardly feels the caches that the last one left
LEAST_TEXTS = 64  # in a shortened turn: with fewer, their lengths would decide its time


@dataclass(frozen=True)
class Stage:
    """`run` is timed on each batch, after `prepare` has been applied to them all, untimed."""

    run: Callable[[Any], Any]
    prepare: Callable[[Any], object] = list
    calls: int | None = None  # of each round's batches, the first so many. By default, all


@dataclass(frozen=True)
class Plan:
    warm_up: list[Batch]
    rounds: list[list[Batch]]

    @property
    def timed_texts(self) -> int:
        return sum(len(batch) for batches in self.rounds for batch in batches)


@dataclass(frozen=True)
class Timing:
    per_text: float  # seconds, the median of the rounds
    calls: list[float]  # seconds

    def latency_ms(self, percentile: int) -> float:
        return float(np.percentile(self.calls, percentile)) * 1e3


def texts_wanted(batch: int) -> int:
    return (MOST_ROUNDS + 1) * max(batch, TEXTS_PER_ROUND)


def plan(texts: Sequence[str], batch: int) -> Plan:
    """Full batches, in a warm-up and equal rounds. Each text is used once."""
    batches = [list(texts[i : i + batch]) for i in range(0, len(texts) - batch + 1, batch)]
    if len(batches) <= LEAST_ROUNDS:
        raise InputError(
            f"At --batch {batch} the benchmark needs {(LEAST_ROUNDS + 1) * batch:,} distinct "
            f"texts, and there are {len(texts):,}. Give it more, or a smaller batch."
        )
    parts = min(MOST_ROUNDS + 1, len(batches))
    each = len(batches) // parts
    warm_up, *rounds = (batches[i * each : (i + 1) * each] for i in range(parts))
    return Plan(warm_up, rounds)


def take_turns(stages: Mapping[Any, Stage], schedule: Plan) -> dict[Any, Timing]:
    """Every stage runs each round before any runs the next, so a slow spell hits them alike."""
    for stage in stages.values():
        time_calls(stage, schedule.warm_up[: stage.calls])
    rounds: dict[Any, list[list[float]]] = {key: [] for key in stages}
    for batches in schedule.rounds:
        for key, stage in stages.items():
            rounds[key].append(time_calls(stage, batches[: stage.calls]))
    batch = schedule.timed_texts / sum(map(len, schedule.rounds))
    return {
        key: Timing(float(np.median(np.mean(calls, axis=1))) / batch, np.ravel(calls).tolist())
        for key, calls in rounds.items()
    }


def limited(stage: Stage, warm_up: list[Batch], seconds: float) -> Stage:
    """With as many calls a round as fit in `seconds`, and enough for LEAST_TEXTS.

    The number is fixed on the warm-up, so a slow spell cannot change which texts a stage gets.
    """
    stage.run(stage.prepare(warm_up[-1][:2]))  # a first call may start threads or build tables
    start = time.perf_counter()
    for calls, batch in enumerate(warm_up, 1):
        stage.run(stage.prepare(batch))
        if time.perf_counter() - start > seconds and calls * len(batch) >= LEAST_TEXTS:
            return replace(stage, calls=calls)
    return stage


def time_calls(stage: Stage, batches: Sequence[object]) -> list[float]:
    inputs = [stage.prepare(batch) for batch in batches]
    seconds = []
    gc.disable()  # a collection would walk pkuseg's millions of objects, in anybody's turn
    try:
        for given in inputs:
            start = time.perf_counter()
            stage.run(given)
            seconds.append(time.perf_counter() - start)
    finally:
        gc.enable()
    return seconds
