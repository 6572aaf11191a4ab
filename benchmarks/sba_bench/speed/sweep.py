"""How speed goes with batch size and threads."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle, islice, product

from sba_bench.speed import contenders
from sba_bench.speed.contenders import NATIVE, Contender, Job
from sba_bench.timing import Figures, Seconds, Timing, chunks, take_turns
from sba_infer.backends import ON_GPU, PRECISIONS, choose
from sba_infer.cpus import usable_cpus
from sba_infer.errors import InputError

ROUNDS = 7  # after a warm-up
TURN_TEXTS = 1024  # the fewest in a turn
BATCHES = (1, 4, 16, 64, 256, 1024, 4096)


def sweep(job: Job) -> Figures:
    """Every point takes a turn in each round. A text comes again only after all the others.

    Each precision runs on the job's threads, and the one that `auto` picks on others too.
    """
    bundle, texts, _, backend, options = job
    if len(texts) < TURN_TEXTS:
        raise InputError(f"A sweep needs {TURN_TEXTS:,} distinct texts. There are {len(texts):,}.")
    # A GPU is set beside the CPU, which shows from what batch size it is the faster.
    names = [backend or NATIVE] + [NATIVE] * (backend in ON_GPU)
    default, supply = choose(bundle, names[0], "auto"), cycle(texts)
    lines = [(*default, n) for n in (1, 2, 4, 8) if n <= max(2, usable_cpus())]
    lines += [(name, each, options.threads) for name in names for each in PRECISIONS[name]]
    settings = [replace(options, backend=b, precision=p, threads=n) for b, p, n in lines]

    def turn(contender: Contender, batch: int, _: object) -> Seconds:
        return contender.whole.turn(chunks(list(islice(supply, max(batch, TURN_TEXTS))), batch))

    with ExitStack() as stack:
        field, skipped = contenders.start_ours(bundle, dict.fromkeys(settings), names[0], stack)
        points = {point: partial(turn, *point) for point in product(field, BATCHES)}
        turns = take_turns(points, range(1 + ROUNDS))
    return {
        "cpu": contenders.cpu_name(),
        "texts": len(texts),
        "rounds": ROUNDS,
        "results": [each.figures(Timing.of(t[1:]), batch) for (each, batch), t in turns.items()],
        "skipped": list(map(asdict, skipped)),
    }
