"""A sweep's latency and throughput, as one figure."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from sba_bench.speed import sweep
from sba_bench.speed.display import label_of
from sba_bench.timing import Figures
from sba_infer.errors import InputError, require
from sba_infer.storage import Output, begins_with, new_file

FORMATS = (".png", ".svg", ".pdf")
INCHES, DPI = (10, 6.6), 90
# Ours are known by matplotlib's signature on a canvas of just this size. So are earlier releases'.
_DRAWN = (
    rb"\x89PNG.{8}IHDR\0\0\x03\x84\0\0\x02\x52.{17}Software\0Matplotlib"
    rb'|<\?xml.{,500}width="720pt" height="475.2pt".{,1000}Matplotlib v'
    rb"|%PDF-1.4\n%\xac\xdc \xab\xba\n.{,1000}/MediaBox\s\[\s0\s0\s720\s475.2\s\]"
)
FIGURE = Output("a figure that sba-bench drew", begins_with(_DRAWN), "--plot")


def check(path: Path) -> None:
    """Before the sweep, so that a mistake does not cost its minute."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot takes a file that ends in {', '.join(FORMATS)}, not {path}.")
    FIGURE.check(path)
    require("matplotlib", "peers")


def draw(report: Figures, path: Path) -> None:
    figure = require("matplotlib.figure", "peers").Figure(figsize=INCHES, layout="constrained")
    latency, throughput, length, threads = figure.subplots(2, 2).flat
    lines: dict[tuple[str, str], list[Figures]] = defaultdict(list)
    for point in report["points"]:
        axis, threaded = point["axis"], point["axis"] in (sweep.THREADS, sweep.CALLERS)
        lines[axis, f"{axis}: {point['value']}" if threaded else label_of(point)].append(point)
    for (axis, label), points in lines.items():
        line = {key: np.array([point[key] for point in points]) for key in points[0]}
        batch, rate, style = line["batch"], line["texts_per_second"], {"ms": 4, "label": label}
        if axis == sweep.BATCH:
            latency.plot(batch, line["p50_ms"], "o-", **style)
            latency.fill_between(batch, line["p50_ms"], line["p99_ms"], alpha=0.15)
            throughput.plot(batch, rate, "o-", **style)
        elif axis == sweep.LENGTH:
            length.plot(line["tokens_per_text"], 1e6 / rate, "o-", **style)
        elif axis != sweep.COUNT:
            threads.plot(batch, rate, "o-" if axis == sweep.THREADS else "s--", **style)

    by_batch = {"xlabel": "Texts in a call", "xscale": "log"}
    latency.set(title="Latency: p50, shaded to p99", ylabel="ms a call", yscale="log", **by_batch)
    throughput.set(title="Throughput", ylabel="Texts a second", ylim=0, **by_batch)
    threads.set(title="Threads", ylabel="Texts a second", ylim=0, **by_batch)
    length.set(title="Text length", xlabel="Tokens a text", ylabel="µs a text", xlim=0, ylim=0)
    for axes in figure.axes:
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small")
    setting = f"{report['cpu']}, {report['detail']}, threads: {report['threads']} unless said"
    figure.suptitle(f"Text in, vector out: {setting}")
    whole_canvas = require("matplotlib", "peers").rc_context({"savefig.bbox": "standard"})
    with whole_canvas, new_file(path, FIGURE) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=DPI)
