"""`sba-bench`'s reports for people: a headline, the tables, and what their terms mean."""

import click

from sba_bench.speed import sweep
from sba_bench.timing import Figures
from sba_export.parity import Skipped, not_run
from sba_infer.backends import PRECISIONS
from sba_infer.cli.output import print_table, printable

_COLUMNS = {  # by a figure's key: its heading and its format
    "texts_per_second": ("texts/s", "{:,.0f}"),
    "pairs_per_second": ("pairs/s", "{:,.0f}"),
    "speedup": ("vs stock", "{:.1f}x"),
    "paper_speedup": ("vs paper", "{:.1f}x"),
    "minilm_speedup": ("vs MiniLM", "{:.1f}x"),
    **{f"p{p}_ms": (f"p{p} ms", "{:.3f}") for p in (50, 95, 99)},
    "tokens_per_text": ("tokens/text", "{:.1f}"),
    **{f"{p}_us": (f"{p} µs", "{:.2f}") for p in ("tokenizer", "encoder")},
    "encoder_speedup": ("encoder vs stock", "{:.1f}x"),
    "runtime_speedup": ("vs onnxruntime int8", "{:.1f}x"),
    "batch": ("batch", "{:,}"),
    "value": ("threads", "{:,}"),
}
_TABLES = (
    "texts_per_second pairs_per_second speedup paper_speedup minilm_speedup p50_ms p95_ms p99_ms",
    "tokens_per_text tokenizer_us encoder_us encoder_speedup runtime_speedup",
)
_SWEPT = {sweep.BATCH: "batch", sweep.THREADS: "value batch"}
_TERMS = """\
native is this package's own engine. stock is the same model on off-the-shelf parts: a tokenizer in
Python (spacy-pkuseg, if the model uses pkuseg) and tuned FP32 onnxruntime. A pair is two texts.
p50, p95 and p99 are percentiles of a call's time, and µs are for one text."""


def label_of(row: Figures) -> str:
    return f"{row['backend']} {row['precision']}"


def print_comparison(report: Figures, about: str, backend: str | None, short: bool = False) -> None:
    rows = report["results"]
    ours = (row for row in rows if row["backend"] in ([backend] if backend else PRECISIONS))
    best = max(ours, key=lambda row: row["texts_per_second"])
    gain = f", {best['speedup']:.1f} times as many as the stock stack" if best["speedup"] else ""
    click.echo(f"{label_of(best)} encodes {best['texts_per_second']:,.0f} texts a second{gain}.\n")
    _print_setting(report, about, f"threads: {report['threads']}, batch: {report['batch']}")
    for keys in _TABLES[: 1 if short else None]:
        _print(rows, keys)
    click.echo(_TERMS)
    for row in rows:
        part = f"; timed on {row['timed_texts']:,} texts" * (row["timed_texts"] < report["texts"])
        click.echo(f"{label_of(row)}: {row['detail']}{part}")
    _print_skipped(report)


def print_sweep(report: Figures, about: str) -> None:
    on = {axis: [point for point in report["points"] if point["axis"] == axis] for axis in _SWEPT}
    best = max(on[sweep.BATCH], key=lambda point: point["texts_per_second"])
    rate = f"{best['texts_per_second']:,.0f} texts a second, at batch {best['batch']:,}"
    click.echo(f"{label_of(best)} is the fastest, with {rate}.\n")
    _print_setting(report, about, f"{report['detail']}, threads: {report['threads']} unless said")
    for axis, keys in _SWEPT.items():
        _print(on[axis], f"{keys} texts_per_second p50_ms p99_ms")
    _print_skipped(report)


def _print_setting(report: Figures, about: str, setting: str) -> None:
    click.echo(
        f"{printable(about)}\n{report['cpu']}, {setting}. Medians of {report['rounds']} rounds "
        f"over {report['texts']:,} distinct texts, text in to vector out.\n"
    )


def _print_skipped(report: Figures) -> None:
    for line in not_run([Skipped(**each) for each in report["skipped"]]):
        click.echo(printable(line))


def _print(rows: list[Figures], keys: str) -> None:
    """Prints a table of these figures, without any column that no row has."""
    columns = {"": list(map(label_of, rows))}
    for key in keys.split():
        (heading, form), values = _COLUMNS[key], [row[key] for row in rows]
        if any(value is not None for value in values):
            columns[heading] = ["-" if value is None else form.format(value) for value in values]
    print_table(list(columns), zip(*columns.values(), strict=True))
    click.echo()
