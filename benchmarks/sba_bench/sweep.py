"""How speed goes with batch size, text length, the number of texts and threads."""

import gc
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from threading import Barrier
from typing import Any

import numpy as np

from sba_bench import footprint
from sba_bench.contenders import NATIVE, as_users_call, loading_job
from sba_bench.quality import MOST_PAIRS, Judge
from sba_bench.speed import cpu_name
from sba_export.parity import Skipped
from sba_infer import Model, load
from sba_infer.backends import PRECISIONS, BackendOptions
from sba_infer.bundle import Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.data import Pair
from sba_infer.errors import InputError, TruncationWarning, UnavailableError
from sba_infer.model import pipeline_of
from sba_infer.tokenizer import Tokenizer

log = logging.getLogger(__name__)

ROUNDS = 7
MOST_TEXTS = 200_000
TURN_TEXTS = 1024  # the fewest in a turn
THREAD_TEXTS = 4096  # in a turn, for each thread: long enough that starting them hardly counts
BATCHES = (1, 4, 16, 64, 256, 1024, 4096)
JOINED = (1, 2, 5, 10)
COUNTS = (10_000, 100_000)
THREAD_BATCHES = (1, 256, 4096)

BATCH, LENGTH, COUNT = "batch", "length", "count"
THREADS, CALLERS = "model threads", "python threads"


@dataclass(frozen=True)
class Point:
    axis: str
    backend: str
    precision: str
    value: int  # the batch size, the texts joined, the texts in a call, or the threads
    batch: int
    texts_per_second: float
    p50_ms: float
    p99_ms: float
    tokens_per_text: float
    ratio: float  # to the line's first point: of time for length and count, and else of speed
    extra_mb: float | None  # for count: the peak in one call, beyond its output


@dataclass(frozen=True)
class Agreement:
    """Of one precision: with native fp32, and with itself at every batch size and thread count."""

    backend: str
    precision: str
    pairs: int
    score_error: float | None
    flipped: int | None
    auc: float | None
    same_bits: bool


@dataclass(frozen=True)
class Sweep:
    cpu: str
    detail: str
    threads: int
    texts: int
    rounds: int
    points: list[Point]
    agreement: list[Agreement]
    skipped: list[Skipped]


@dataclass
class _Setting:
    axis: str
    value: int
    model: Model
    batch: int
    texts: int  # in a turn, over all callers
    supply: Iterator[str]
    callers: int = 1
    seconds: list[float] = field(default_factory=list)  # a text, in each round
    calls: list[float] = field(default_factory=list)

    def draw(self, count: int) -> list[str]:
        return list(islice(self.supply, count))

    def take_turn(self, pool: ThreadPoolExecutor) -> tuple[float, list[float]]:
        """The seconds a text, from the first caller's start to the last one's end, and a call."""
        stage, ready = as_users_call(self.model.encode), Barrier(self.callers)
        calls = max(1, self.texts // self.batch // self.callers)
        work = [
            [stage.prepare(self.draw(self.batch)) for _ in range(calls)]
            for _ in range(self.callers)
        ]

        def call(inputs: list[Any]) -> list[float]:
            ready.wait()
            marks = [time.perf_counter()]
            for given in inputs:
                stage.run(given)
                marks.append(time.perf_counter())
            return marks

        gc.disable()
        try:
            marks = np.array(list(pool.map(call, work)) if self.callers > 1 else [call(work[0])])
        finally:
            gc.enable()
        texts = calls * self.batch * self.callers
        return float(np.ptp(marks)) / texts, np.diff(marks).ravel().tolist()


def sweep(
    bundle: Bundle,
    texts: list[str],
    batch: int,
    threads: int,
    backend: str | None = None,
    device: int = 0,
    engine_dir: Path | None = None,
    pairs: list[Pair] | None = None,
) -> Sweep:
    """Every setting takes a turn in each round, with the next of the texts.

    A text comes again only after all the others. Batch sizes are swept for each precision, and
    the rest for the one that `auto` picks.
    """
    if len(texts) < TURN_TEXTS:
        raise InputError(
            f"A sweep needs {TURN_TEXTS:,} distinct texts, and there are {len(texts):,}. "
            "Give it more."
        )
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TruncationWarning))

        @cache
        def opened(name: str, precision: str, count: int) -> Model:
            return stack.enter_context(
                load(bundle.path, name, precision, count, device, engine_dir)
            )

        name = backend or NATIVE
        precision = opened(name, "auto", threads).precision
        lines, skipped = [], []
        for each in (backend,) if backend else (NATIVE, "onnx-cpu"):
            for offered in PRECISIONS[each]:
                try:
                    lines.append(opened(each, offered, threads))
                except UnavailableError as error:
                    skipped.append(Skipped(each, offered, str(error)))
        main = opened(name, precision, threads)
        settings = _settings(texts, batch, main, lines, lambda n: opened(name, precision, n))

        log.info(f"Timing {len(settings)} settings in {ROUNDS} rounds.")
        pool = stack.enter_context(ThreadPoolExecutor(max(_thread_counts())))
        for number in range(ROUNDS + 1):
            for setting in settings:
                seconds, calls = setting.take_turn(pool)
                if number:  # the first is the warm-up
                    setting.seconds.append(seconds)
                    setting.calls += calls

        job = loading_job(name, BackendOptions(precision, threads, device, engine_dir))
        points = [_point(s, settings, job | {"bundle": str(bundle.path)}) for s in settings]
        judge = Judge(bundle, pairs or [], texts, MOST_PAIRS)
        agreement = [
            Agreement(
                name,
                model.precision,
                judge.pairs,
                **vars(judge.quality(model.encode, our_tokens=True)),
                same_bits=same_bits(
                    [opened(name, model.precision, n) for n in _thread_counts()], texts
                ),
            )
            for model in lines
            if model.backend == name
        ]
        detail = pipeline_of(main).backend.detail
    return Sweep(cpu_name(), detail, threads, len(texts), ROUNDS, points, agreement, skipped)


def short_texts(texts: list[str], tokenizer: Tokenizer, most: int) -> list[str]:
    """Each cut to at most `most` tokens, so that the model reads all of several when joined."""
    while True:
        lengths = tokenizer.ids(tuple(texts)).lengths.tolist()
        if max(lengths) <= most:
            return texts
        texts = [
            text if length <= most else text[: len(text) * most // length]
            for text, length in zip(texts, lengths, strict=True)
        ]


def same_bits(models: list[Model], texts: list[str]) -> bool:
    texts = texts[:TURN_TEXTS]
    found = {
        b"".join(model.encode(texts[i : i + size]).tobytes() for i in range(0, len(texts), size))
        for model in models
        for size in BATCHES
    }
    return len(found) == 1


def _thread_counts() -> list[int]:
    return [n for n in (1, 2, 4, 8) if n <= max(2, usable_cpus())]


def _settings(
    texts: list[str],
    batch: int,
    main: Model,
    lines: list[Model],
    with_threads: Callable[[int], Model],
) -> list[_Setting]:
    supply = cycle(texts)
    settings = [
        _Setting(BATCH, size, model, size, TURN_TEXTS, supply)
        for model in lines
        for size in BATCHES
    ]
    tokenizer = pipeline_of(main).tokenizer
    most = max(1, tokenizer.max_tokens // max(JOINED))
    short = cycle(short_texts(texts, tokenizer, most))
    for parts in JOINED:
        joined = map(" ".join, zip(*[short] * parts, strict=False))
        # Equal work in each turn, so that all feel the last turn's caches alike.
        turn = TURN_TEXTS * max(JOINED) // parts // 2
        settings.append(_Setting(LENGTH, parts, main, batch, turn, joined))
    settings += [_Setting(COUNT, n, main, n, max(COUNTS) // 5, supply) for n in COUNTS]
    for size in THREAD_BATCHES:
        for n in _thread_counts():
            turn = TURN_TEXTS * n if size == 1 else THREAD_TEXTS * n
            settings.append(_Setting(THREADS, n, with_threads(n), size, turn, supply))
            if n > 1:
                settings.append(_Setting(CALLERS, n, with_threads(1), size, turn, supply, n))
    return settings


def _point(setting: _Setting, settings: list[_Setting], job: dict[str, Any]) -> Point:
    axis, model = setting.axis, setting.model
    if axis in (THREADS, CALLERS):
        first = next(s for s in settings if (s.axis, s.batch) == (THREADS, setting.batch))
    else:
        first = next(s for s in settings if (s.axis, s.model) == (axis, model))
    seconds = median(setting.seconds)
    slowdown = seconds / median(first.seconds)
    ratio = {LENGTH: slowdown, COUNT: slowdown * setting.value / first.value}
    tokens = pipeline_of(model).tokenizer.ids(tuple(setting.draw(4 * TURN_TEXTS))).lengths
    p50, p99 = (np.percentile(setting.calls, (50, 99)) * 1e3).tolist()
    extra = None
    if axis == COUNT:
        extra = footprint.measure_call(job | {"one_call": setting.draw(setting.value)})
    return Point(
        axis,
        model.backend,
        model.precision,
        setting.value,
        setting.batch,
        1 / seconds,
        p50,
        p99,
        float(tokens.mean()),
        ratio.get(axis, 1 / slowdown),
        extra,
    )
