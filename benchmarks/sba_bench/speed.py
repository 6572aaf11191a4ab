"""One run of the speed benchmark. docs/performance.md gives the method."""

import logging
import platform
import random
import re
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from sba_bench import contenders, footprint, gpu, timing
from sba_bench.contenders import PYTORCH, STOCK, Contender
from sba_export.parity import Skipped, every_backend
from sba_infer.backends import ON_GPU, Settings
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, TruncationWarning, UnavailableError, require
from sba_train.examples import varied_texts
from sba_train.normalization import has_chinese

log = logging.getLogger(__name__)

EXAMPLE_TEXTS = 7680
_PARTS = ("whole", "tokenizer", "encoder")


@dataclass(frozen=True)
class Speed:
    backend: str
    precision: str
    detail: str
    texts_per_second: float
    pairs_per_second: float
    speedup: float | None  # over the stock stack
    p50_ms: float
    p95_ms: float
    p99_ms: float
    tokenizer_us: float  # a text
    encoder_us: float
    copies_us: float | None  # of the encoder's time, on a GPU
    compute_us: float | None
    encoder_speedup: float | None
    tokens_per_text: float
    load_seconds: float | None
    resident_mb: float | None


@dataclass(frozen=True)
class Report:
    cpu: str
    batch: int
    threads: int
    texts: int
    rounds: int
    results: list[Speed]
    skipped: list[Skipped]


def example_texts(bundle: Bundle, batch: int, count: int = EXAMPLE_TEXTS) -> list[str]:
    """In the languages that the model knows, since others would be spelled letter by letter."""
    tokens = set(bundle.vocabulary().tokens)
    chinese = ("zh",) if any(map(has_chinese, tokens)) else ()
    english = ("en",) if not chinese or {"can", "how", "the", "what"} <= tokens else ()
    languages = chinese + english
    return varied_texts(max(count, (timing.LEAST_ROUNDS + 1) * batch), languages)


def sample_texts(texts: Iterable[str], batch: int) -> list[str]:
    """Distinct texts in random order, since files are often sorted by something."""
    distinct = list(dict.fromkeys(texts))
    return random.Random(0).sample(distinct, min(len(distinct), timing.texts_wanted(batch)))


def benchmark(
    bundle: Bundle,
    texts: list[str],
    batch: int,
    threads: int,
    backend: str | None = None,
    footprints: bool = True,
    device: int = 0,
    engine_dir: Path | None = None,
) -> Report:
    """Times `backend`, or all that can run, beside the baselines."""
    schedule = timing.plan(texts, batch)
    if footprints:
        require("psutil", "train")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TruncationWarning))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        field, skipped = [], []
        for name, precision in _entrants(backend):
            settings = Settings(precision, threads, device, engine_dir)
            try:
                field.append(
                    contenders.pytorch(bundle, settings)
                    if name == PYTORCH
                    else contenders.ours(bundle, name, settings)
                )
                stack.callback(field[-1].close)
            except UnavailableError as error:
                skipped.append(Skipped(name, precision, str(error)))
        if not any(backend in (None, contender.name) for contender in field):
            raise UnavailableError(next(s.reason for s in skipped if backend in (None, s.backend)))
        log.info("Loading and tuning the stock stack.")
        try:
            field.append(contenders.stock_stack(bundle, threads, schedule.warm_up, scratch))
        except SbaError as error:
            skipped.append(Skipped(STOCK, "fp32", str(error)))

        log.info(f"Timing {len(schedule.rounds)} rounds.")
        # Part by part, so that no stage follows another that has just read the same table rows.
        stages = {(i, part): getattr(c, part) for part in _PARTS for i, c in enumerate(field)}
        timings = timing.take_turns(stages, schedule)
        rows = [{part: timings[i, part] for part in _PARTS} for i in range(len(field))]
        baseline = rows[-1] if field[-1].name == STOCK else None
        job = {"bundle": str(bundle.path), "threads": threads, "texts": schedule.warm_up}
        results = [
            _speed(contender, row, baseline, schedule, job if footprints else None)
            for contender, row in zip(field, rows, strict=True)
        ]
    return Report(
        cpu_name(), batch, threads, schedule.timed_texts, len(schedule.rounds), results, skipped
    )


def _entrants(backend: str | None) -> list[tuple[str, str]]:
    """A GPU back end is timed beside the two that a user might deploy in its place."""
    names = (backend, "native", PYTORCH) if backend in ON_GPU else (backend,)
    everyone = [*every_backend(), (PYTORCH, "fp16"), (PYTORCH, "fp32")]
    return [entrant for entrant in everyone if backend is None or entrant[0] in names]


def _speed(
    contender: Contender,
    row: dict[str, timing.Timing],
    baseline: dict[str, timing.Timing] | None,
    schedule: timing.Plan,
    job: dict[str, object] | None,
) -> Speed:
    def speedup(part: str) -> float | None:
        return baseline[part].per_text / row[part].per_text if baseline else None

    whole = row["whole"]
    texts = [text for batch in schedule.warm_up for text in batch]
    seconds = megabytes = split = None
    if job and contender.footprint_job:
        seconds, megabytes = footprint.measure(job | contender.footprint_job)
    if contender.on_gpu:
        split = gpu.split(contender.on_gpu, contender.tokenizer.run, schedule)
    return Speed(
        backend=contender.name,
        precision=contender.precision,
        detail=contender.detail,
        texts_per_second=1 / whole.per_text,
        pairs_per_second=0.5 / whole.per_text,
        speedup=speedup("whole"),
        p50_ms=whole.latency_ms(50),
        p95_ms=whole.latency_ms(95),
        p99_ms=whole.latency_ms(99),
        tokenizer_us=row["tokenizer"].per_text * 1e6,
        encoder_us=row["encoder"].per_text * 1e6,
        copies_us=split.copies * 1e6 if split else None,
        compute_us=split.compute * 1e6 if split else None,
        encoder_speedup=speedup("encoder"),
        tokens_per_text=contender.count_tokens(texts) / len(texts),
        load_seconds=seconds,
        resident_mb=megabytes,
    )


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
