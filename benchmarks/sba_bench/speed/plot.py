"""A sweep's latency and throughput, as one figure."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

from sba_bench.speed.display import label_of
from sba_bench.timing import Figures
from sba_infer.errors import InputError, require
from sba_infer.storage import Output, new_file

FORMATS = (".png", ".svg", ".pdf")
FIGURE = Output("an unedited figure of sba-bench", option="--plot", hashed_as="figure")
_PLOTTED = itemgetter("batch", "p50_ms", "p99_ms", "texts_per_second")


def check(path: Path) -> None:
    """Refuses a bad path before the sweep, so that a mistake does not cost its minute."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot takes a file that ends in {', '.join(FORMATS)}, not {path}.")
    FIGURE.check(path)
    require("matplotlib", "peers")


def draw(report: Figures, path: Path) -> None:
    figure = require("matplotlib.figure", "peers").Figure(figsize=(10, 3.8), layout="constrained")
    latency, throughput = figure.subplots(1, 2)
    rows = report["results"]
    for label, points in groupby(rows, lambda row: f"{label_of(row)}, threads: {row['threads']}"):
        batch, p50, p99, rate = zip(*map(_PLOTTED, points), strict=True)
        latency.plot(batch, p50, "o-", ms=4)
        latency.fill_between(batch, p50, p99, alpha=0.15)
        throughput.plot(batch, rate, "o-", ms=4, label=label)
    latency.set(title="Latency: p50, shaded to p99", ylabel="ms a call", yscale="log")
    throughput.set(title="Throughput", ylabel="Texts a second", ylim=0)
    for axes in figure.axes:
        axes.set(xlabel="Texts in a call", xscale="log")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=4, fontsize="small")
    figure.suptitle(f"Text in, vector out: {report['cpu']}, {rows[0]['detail']}")
    with new_file(path, FIGURE) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=90)
