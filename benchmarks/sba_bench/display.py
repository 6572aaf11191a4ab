"""The benchmark's reports as tables."""

from collections.abc import Sequence

import click

from sba_bench import sweep
from sba_bench.contenders import NATIVE
from sba_bench.results import Report, Speed
from sba_export.parity import not_run
from sba_infer.cli.output import print_table, printable

Columns = dict[str, tuple[str, str]]  # by heading: a field and its format

_RATE: Columns = {"texts/s": ("texts_per_second", "{:,.0f}")}
_LATENCY: Columns = {f"p{p} ms": (f"p{p}_ms", "{:.3f}") for p in (50, 99)}
_TOKENS: Columns = {"tokens/text": ("tokens_per_text", "{:.1f}")}
_WHOLE: Columns = {
    **_RATE,
    "pairs/s": ("pairs_per_second", "{:,.0f}"),
    "vs stock": ("speedup", "{:.1f}x"),
    "vs MiniLM": ("minilm_speedup", "{:.1f}x"),
    **{f"p{p} ms": (f"p{p}_ms", "{:.3f}") for p in (50, 95, 99)},
}
_HALVES: Columns = {
    **_TOKENS,
    "tokenizer µs": ("tokenizer_us", "{:.1f}"),
    "encoder µs": ("encoder_us", "{:.1f}"),
    "copies µs": ("copies_us", "{:.2f}"),
    "compute µs": ("compute_us", "{:.2f}"),
    "encoder vs stock": ("encoder_speedup", "{:.1f}x"),
    "vs best runtime": ("runtime_speedup", "{:.1f}x"),
    "of peak": ("peak_share", "{:.0%}"),
}
_QUALITY: Columns = {
    "score error": ("score_error", "{:.1e}"),
    "flipped": ("flipped", "{:,}"),
    "AUC": ("auc", "{:.4f}"),
}
_FOOTPRINT: Columns = {
    "load s": ("load_seconds", "{:.2f}"),
    "resident MB": ("resident_mb", "{:.0f}"),
}
_SPEEDUP, _TIME = {"speed": ("ratio", "{:.2f}x")}, {"time": ("ratio", "{:.2f}x")}
_VALUE = ("value", "{:,}")
_BATCH = {"batch": ("batch", "{:,}")}
_AXES: dict[str, Columns] = {
    sweep.BATCH: {**_BATCH, **_RATE, **_LATENCY, **_SPEEDUP},
    sweep.LENGTH: {"texts joined": _VALUE, **_TOKENS, **_BATCH, **_RATE, **_TIME},
    sweep.COUNT: {
        "texts in one call": _VALUE,
        **_RATE,
        **_TIME,
        "peak MB beyond the output": ("extra_mb", "{:.1f}"),
    },
    sweep.THREADS: {"model's threads": _VALUE, **_BATCH, **_RATE, **_LATENCY, **_SPEEDUP},
    sweep.CALLERS: {"Python threads": _VALUE, **_BATCH, **_RATE, **_LATENCY, **_SPEEDUP},
}


def print_report(report: Report, short: bool = False) -> None:
    click.echo(
        f"{report.cpu}, threads: {report.threads}, batch: {report.batch}. Medians of "
        f"{report.rounds} rounds over {report.texts:,} distinct texts, text in to vector out.\n"
    )
    results = report.results
    paths = dict.fromkeys(r.detail for r in results if r.backend == NATIVE)

    def label(result: Speed) -> str:
        path = f" {result.detail}" if result.backend == NATIVE and len(paths) > 1 else ""
        return f"{result.backend} {result.precision}{path}"

    for columns in [_WHOLE] if short else [_WHOLE, _HALVES, _QUALITY | _FOOTPRINT]:
        _print(list(map(label, results)), results, columns)
    if cutters := report.segmenters:
        columns = {"µs a text": ("us_per_text", "{:.1f}"), "time": ("times_ours", "{:.1f}x")}
        labels = [f"{cutter.name} segmenter" for cutter in cutters]
        _print(labels, cutters, {**columns, "what": ("detail", "{}")})

    for result in results:
        peak = f", peak {result.peak / 1e9:.1f} G multiply-adds/s a thread" if result.peak else ""
        part = f"; timed on {result.timed_texts:,} texts" * (result.timed_texts < report.texts)
        click.echo(f"{result.backend} {result.precision}: {result.detail}{peak}{part}")
    if report.fastest_runtime:
        click.echo(f"The best runtime on our network is {report.fastest_runtime}.")
    if report.judged_pairs:
        _explain_quality(report.judged_pairs, any(r.auc is not None for r in results))
    for line in not_run(report.skipped):
        click.echo(printable(line))


def print_sweep(found: sweep.Sweep) -> None:
    click.echo(
        f"{found.cpu}, {found.detail}, threads: {found.threads} unless said. Medians of "
        f"{found.rounds} rounds, drawn from {found.texts:,} distinct texts, "
        "text in to vector out.\n"
    )
    for axis, columns in _AXES.items():
        points = [point for point in found.points if point.axis == axis]
        _print([f"{p.backend} {p.precision}" for p in points], points, columns)
    labels = [f"{each.backend} {each.precision}" for each in found.agreement]
    same_bits = {"same bits at every batch size and thread count": ("same_bits", "")}
    _print(labels, found.agreement, _QUALITY | same_bits)
    click.echo("Python threads share one threads=1 model, and are set against one of them alone.")
    _explain_quality(found.agreement[0].pairs, found.agreement[0].auc is not None)
    for line in not_run(found.skipped):
        click.echo(printable(line))


def _explain_quality(pairs: int, ranked: bool) -> None:
    auc = (
        "AUC counts only if training never saw them."
        if ranked
        else "AUC needs a model that scores pairs, and --data with pairs labelled 0 and 1."
    )
    click.echo(f"Errors and flips are against native fp32, on {pairs:,} pairs. {auc}")


def _print(labels: list[str], rows: Sequence[object], columns: Columns) -> None:
    """Leaves out a column that no row has."""

    def shown(value: object, form: str) -> object:
        return form.format(value) if form and value is not None else value

    cells = {
        heading: [shown(getattr(row, field), form) for row in rows]
        for heading, (field, form) in columns.items()
        if any(getattr(row, field) is not None for row in rows)
    }
    print_table(("", *cells), zip(labels, *cells.values(), strict=True))
    click.echo()
