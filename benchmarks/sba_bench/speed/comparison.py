"""Our back ends beside the baselines, at one batch size. docs/performance.md gives the method."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import chain

from sba_bench.speed import contenders, peers
from sba_bench.speed.contenders import CUDNN, NATIVE, STOCK, Job
from sba_bench.texts import Batch, in_rounds
from sba_bench.timing import Figures, Stage, Timing, take_turns
from sba_export.parity import every_backend
from sba_infer.backends import ON_GPU

TURN_SECONDS = 0.06  # A slower stage runs only the start of each round.
LEAST_TEXTS = 128  # in such a turn: with fewer, their lengths would decide its time
PARTS = ("whole", "tokenizer", "encoder")
RATIOS = {  # Each is a baseline's time over a contender's: the baseline, and which of its times.
    "speedup": (STOCK, "whole_us"),
    "paper_speedup": (contenders.PAPER, "whole_us"),
    "minilm_speedup": (contenders.MINILM, "whole_us"),
    "runtime_speedup": (contenders.ONNXRUNTIME, "encoder_us"),
}


def compare(job: Job, with_peers: bool = False) -> Figures:
    """What `sba-bench --json` prints. Times in microseconds are for one text."""
    bundle, texts, batch, backend, options = job
    warm_up, *rounds = in_rounds(texts, batch)
    # A GPU back end is timed beside the two that a user might deploy in its place.
    names = (backend, NATIVE, CUDNN) if backend in ON_GPU else (backend,)
    settings = [
        replace(options, backend=name, precision=precision)
        for name, precision in [*every_backend(), (CUDNN, "fp16"), (CUDNN, "fp32")]
        if backend is None or name in names
    ]
    with ExitStack() as stack:
        field, skipped = contenders.start_ours(bundle, settings, backend, stack)
        others, absent = peers.start(bundle, options.threads, warm_up, with_peers, stack)
        field += others
        # Part by part, so that no stage follows one that has just read its tables.
        stages = {(each, part): getattr(each, part) for part in PARTS for each in field}
        turns = {key: shortened(stage, warm_up).turn for key, stage in stages.items()}
        timings = {key: Timing.of(found) for key, found in take_turns(turns, rounds).items()}
        sample = list(chain(*rounds[0]))[:1024]
        results = [
            each.figures(timings[each, "whole"], batch)
            | {f"{part}_us": timings[each, part].per_call / batch * 1e6 for part in PARTS}
            | {"tokens_per_text": float(each.tokenizer.run(sample)[1].mean())}
            for each in field
        ]
    named = {row["backend"]: row for row in results}
    for row in results:
        for ratio, (baseline, key) in RATIOS.items():
            row[ratio] = named[baseline][key] / row[key] if baseline in named else None
    return {
        "cpu": contenders.cpu_name(),
        "batch": batch,
        "threads": options.threads,
        "texts": len(rounds) * len(warm_up) * batch,
        "rounds": len(rounds),
        "results": results,
        "skipped": list(map(asdict, skipped + absent)),
    }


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
