"""A sweep's latency and throughput, as one figure."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from sba_bench.speed import sweep
from sba_bench.speed.display import label_of
from sba_bench.timing import Figures
from sba_infer.errors import InputError, require
from sba_infer.storage import Output, new_file

FORMATS = (".png", ".svg", ".pdf")
FIGURE = Output("an unedited figure of sba-bench", option="--plot", hashed_as="figure")


def check(path: Path) -> None:
    """Refuses a bad path before the sweep, so that a mistake does not cost its minute."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot takes a file that ends in {', '.join(FORMATS)}, not {path}.")
    FIGURE.check(path)
    require("matplotlib", "peers")


def draw(report: Figures, path: Path) -> None:
    figure = require("matplotlib.figure", "peers").Figure(figsize=(12, 3.8), layout="constrained")
    latency, throughput, threads = figure.subplots(1, 3)
    lines: dict[tuple[bool, str], list[Figures]] = defaultdict(list)
    for point in report["points"]:
        by_batch = point["axis"] == sweep.BATCH
        lines[by_batch, label_of(point) if by_batch else f"threads: {point['value']}"].append(point)
    for (by_batch, label), points in lines.items():
        line = {key: np.array([point[key] for point in points]) for key in points[0]}
        batch, rate, style = line["batch"], line["texts_per_second"], {"ms": 4, "label": label}
        if by_batch:
            latency.plot(batch, line["p50_ms"], "o-", **style)
            latency.fill_between(batch, line["p50_ms"], line["p99_ms"], alpha=0.15)
            throughput.plot(batch, rate, "o-", **style)
        else:
            threads.plot(batch, rate, "o-", **style)

    latency.set(title="Latency: p50, shaded to p99", ylabel="ms a call", yscale="log")
    throughput.set(title="Throughput", ylabel="Texts a second", ylim=0)
    threads.set(title="Threads", ylabel="Texts a second", ylim=0)
    for axes in figure.axes:
        axes.set(xlabel="Texts in a call", xscale="log")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small")
    setting = f"{report['cpu']}, {report['detail']}, threads: {report['threads']} unless said"
    figure.suptitle(f"Text in, vector out: {setting}")
    with new_file(path, FIGURE) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=90)
