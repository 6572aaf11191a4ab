"""Our back ends beside the baselines, at one batch size. docs/performance.md gives the method."""

import logging
import pickle
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from sba_bench import memory
from sba_bench.speed import contenders, stock
from sba_bench.speed.contenders import CUDNN, MINILM, NATIVE, STOCK, Contender, Job
from sba_bench.speed.peers import SEGMENTER, peer_starters
from sba_bench.speed.quality import UNMEASURED, Reference
from sba_bench.texts import Batch, in_rounds
from sba_bench.timing import Figures, Stage, Timing, take_turns
from sba_export.parity import Skipped, every_backend
from sba_infer import _native
from sba_infer.arrays import Ints
from sba_infer.backends import ON_GPU
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, how_to_install

log = logging.getLogger(__name__)

GENERAL_RUNTIMES = ("onnx-cpu", "onnxruntime", "openvino", "pytorch")  # on the CPU
PARTS = ("whole", "tokenizer", "encoder", "peak", "gpu", SEGMENTER)
QUALITY_PAIRS = 1500
PEER_ROUNDS = 7
TURN_SECONDS = 0.06  # with peers, a slower stage runs only the start of each round
LEAST_TEXTS = 64  # in such a turn: with fewer, their lengths would decide its time


def compare(job: Job, peers: bool = False) -> Figures:
    """What `sba-bench --json` prints."""
    bundle, texts, batch, _, options, pairs, _ = job
    warm_up, *rounds = in_rounds(texts, batch)
    rounds = rounds[: PEER_ROUNDS if peers else None]  # so many would take too long otherwise
    footprints = pairs is not None and not peers
    if footprints and not find_spec("psutil"):
        log.info(f"Load time and memory need psutil. {how_to_install('train')}")
        footprints = False
    with ExitStack() as stack:
        field, skipped = _field(job, peers, warm_up, stack)
        log.info(f"Timing {len(rounds)} rounds.")
        reference = None if pairs is None else Reference(bundle, pairs, texts, QUALITY_PAIRS)
        results, segmenters = [], []
        for each, turns in zip(field, _take_turns(field, warm_up, rounds, peers), strict=True):
            if each.precision == SEGMENTER:
                us = Timing.of(turns[SEGMENTER]).per_call / batch * 1e6
                segmenters.append({"name": each.name, "detail": each.detail, "us_per_text": us})
                continue
            row = _speeds(bundle, each, turns, rounds, options.threads)
            row["load_seconds"], row["resident_mb"] = (
                memory.in_child("sba_bench.memory:footprint", pickle.dumps(each.loader), warm_up)
                if footprints and each.loader
                else (None, None)
            )
            results.append(row | (reference.quality(each) if reference else UNMEASURED))

    timed = list(zip(field, results, strict=False))  # the segmenters come last
    named = {each.name: row for each, row in timed}
    general = (row for each, row in timed if peers and each.name in GENERAL_RUNTIMES)
    best = min(general, key=lambda row: row["encoder_us"], default=None)
    for each, row in timed:
        row["speedup"] = _ratio(row, named.get(STOCK), "texts_per_second")
        row["minilm_speedup"] = _ratio(row, named.get(MINILM), "texts_per_second")
        row["encoder_speedup"] = _ratio(named.get(STOCK), row, "encoder_us")
        row["runtime_speedup"] = _ratio(best, row, "encoder_us") if each.our_tokens else None
    ours = next((row for row in segmenters if row["name"] == NATIVE), None)
    for row in segmenters:
        row["times_ours"] = _ratio(row, ours, "us_per_text")
    return {
        "cpu": contenders.cpu_name(),
        "batch": batch,
        "threads": options.threads,
        "texts": len(rounds) * len(warm_up) * batch,
        "rounds": len(rounds),
        "results": results,
        "skipped": list(map(asdict, skipped)),
        "fastest_runtime": best and f"{best['backend']} {best['precision']}",
        "segmenters": sorted(segmenters, key=lambda row: row["us_per_text"]),
        "judged_pairs": reference.pairs if reference else 0,
    }


def _field(
    job: Job, peers: bool, warm_up: list[Batch], stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """A GPU back end is timed beside the two that a user might deploy in its place."""
    bundle, _, _, backend, options, _, static = job
    names = (backend, NATIVE, CUDNN) if backend in ON_GPU else (backend,)
    start_one = partial(contenders.back_end, bundle)
    ours = {
        (name, p): partial(start_one, name, replace(options, precision=p), stack, peers)
        for name, p in [*every_backend(), (CUDNN, "fp16"), (CUDNN, "fp32")]
        if backend is None or name in names
    }
    skipped: list[Skipped] = []
    field = contenders.start(ours, skipped, ours=True)
    if not any(backend in (None, contender.name) for contender in field):
        raise UnavailableError(next(s.reason for s in skipped if backend in (None, s.backend)))
    others: contenders.Starters = {
        (STOCK, "fp32"): partial(stock.stack, bundle, options.threads, warm_up),
        **(peer_starters(bundle, options.threads, warm_up, stack, static) if peers else {}),
    }
    return field + contenders.start(others, skipped), skipped


def _take_turns(
    field: list[Contender], warm_up: list[Batch], rounds: list[list[Batch]], short: bool
) -> list[dict[str, list[Any]]]:
    """For each contender, what each of its parts gave in each round."""
    turns: dict[tuple[str, int], Any] = {}
    for i, each in enumerate(field):
        stages = {SEGMENTER if each.precision == SEGMENTER else "whole": each.whole}
        if each.tokenize and each.encoder:
            stages |= {"tokenizer": Stage(each.tokenize), "encoder": each.encoder}
        for part, stage in stages.items():
            turns[part, i] = (shortened(stage, warm_up) if short else stage).turn
        if each.name == NATIVE and each.encoder:  # a bare loop in registers, on one thread
            turns["peak", i] = lambda _, c=each: _native.peak(c.detail, c.precision)
        if each.gpu_split:
            turns["gpu", i] = each.gpu_split
    # Part by part, so that no stage follows another that has just read the same table rows.
    ordered = {key: turns[key] for part in PARTS for key in turns if key[0] == part}
    found = take_turns(ordered, [warm_up, *rounds])
    return [{part: found[part, n][1:] for part, n in found if n == i} for i in range(len(field))]


def shortened(stage: Stage, warm_up: list[Batch]) -> Stage:
    """With as many calls a round as fit in TURN_SECONDS, and enough for LEAST_TEXTS.

    The number is fixed on the warm-up, so a slow spell cannot change which texts a stage gets.
    """
    stage.turn([warm_up[-1][:2]])  # a first call may start threads or build tables
    seconds = 0.0
    for calls, batch in enumerate(warm_up, 1):
        seconds += np.ptp(stage.turn([batch]))
        if seconds > TURN_SECONDS and calls * len(batch) >= LEAST_TEXTS:
            return stage._replace(calls=calls)
    return stage


def _speeds(
    bundle: Bundle, contender: Contender, turns: Figures, rounds: list[list[Batch]], threads: int
) -> Figures:
    """The figures that need no other contender. Times in microseconds are for one text."""
    assert contender.tokenize
    whole, batch = Timing.of(turns["whole"]), len(rounds[0][0])
    halves = {p: Timing.of(turns[p]) for p in ("tokenizer", "encoder") if p in turns}
    peak = share = copies = compute = None
    if "peak" in turns:
        peak = float(np.median(turns["peak"]))
        calls = len(halves["encoder"].latencies) // len(rounds)
        timed = [text for each in rounds for texts in each[:calls] for text in texts]
        per_call = multiply_adds(bundle, contender.tokenize(timed)[1]) * batch / len(timed)
        share = per_call / halves["encoder"].per_call / (peak * threads)
    if "gpu" in turns:
        copies, compute = (np.median(turns["gpu"], axis=0) * 1e6).tolist()
    return {
        "backend": contender.name,
        "precision": contender.precision,
        "detail": contender.detail,
        "texts_per_second": batch / whole.per_call,
        "pairs_per_second": batch / whole.per_call / 2,
        **whole.percentiles(50, 95, 99),
        "tokenizer_us": halves["tokenizer"].per_call / batch * 1e6 if halves else None,
        "encoder_us": halves["encoder"].per_call / batch * 1e6 if halves else None,
        "copies_us": copies,
        "compute_us": compute,
        "tokens_per_text": float(contender.tokenize(list(chain(*rounds[0])))[1].mean()),
        "timed_texts": len(whole.latencies) * batch,
        "peak": peak,  # multiply-adds a second on one thread
        "peak_share": share,
    }


def _ratio(a: Figures | None, b: Figures | None, key: str) -> float | None:
    return a[key] / b[key] if a and b and a[key] and b[key] else None


def multiply_adds(bundle: Bundle, lengths: Ints) -> int:
    """The fewest that the encoder does for texts of these lengths.

    Each direction's first step has no recurrent product. The second step's and the input
    projections come from a table, unless the token is rare.
    """
    sizes = bundle.config["network"]
    hidden, width = sizes["hidden"], sizes["attention"]
    state = hidden if bundle.labels else 2 * hidden  # a classifier adds its two directions
    attention = state + (state if bundle.labels else state * width + width)
    tokens, texts = int(lengths.sum(dtype=np.int64)), int(np.count_nonzero(lengths))
    recurrent = 2 * 4 * hidden * hidden * int(np.maximum(lengths - 2, 0).sum(dtype=np.int64))
    return int(recurrent + tokens * attention + texts * state * bundle.dimension)
