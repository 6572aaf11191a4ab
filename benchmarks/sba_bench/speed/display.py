"""`sba-bench`'s reports for people: a headline, the tables, and what their terms mean."""

import click

from sba_bench.timing import Figures
from sba_export.parity import Skipped, not_run
from sba_infer.backends import PRECISIONS
from sba_infer.cli.output import print_table, printable

Table = dict[str, tuple[str, str]]  # by a figure's key: its heading and its format

_RATE: Table = {"texts_per_second": ("texts/s", ",.0f")}
_LATENCY: Table = {f"p{p}_ms": (f"p{p} ms", ".3f") for p in (50, 95, 99)}
SWEPT: Table = {"threads": ("threads", ","), "batch": ("batch", ","), **_RATE, **_LATENCY}
WHOLE: Table = {
    **_RATE,
    "pairs_per_second": ("pairs/s", ",.0f"),
    "speedup": ("× stock", ".1f"),
    "paper_speedup": ("× paper", ".1f"),
    "minilm_speedup": ("× MiniLM", ".1f"),
    **_LATENCY,
}
PARTS: Table = {
    "tokens_per_text": ("tokens/text", ".1f"),
    "tokenizer_us": ("tokenizer µs/text", ".2f"),
    "encoder_us": ("encoder µs/text", ".2f"),
    "runtime_speedup": ("× onnxruntime int8", ".1f"),
}


def label_of(row: Figures) -> str:
    return f"{row['backend']} {row['precision']}"


def print_report(report: Figures, about: str, backend: str | None, *tables: Table) -> None:
    rows = report["results"]
    ours = (row for row in rows if row["backend"] in ([backend] if backend else PRECISIONS))
    best = max(ours, key=lambda row: row["texts_per_second"])
    times = best.get("speedup")
    gain = f", {times:.1f} times as many as the same model on stock parts" if times else ""
    click.echo(
        f"{label_of(best)} encodes {best['texts_per_second']:,.0f} texts a second{gain}.\n\n"
        f"{printable(about)}\n{report['cpu']}, threads: {best['threads']}, batch: {best['batch']}. "
        f"Medians of {report['rounds']} rounds over {report['texts']:,} distinct texts, text in "
        "to vector out.\n"
    )
    for table in tables:
        shown = {key: column for key, column in table.items() if best[key] is not None}
        cells = ([label_of(row), *(f"{row[k]:{f}}" for k, (_, f) in shown.items())] for row in rows)
        print_table(["", *(heading for heading, _ in shown.values())], cells)
        click.echo()
    click.echo("A pair is two texts. p50, p95 and p99 are percentiles of a call's time.")
    for line in dict.fromkeys(f"{label_of(row)}: {row['detail']}" for row in rows):
        click.echo(line)
    for line in not_run([Skipped(**each) for each in report["skipped"]]):
        click.echo(printable(line))
