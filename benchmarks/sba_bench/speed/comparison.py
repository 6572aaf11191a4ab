"""Our back ends beside the baselines, or by batch size. docs/performance.md gives the method."""

import platform
import re
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sba_bench.speed import peers
from sba_bench.speed.contenders import CUDNN, NATIVE, Contender, start_ours
from sba_bench.texts import LEAST_ROUNDS, Batch, in_rounds
from sba_bench.timing import Figures, Stage, per_call, take_turns
from sba_export.parity import Skipped, every_backend
from sba_infer.backends import ON_GPU, PRECISIONS, LoadOptions, choose
from sba_infer.bundle import Bundle
from sba_infer.cpus import usable_cpus

TURN_SECONDS = 0.06  # A slower stage runs only the start of each round.
LEAST_TEXTS = 128  # in such a turn: with fewer, their lengths would decide its time
BATCHES = (1, 4, 16, 64, 256, 1024, 4096)  # of a sweep
RATIOS = {  # Each is a baseline's time over a contender's: the baseline, and which of its times.
    "speedup": ("stock", "whole_us"),
    "paper_speedup": ("paper", "whole_us"),
    "minilm_speedup": ("minilm", "whole_us"),
    "runtime_speedup": ("onnxruntime", "encoder_us"),
}


class Job(NamedTuple):
    bundle: Bundle
    texts: list[str]
    batch: int
    backend: str | None  # None means all that can run.
    options: LoadOptions = LoadOptions(threads=1)  # Each contender sets its back end and precision.


def compare(job: Job, with_peers: bool = False) -> Figures:
    """What `sba-bench --json` prints. Times in microseconds are for one text."""
    bundle, texts, batch, backend, options = job
    rounds = in_rounds(texts, batch)
    # A GPU back end is timed beside the two that a user might deploy in its place.
    names = (backend, NATIVE, CUDNN) if backend in ON_GPU else (backend,)
    settings = [
        replace(options, backend=name, precision=precision)
        for name, precision in [*every_backend(), (CUDNN, "fp16"), (CUDNN, "fp32")]
        if backend is None or name in names
    ]
    with ExitStack() as stack:
        ours, skipped = start_ours(bundle, settings, backend, stack)
        others, absent = peers.start(bundle, options.threads, rounds[0], with_peers, stack)
        results = _measure(ours + others, rounds, "whole", "tokenizer", "encoder")
    named = {row["backend"]: row for row in results}
    for row in results:
        for ratio, (baseline, key) in RATIOS.items():
            row[ratio] = named[baseline][key] / row[key] if baseline in named else None
    return {"batch": batch, "threads": options.threads} | _report(rounds, results, skipped + absent)


def sweep(job: Job) -> Figures:
    """Times each batch size that the texts are enough for.

    Each precision runs on the job's threads, and the one that `auto` picks on others too.
    """
    bundle, texts, _, backend, options = job
    # A GPU is set beside the CPU, which shows from what batch size it is the faster.
    names = [backend or NATIVE] + [NATIVE] * (backend in ON_GPU)
    default = choose(bundle, names[0], "auto")
    lines = [(*default, n) for n in (1, 2, 4, 8) if n <= max(2, usable_cpus())]
    lines += [(name, each, options.threads) for name in names for each in PRECISIONS[name]]
    settings = [replace(options, backend=b, precision=p, threads=n) for b, p, n in lines]
    by_size = [in_rounds(texts, n) for n in BATCHES if n == 1 or LEAST_ROUNDS * n <= len(texts)]
    with ExitStack() as stack:
        field, skipped = start_ours(bundle, dict.fromkeys(settings), names[0], stack)
        tables = [_measure(field, rounds, "whole") for rounds in by_size]
    return _report(by_size[-1], list(chain(*zip(*tables, strict=True))), skipped)


def _measure(field: list[Contender], rounds: list[list[Batch]], *parts: str) -> list[Figures]:
    """Times those stages of each contender. The first round is the warm-up."""
    batch, sample = len(rounds[0][0]), list(chain(*rounds[1]))[:1024]
    # Part by part, so that no stage follows one that has just read its tables.
    stages = {(each, part): getattr(each, part) for part in parts for each in field}
    turns = {key: shortened(stage, rounds[0]).turn for key, stage in stages.items()}
    seconds, results = take_turns(turns, rounds[1:]), []
    for each in field:
        whole = seconds[each, "whole"]
        calls, rate = np.concatenate(whole), batch / per_call(whole)
        results.append(
            {
                "backend": each.name,
                "precision": each.precision,
                "detail": each.detail,
                "threads": each.threads,
                "batch": batch,
                "timed_texts": len(calls) * batch,
                "texts_per_second": rate,
                "pairs_per_second": rate / 2,
                **{f"p{p}_ms": float(np.percentile(calls, p)) * 1e3 for p in (50, 95, 99)},
                **{f"{part}_us": per_call(seconds[each, part]) / batch * 1e6 for part in parts},
                "tokens_per_text": float(each.tokenizer.run(sample)[1].mean()),
            }
        )
    return results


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


def _report(rounds: list[list[Batch]], results: list[Figures], skipped: list[Skipped]) -> Figures:
    return {
        "cpu": _cpu_name(),
        "texts": sum(map(len, chain(*rounds[1:]))),
        "rounds": len(rounds) - 1,
        "results": results,
        "skipped": list(map(asdict, skipped)),
    }


def _cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
