"""How speed goes with batch size, text length, the number of texts and threads."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import cycle, islice
from typing import Any, NamedTuple

from sba_bench import memory
from sba_bench.speed import contenders
from sba_bench.speed.contenders import NATIVE, Contender, Job
from sba_bench.speed.quality import MOST_PAIRS, Reference
from sba_bench.timing import Figures, Timestamps, Timing, take_turns
from sba_export.parity import Skipped
from sba_infer.backends import ON_GPU, PRECISIONS, choose
from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError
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


class Point(NamedTuple):
    axis: str
    value: int  # the batch size, the texts joined, the texts in a call, or the threads
    contender: Contender
    batch: int
    texts: int  # in a turn, over all callers
    supply: Iterator[str]

    def draw(self, count: int) -> list[str]:
        return list(islice(self.supply, count))

    def turn(self, _: object) -> Timestamps:
        callers = self.value if self.axis == CALLERS else 1
        calls = max(1, self.texts // self.batch // callers) * callers
        stage = self.contender.whole._replace(callers=callers)
        return stage.turn([self.draw(self.batch) for _ in range(calls)])


def sweep(job: Job) -> Figures:
    """Every point takes a turn in each round. A text comes again only after all the others.

    Batch sizes are swept for each precision, and the rest for the one that `auto` picks.
    """
    bundle, texts, backend, options = job.bundle, job.texts[:MOST_TEXTS], job.backend, job.options
    if len(texts) < TURN_TEXTS:
        raise InputError(
            f"A sweep needs {TURN_TEXTS:,} distinct texts, and there are {len(texts):,}. "
            "Give it more."
        )
    name, precision = choose(bundle, backend or NATIVE, "auto")
    thread_counts = [n for n in (1, 2, 4, 8) if n <= max(2, usable_cpus())]
    with ExitStack() as stack:

        @cache
        def opened(name: str, precision: str, threads: int) -> list[Contender]:
            chosen = replace(options, precision=precision, threads=threads)
            return list(contenders.back_end(bundle, name, chosen, stack))

        (main,) = opened(name, precision, options.threads)
        skipped: list[Skipped] = []
        # A GPU is set beside the CPU, which shows from what batch size it is the faster.
        beside = (NATIVE,) if backend in ON_GPU else ()
        starters = {
            (each, offered): partial(opened, each, offered, options.threads)
            for each in ((backend, *beside) if backend else (NATIVE, "onnx-cpu"))
            for offered in PRECISIONS[each]
        }
        lines = contenders.start(starters, skipped, ours=True)
        by_threads = {n: opened(name, precision, n)[0] for n in thread_counts}
        points = list(_points(job._replace(texts=texts), main, lines, by_threads))
        log.info(f"Timing {len(points)} settings in {ROUNDS} rounds.")
        turns = take_turns({point: point.turn for point in points}, range(ROUNDS + 1))
        timings = {point: Timing.of(found[1:]) for point, found in turns.items()}  # less a warm-up

        reference, agreement = Reference(bundle, job.pairs or [], texts, MOST_PAIRS), []
        for each in (line for line in lines if line.name == name):
            encoders = [opened(name, each.precision, n)[0].whole.run for n in thread_counts]
            label = {"backend": name, "precision": each.precision, "pairs": reference.pairs}
            same = same_bits(encoders, texts[:TURN_TEXTS])
            agreement.append(label | reference.quality(each) | {"same_bits": same})
    return {
        "cpu": contenders.cpu_name(),
        "detail": main.detail,
        "threads": options.threads,
        "texts": len(texts),
        "rounds": ROUNDS,
        "points": [_figures(point, timings) for point in points],
        "agreement": agreement,
        "skipped": list(map(asdict, skipped)),
    }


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


def same_bits(encoders: list[Callable[[list[str]], Any]], texts: list[str]) -> bool:
    found = {
        b"".join(encode(texts[i : i + size]).tobytes() for i in range(0, len(texts), size))
        for encode in encoders
        for size in BATCHES
    }
    return len(found) == 1


def _points(
    job: Job, main: Contender, lines: list[Contender], by_threads: dict[int, Contender]
) -> Iterator[Point]:
    supply, tokenizer = cycle(job.texts), job.bundle.tokenizer()
    yield from (Point(BATCH, n, line, n, TURN_TEXTS, supply) for line in lines for n in BATCHES)
    short = cycle(short_texts(job.texts, tokenizer, max(1, tokenizer.max_tokens // max(JOINED))))
    for parts in JOINED:
        joined = map(" ".join, zip(*[short] * parts, strict=False))
        # Equal work in each turn, so that all feel the last turn's caches alike.
        turn = TURN_TEXTS * max(JOINED) // parts // 2
        yield Point(LENGTH, parts, main, job.batch, turn, joined)
    yield from (Point(COUNT, n, main, n, max(COUNTS) // 5, supply) for n in COUNTS)
    for size in THREAD_BATCHES:
        for n, threaded in by_threads.items():
            turn = n * (TURN_TEXTS if size == 1 else THREAD_TEXTS)
            yield Point(THREADS, n, threaded, size, turn, supply)
            if n > 1:
                yield Point(CALLERS, n, by_threads[1], size, turn, supply)


def _figures(point: Point, timings: dict[Point, Timing]) -> Figures:
    """`ratio` is to the line's first point: of time for length and count, and else of speed."""
    axis, contender, timing = point.axis, point.contender, timings[point]
    if axis in (THREADS, CALLERS):
        first = next(p for p in timings if (p.axis, p.batch) == (THREADS, point.batch))
    else:
        first = next(p for p in timings if (p.axis, p.contender) == (axis, contender))
    slowdown = timing.per_call / timings[first].per_call
    extra_mb = None
    if axis == COUNT:
        job = contender.loader, point.draw(point.value)
        extra_mb = memory.in_child("sba_bench.memory:peak_beyond_output", *job)
    assert contender.tokenize
    return {
        "axis": axis,
        "backend": contender.name,
        "precision": contender.precision,
        "value": point.value,
        "batch": point.batch,
        "texts_per_second": point.batch / timing.per_call,
        **timing.percentiles(50, 99),
        "tokens_per_text": float(contender.tokenize(point.draw(4 * TURN_TEXTS))[1].mean()),
        "ratio": slowdown if axis in (LENGTH, COUNT) else point.batch / first.batch / slowdown,
        "extra_mb": extra_mb,
    }
