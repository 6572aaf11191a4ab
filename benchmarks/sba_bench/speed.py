"""One run of the speed benchmark. docs/performance.md gives the method."""

import logging
import platform
import random
import re
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sba_bench import contenders, timing
from sba_bench.contenders import NATIVE, PYTORCH, STOCK, Contender
from sba_bench.peak import Peak
from sba_bench.peers import field as peer_field
from sba_bench.peers import segmenters
from sba_bench.peers.models import MINILM
from sba_bench.quality import Judge
from sba_bench.results import Report, Run, SegmenterSpeed, ratio
from sba_export.parity import Skipped, every_backend
from sba_infer import _native
from sba_infer.backends import ON_GPU, BackendOptions
from sba_infer.bundle import Bundle
from sba_infer.data import Pair
from sba_infer.errors import SbaError, TruncationWarning, UnavailableError, how_to_install
from sba_train.examples import varied_texts
from sba_train.normalization import has_chinese

log = logging.getLogger(__name__)

EXAMPLE_TEXTS = 7680
JUDGED_PAIRS = 1500
PEER_ROUNDS = 7
TURN_SECONDS = 0.06  # with peers, a slower stage runs only the start of each round
_PARTS = ("whole", "tokenizer", "encoder")


def example_texts(bundle: Bundle, batch: int, count: int = EXAMPLE_TEXTS) -> list[str]:
    """In the languages that the model knows, since others would be spelled letter by letter."""
    tokens = set(bundle.vocabulary().tokens)
    chinese = ("zh",) if any(map(has_chinese, tokens)) else ()
    english = ("en",) if not chinese or {"can", "how", "the", "what"} <= tokens else ()
    languages = chinese + english
    return varied_texts(max(count, (timing.LEAST_ROUNDS + 1) * batch), languages)


def sample_texts(texts: Iterable[str], batch: int, most: int | None = None) -> list[str]:
    """Distinct texts in random order, since files are often sorted by something."""
    distinct = list(dict.fromkeys(texts))
    count = min(len(distinct), most or timing.texts_wanted(batch))
    return random.Random(0).sample(distinct, count)


def benchmark(
    bundle: Bundle,
    texts: list[str],
    batch: int,
    threads: int,
    backend: str | None = None,
    footprints: bool = True,
    device: int = 0,
    engine_dir: Path | None = None,
    peers: bool = False,
    pairs: list[Pair] | None = None,
) -> Report:
    """Times `backend`, or all that can run, beside the baselines.

    Quality is judged on the labelled `pairs`, on the texts if that is empty, and not if it is None.
    """
    schedule = timing.plan(texts, batch)
    warm_up = schedule.warm_up
    if peers:  # so many contenders would take too long otherwise
        schedule, footprints = timing.Plan(warm_up, schedule.rounds[:PEER_ROUNDS]), False
    if footprints and not find_spec("psutil"):
        log.info(f"Load time and memory need psutil. {how_to_install('train')}")
        footprints = False
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TruncationWarning))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        field, skipped = _back_ends(
            bundle, backend, BackendOptions("", threads, device, engine_dir), peers, stack
        )
        log.info("Loading and tuning the stock stack.")
        try:
            field.append(contenders.stock_stack(bundle, threads, warm_up, scratch))
        except SbaError as error:
            skipped.append(Skipped(STOCK, "fp32", str(error)))
        cutters: list[segmenters.Segmenter] = []
        if peers:
            encoders, no_encoders = peer_field.start_encoders(bundle, threads, warm_up, stack)
            cutters, no_cutters = peer_field.start_segmenters(bundle, warm_up, scratch)
            field, skipped = field + encoders, skipped + no_encoders + no_cutters

        log.info(f"Timing {len(schedule.rounds)} rounds.")
        peaks = {i: Peak(c.detail, c.precision) for i, c in enumerate(field) if c.name == NATIVE}
        timings = timing.take_turns(_stages(field, peaks, cutters, schedule, peers), schedule)
        rows = [
            {part: timings[i, part] for part in _PARTS if (i, part) in timings}
            for i in range(len(field))
        ]
        named = {c.name: row for c, row in zip(field, rows, strict=True)}
        general = [i for i, c in enumerate(field) if peers and c.general_runtime]
        best = min(general, key=lambda i: rows[i]["encoder"].per_text, default=None)
        run = Run(
            bundle,
            threads,
            schedule,
            stock=named.get(STOCK, {}),
            minilm=named.get(MINILM, {}),
            runtime={} if best is None else rows[best],
            judge=None if pairs is None else Judge(bundle, pairs, texts, JUDGED_PAIRS),
            footprints=footprints,
        )
        results = [run.speed(c, rows[i], peaks.get(i)) for i, c in enumerate(field)]
    return Report(
        cpu_name(),
        batch,
        threads,
        schedule.timed_texts,
        len(schedule.rounds),
        results,
        skipped,
        None if best is None else f"{field[best].name} {field[best].precision}",
        _segmenter_speeds(cutters, timings),
        run.judge.pairs if run.judge else 0,
    )


def _back_ends(
    bundle: Bundle, backend: str | None, shared: BackendOptions, every_path: bool, stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    field: list[Contender] = []
    skipped = []
    for name, precision in _entrants(backend):
        settings = replace(shared, precision=precision)
        try:
            first = (
                contenders.pytorch(bundle, settings)
                if name == PYTORCH
                else contenders.ours(bundle, name, settings)
            )
        except UnavailableError as error:
            skipped.append(Skipped(name, precision, str(error)))
            continue
        field.append(first)
        stack.callback(first.close)
        for path in _native.instruction_sets() if every_path and name == NATIVE else ():
            if path != first.detail:
                field.append(contenders.on_path(bundle, path, settings))
                stack.callback(field[-1].close)
    if not any(backend in (None, contender.name) for contender in field):
        raise UnavailableError(next(s.reason for s in skipped if backend in (None, s.backend)))
    return field, skipped


def _entrants(backend: str | None) -> list[tuple[str, str]]:
    """A GPU back end is timed beside the two that a user might deploy in its place."""
    names = (backend, NATIVE, PYTORCH) if backend in ON_GPU else (backend,)
    everyone = [*every_backend(), (PYTORCH, "fp16"), (PYTORCH, "fp32")]
    return [entrant for entrant in everyone if backend is None or entrant[0] in names]


def _stages(
    field: list[Contender],
    peaks: dict[int, Peak],
    cutters: list[segmenters.Segmenter],
    schedule: timing.Plan,
    shortened: bool,
) -> dict[Any, timing.Stage]:
    # Part by part, so that no stage follows another that has just read the same table rows.
    stages: dict[Any, timing.Stage] = {}
    for part in _PARTS:
        for i, contender in enumerate(field):
            if stage := getattr(contender, part):
                stages[i, part] = stage
            if part == "encoder" and i in peaks:
                stages[i, "peak"] = peaks[i].stage
    stages |= {cutter.name: cutter.stage for cutter in cutters}
    if not shortened:
        return stages
    return {
        key: stage if stage.calls else timing.limited(stage, schedule.warm_up, TURN_SECONDS)
        for key, stage in stages.items()
    }


def _segmenter_speeds(
    cutters: list[segmenters.Segmenter], timings: dict[Any, timing.Timing]
) -> list[SegmenterSpeed]:
    ours = timings.get(segmenters.OURS)
    return [
        SegmenterSpeed(
            c.name, c.detail, timings[c.name].per_text * 1e6, ratio(timings[c.name], ours)
        )
        for c in sorted(cutters, key=lambda c: timings[c.name].per_text)
    ]


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
