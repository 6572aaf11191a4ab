"""Our back ends beside the baselines, at one batch size. docs/performance.md gives the method."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from typing import Any

from sba_bench.speed import contenders, peers, stock
from sba_bench.speed.contenders import CUDNN, NATIVE, STOCK, Contender, Job
from sba_bench.texts import Batch, in_rounds
from sba_bench.timing import Figures, Stage, Timing, take_turns
from sba_export.parity import Skipped, every_backend
from sba_infer.backends import ON_GPU
from sba_infer.errors import UnavailableError

TURN_SECONDS = 0.06  # A slower stage runs only the start of each round.
LEAST_TEXTS = 128  # in such a turn: with fewer, their lengths would decide its time
RATIOS = {  # Each is a baseline's time over a contender's: the baseline, and which of its times.
    "speedup": (STOCK, "whole_us"),
    "paper_speedup": (contenders.PAPER, "whole_us"),
    "minilm_speedup": (contenders.MINILM, "whole_us"),
    "encoder_speedup": (STOCK, "encoder_us"),
    "runtime_speedup": (contenders.ONNXRUNTIME, "encoder_us"),
}


def compare(job: Job, with_peers: bool = False) -> Figures:
    """What `sba-bench --json` prints."""
    warm_up, *rounds = in_rounds(job.texts, job.batch)
    with ExitStack() as stack:
        field, skipped = _field(job, with_peers, warm_up, stack)
        turns = _take_turns(field, warm_up, rounds)
        results = [_speeds(*each, rounds) for each in zip(field, turns, strict=True)]
    named = {row["backend"]: row for row in results}
    for row in results:
        for ratio, (baseline, key) in RATIOS.items():
            theirs = named.get(baseline, {}).get(key)
            row[ratio] = theirs / row[key] if theirs and row[key] else None
    return {
        "cpu": contenders.cpu_name(),
        "batch": job.batch,
        "threads": job.options.threads,
        "texts": len(rounds) * len(warm_up) * job.batch,
        "rounds": len(rounds),
        "results": results,
        "skipped": list(map(asdict, skipped)),
    }


def _field(
    job: Job, with_peers: bool, warm_up: list[Batch], stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """A GPU back end is timed beside the two that a user might deploy in its place."""
    bundle, _, _, backend, options = job
    names = (backend, NATIVE, CUDNN) if backend in ON_GPU else (backend,)
    start = partial(contenders.back_end, bundle, stack=stack)
    ours = {
        (name, precision): partial(start, replace(options, backend=name, precision=precision))
        for name, precision in [*every_backend(), (CUDNN, "fp16"), (CUDNN, "fp32")]
        if backend is None or name in names
    }
    skipped: list[Skipped] = []
    field = contenders.start(ours, skipped, ours=True)
    if not any(backend in (None, contender.name) for contender in field):
        raise UnavailableError(next(s.reason for s in skipped if backend in (None, s.backend)))
    others: contenders.Starters = {
        (STOCK, "fp32"): partial(stock.stack, STOCK, bundle, options.threads, warm_up),
        **(peers.starters(bundle, options.threads, warm_up, stack) if with_peers else {}),
    }
    return field + contenders.start(others, skipped), skipped


def _take_turns(
    field: list[Contender], warm_up: list[Batch], rounds: list[list[Batch]]
) -> list[dict[str, list[Any]]]:
    """For each contender, what each of its parts gave in each round."""
    turns: dict[tuple[str, int], Any] = {}
    for i, each in enumerate(field):
        turns["whole", i] = shortened(each.whole, warm_up).turn
        if each.encoder:
            turns["tokenizer", i] = shortened(Stage(each.tokenize), warm_up).turn
            turns["encoder", i] = shortened(each.encoder, warm_up).turn
    # Part by part and "whole" first, so that no stage follows one that has just read its tables.
    ordered = {key: turns[key] for key in sorted(turns, reverse=True, key=lambda key: key[0])}
    found = take_turns(ordered, rounds)
    return [{part: found[part, n] for part, n in found if n == i} for i in range(len(field))]


def shortened(stage: Stage, warm_up: list[Batch]) -> Stage:
    """The stage with as many calls a round as fit in TURN_SECONDS, and enough for LEAST_TEXTS.

    The number is fixed on the warm-up, so a slow spell cannot change which texts a stage gets.
    """
    stage.turn([warm_up[-1][:2]])  # a first call may start threads or build tables
    seconds = 0.0
    for calls, batch in enumerate(warm_up, 1):
        seconds += stage.turn([batch]).sum()
        if seconds > TURN_SECONDS and calls * len(batch) >= LEAST_TEXTS:
            return stage._replace(calls=calls)
    return stage


def _speeds(contender: Contender, turns: Figures, rounds: list[list[Batch]]) -> Figures:
    """The figures that need no other contender. Times in microseconds are for one text."""
    whole, batch = Timing.of(turns["whole"]), len(rounds[0][0])
    return {
        "backend": contender.name,
        "precision": contender.precision,
        "detail": contender.detail,
        "texts_per_second": batch / whole.per_call,
        "pairs_per_second": batch / whole.per_call / 2,
        **whole.percentiles(50, 95, 99),
        **{
            f"{part}_us": Timing.of(turns[part]).per_call / batch * 1e6 if part in turns else None
            for part in ("whole", "tokenizer", "encoder")
        },
        "tokens_per_text": float(contender.tokenize(list(chain(*rounds[0]))[:1024])[1].mean()),
        "timed_texts": len(whole.latencies) * batch,
    }
