"""The figures of a speed benchmark, worked out from its timings."""

from dataclasses import dataclass

from sba_bench import footprint, gpu
from sba_bench.contenders import Contender
from sba_bench.peak import Peak, multiply_adds
from sba_bench.quality import Judge, Quality
from sba_bench.timing import Plan, Timing
from sba_export.parity import Skipped
from sba_infer.bundle import Bundle

Row = dict[str, Timing]  # by part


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
    tokenizer_us: float | None  # a text
    encoder_us: float | None
    copies_us: float | None  # of the encoder's time, on a GPU
    compute_us: float | None
    encoder_speedup: float | None
    tokens_per_text: float
    load_seconds: float | None
    resident_mb: float | None
    timed_texts: int
    runtime_speedup: float | None  # of the encoder, over the report's fastest_runtime
    minilm_speedup: float | None
    peak: float | None  # multiply-adds a second on one thread
    peak_share: float | None
    score_error: float | None  # the largest, against native fp32
    flipped: int | None
    auc: float | None


@dataclass(frozen=True)
class SegmenterSpeed:
    name: str
    detail: str
    us_per_text: float
    times_ours: float | None  # its time over our segmenter's


@dataclass(frozen=True)
class Report:
    cpu: str
    batch: int
    threads: int
    texts: int
    rounds: int
    results: list[Speed]
    skipped: list[Skipped]
    fastest_runtime: str | None  # of the general ones on our network, with peers
    segmenters: list[SegmenterSpeed]
    judged_pairs: int


@dataclass(frozen=True)
class Run:
    """What all the rows share. A baseline that did not run has an empty row."""

    bundle: Bundle
    threads: int
    schedule: Plan
    stock: Row
    minilm: Row
    runtime: Row
    judge: Judge | None
    footprints: bool

    def speed(self, contender: Contender, row: Row, peak: Peak | None) -> Speed:
        def speedup(baseline: Row, part: str) -> float | None:
            return ratio(baseline.get(part), row.get(part))

        def microseconds(part: str) -> float | None:
            return row[part].per_text * 1e6 if part in row else None

        whole, warm_up = row["whole"], self.schedule.warm_up
        texts = [text for batch in warm_up for text in batch]
        seconds = megabytes = split = None
        if self.footprints and contender.footprint_job:
            job = {"bundle": str(self.bundle.path), "threads": self.threads, "texts": warm_up}
            seconds, megabytes = footprint.measure(job | contender.footprint_job)
        if contender.on_gpu and contender.tokenizer:
            split = gpu.split(contender.on_gpu, contender.tokenizer.run, self.schedule)
        quality = Quality()
        if self.judge and contender.trained:
            quality = self.judge.quality(contender.whole.run, contender.our_tokens)
        return Speed(
            backend=contender.name,
            precision=contender.precision,
            detail=contender.detail,
            texts_per_second=1 / whole.per_text,
            pairs_per_second=0.5 / whole.per_text,
            speedup=speedup(self.stock, "whole"),
            p50_ms=whole.latency_ms(50),
            p95_ms=whole.latency_ms(95),
            p99_ms=whole.latency_ms(99),
            tokenizer_us=microseconds("tokenizer"),
            encoder_us=microseconds("encoder"),
            copies_us=split.copies * 1e6 if split else None,
            compute_us=split.compute * 1e6 if split else None,
            encoder_speedup=speedup(self.stock, "encoder"),
            tokens_per_text=contender.count_tokens(texts) / len(texts),
            load_seconds=seconds,
            resident_mb=megabytes,
            timed_texts=len(whole.calls) * len(warm_up[0]),
            runtime_speedup=speedup(self.runtime, "encoder") if contender.our_tokens else None,
            minilm_speedup=speedup(self.minilm, "whole"),
            peak=peak.per_second if peak else None,
            peak_share=self._share(contender, row["encoder"], peak) if peak else None,
            score_error=quality.score_error,
            flipped=quality.flipped,
            auc=quality.auc,
        )

    def _share(self, contender: Contender, encoder: Timing, peak: Peak) -> float:
        assert contender.tokenizer
        calls = len(encoder.calls) // len(self.schedule.rounds)
        timed = [text for each in self.schedule.rounds for batch in each[:calls] for text in batch]
        lengths = contender.tokenizer.run(timed).lengths
        per_text = multiply_adds(self.bundle, lengths) / len(timed)
        return per_text / encoder.per_text / (peak.per_second * self.threads)


def ratio(slower: Timing | None, faster: Timing | None) -> float | None:
    return slower.per_text / faster.per_text if slower and faster else None
