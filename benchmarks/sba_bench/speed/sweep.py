"""How speed goes with batch size and threads."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import cycle, islice
from typing import NamedTuple

from sba_bench.speed import contenders
from sba_bench.speed.contenders import NATIVE, Contender, Job
from sba_bench.timing import Figures, Seconds, Timing, chunks, take_turns
from sba_export.parity import Skipped
from sba_infer.backends import ON_GPU, PRECISIONS, choose
from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError

ROUNDS = 7
TURN_TEXTS = 1024  # the fewest in a turn
BATCHES = (1, 4, 16, 64, 256, 1024, 4096)
BATCH, THREADS = "batch", "model threads"


class Point(NamedTuple):
    axis: str
    value: int  # the batch size, or the threads
    contender: Contender
    batch: int
    supply: Iterator[str]

    def turn(self, _: object) -> Seconds:
        texts = list(islice(self.supply, max(self.batch, TURN_TEXTS)))
        return self.contender.whole.turn(chunks(texts, self.batch))

    def figures(self, timing: Timing) -> Figures:
        return {
            "axis": self.axis,
            "backend": self.contender.name,
            "precision": self.contender.precision,
            "value": self.value,
            "batch": self.batch,
            "texts_per_second": self.batch / timing.per_call,
            **timing.percentiles(50, 99),
        }


def sweep(job: Job) -> Figures:
    """Every point takes a turn in each round. A text comes again only after all the others.

    Batch sizes are swept for each precision, and threads for the one that `auto` picks.
    """
    bundle, texts, _, backend, options = job
    if len(texts) < TURN_TEXTS:
        raise InputError(f"A sweep needs {TURN_TEXTS:,} distinct texts. There are {len(texts):,}.")
    # A GPU is set beside the CPU, which shows from what batch size it is the faster.
    names = [backend] + [NATIVE] * (backend in ON_GPU) if backend else [NATIVE, "onnx-cpu"]
    default, supply = choose(bundle, names[0], "auto"), cycle(texts)
    skipped: list[Skipped] = []
    with ExitStack() as stack:

        @cache
        def opened(name: str, precision: str, threads: int) -> Contender:
            chosen = replace(options, backend=name, precision=precision, threads=threads)
            return contenders.back_end(bundle, chosen, stack)

        main = opened(*default, options.threads)
        every = [(name, precision) for name in names for precision in PRECISIONS[name]]
        starters = {each: partial(opened, *each, options.threads) for each in every}
        lines = contenders.start(starters, skipped, ours=True)
        points = [Point(BATCH, n, line, n, supply) for line in lines for n in BATCHES]
        for n in (n for n in (1, 2, 4, 8) if n <= max(2, usable_cpus())):
            points += [Point(THREADS, n, opened(*default, n), size, supply) for size in BATCHES]
        turns = take_turns({point: point.turn for point in points}, range(1 + ROUNDS))
        return {
            "cpu": contenders.cpu_name(),
            "detail": main.detail,
            "threads": options.threads,
            "texts": len(texts),
            "rounds": ROUNDS,  # after a warm-up
            "points": [point.figures(Timing.of(found[1:])) for point, found in turns.items()],
            "skipped": list(map(asdict, skipped)),
        }
