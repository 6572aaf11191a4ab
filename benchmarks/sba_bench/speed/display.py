"""`sba-bench`'s reports for people: a headline, the tables, and what their terms mean."""

import click

from sba_bench.speed import sweep
from sba_bench.speed.contenders import NATIVE
from sba_bench.timing import Figures
from sba_export.parity import Skipped, not_run
from sba_infer.backends import PRECISIONS
from sba_infer.cli.output import print_table, printable

_COLUMNS = {  # by a figure's key: its heading and its format
    "texts_per_second": ("texts/s", "{:,.0f}"),
    "pairs_per_second": ("pairs/s", "{:,.0f}"),
    "speedup": ("vs stock", "{:.1f}x"),
    "minilm_speedup": ("vs MiniLM", "{:.1f}x"),
    **{f"p{p}_ms": (f"p{p} ms", "{:.3f}") for p in (50, 95, 99)},
    "tokens_per_text": ("tokens/text", "{:.1f}"),
    **{f"{part}_us": (f"{part} µs", "{:.1f}") for part in ("tokenizer", "encoder")},
    **{f"{part}_us": (f"{part} µs", "{:.2f}") for part in ("copies", "compute")},
    "encoder_speedup": ("encoder vs stock", "{:.1f}x"),
    "runtime_speedup": ("vs best runtime", "{:.1f}x"),
    "peak_share": ("of peak", "{:.0%}"),
    "score_error": ("score error", "{:.1e}"),
    "flipped": ("flipped", "{:,}"),
    "auc": ("AUC", "{:.4f}"),
    "load_seconds": ("load s", "{:.2f}"),
    "resident_mb": ("resident MB", "{:.0f}"),
    "us_per_text": ("µs a text", "{:.1f}"),
    "times_ours": ("time", "{:.1f}x"),
    "detail": ("what", "{}"),
    "value": ("", "{:,}"),
    "batch": ("batch", "{:,}"),
    "ratio": ("speed", "{:.2f}x"),
    "extra_mb": ("peak MB beyond the output", "{:.1f}"),
    "same_bits": ("same bits at every batch size and thread count", ""),
}
_TABLES = (
    "texts_per_second pairs_per_second speedup minilm_speedup p50_ms p95_ms p99_ms",
    "tokens_per_text tokenizer_us encoder_us copies_us compute_us encoder_speedup runtime_speedup "
    "peak_share",
    "score_error flipped auc load_seconds resident_mb",
)
_TERMS = """\
native is this package's own engine. stock is the same model on off-the-shelf parts: a tokenizer in
Python (spacy-pkuseg, if the model uses pkuseg) and tuned FP32 onnxruntime. A pair is two texts.
p50, p95 and p99 are percentiles of a call's time."""


def label_of(row: Figures) -> str:
    return f"{row['backend']} {row['precision']}"


def print_comparison(report: Figures, about: str, backend: str | None, short: bool = False) -> None:
    rows = report["results"]
    ours = (row for row in rows if row["backend"] in ([backend] if backend else PRECISIONS))
    best = max(ours, key=lambda row: row["texts_per_second"])
    gain = f", {best['speedup']:.1f} times as many as the stock stack" if best["speedup"] else ""
    click.echo(f"{label_of(best)} encodes {best['texts_per_second']:,.0f} texts a second{gain}.\n")
    _print_setting(report, about, f"threads: {report['threads']}, batch: {report['batch']}")
    paths = len({row["detail"] for row in rows if row["backend"] == NATIVE}) > 1
    labels = [label_of(r) + f" {r['detail']}" * (paths and r["backend"] == NATIVE) for r in rows]
    for keys in _TABLES[: 1 if short else None]:
        _print(rows, keys, labels)
    if cutters := report["segmenters"]:
        _print(
            cutters, "us_per_text times_ours detail", [f"{c['name']} segmenter" for c in cutters]
        )

    click.echo(_TERMS)
    if not short:
        click.echo("µs are for one text. Peak is the CPU's highest rate of multiply-adds.")
    for row in rows:
        peak = f", peak {row['peak'] / 1e9:.1f} G multiply-adds/s a thread" if row["peak"] else ""
        part = f"; timed on {row['timed_texts']:,} texts" * (row["timed_texts"] < report["texts"])
        click.echo(f"{label_of(row)}: {row['detail']}{peak}{part}")
    if report["fastest_runtime"]:
        click.echo(f"The best runtime on our network is {report['fastest_runtime']}.")
    _print_notes(report, rows, report["judged_pairs"])


def print_sweep(report: Figures, about: str) -> None:
    def on(axis: str) -> list[Figures]:
        return [point for point in report["points"] if point["axis"] == axis]

    best = max(on(sweep.BATCH), key=lambda point: point["texts_per_second"])
    rate = f"{best['texts_per_second']:,.0f} texts a second, at batch {best['batch']:,}"
    click.echo(f"{label_of(best)} is the fastest, with {rate}.\n")
    _print_setting(report, about, f"{report['detail']}, threads: {report['threads']} unless said")
    speed = "batch texts_per_second p50_ms p99_ms ratio"
    _print(on(sweep.BATCH), speed)
    length = "value tokens_per_text batch texts_per_second ratio"
    _print(on(sweep.LENGTH), length, value="texts joined", ratio="time")
    count = "value texts_per_second ratio extra_mb"
    _print(on(sweep.COUNT), count, value="texts in one call", ratio="time")
    _print(on(sweep.THREADS), f"value {speed}", value="model's threads")
    _print(on(sweep.CALLERS), f"value {speed}", value="Python threads")
    _print(report["agreement"], "score_error flipped auc same_bits")
    click.echo("Python threads share one threads=1 model, and are set against one of them alone.")
    _print_notes(report, report["agreement"], report["agreement"][0]["pairs"])


def _print_setting(report: Figures, about: str, setting: str) -> None:
    click.echo(
        f"{printable(about)}\n{report['cpu']}, {setting}. Medians of {report['rounds']} rounds "
        f"over {report['texts']:,} distinct texts, text in to vector out.\n"
    )


def _print_notes(report: Figures, rows: list[Figures], pairs: int) -> None:
    if pairs:
        click.echo(f"Errors and flipped decisions are against native fp32, on {pairs:,} pairs.")
        if any(row["auc"] is not None for row in rows):
            click.echo("AUC counts only if training never saw them.")
        else:
            click.echo(
                "AUC needs a model that scores pairs, and --data with pairs labelled 0 and 1."
            )
    for line in not_run([Skipped(**each) for each in report["skipped"]]):
        click.echo(printable(line))


def _print(
    rows: list[Figures], keys: str, labels: list[str] | None = None, **headings: str
) -> None:
    """Leaves out a column that no row has."""
    columns = {"": labels or list(map(label_of, rows))}
    for key in keys.split():
        (heading, form), values = _COLUMNS[key], [row[key] for row in rows]
        if any(value is not None for value in values):
            shown = [form.format(v) if form and v is not None else v for v in values]
            columns[headings.get(key, heading)] = shown
    print_table(list(columns), zip(*columns.values(), strict=True))
    click.echo()
