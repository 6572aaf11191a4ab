"""A sweep's latency and throughput, as one figure."""

from pathlib import Path
from typing import Any

from sba_bench import sweep
from sba_bench.sweep import Point, Sweep
from sba_infer.errors import InputError, require
from sba_infer.storage import Output, new_file

FORMATS = (".png", ".svg", ".pdf")


def check(path: Path) -> None:
    """Before the sweep, so that a mistake does not cost its minute."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot takes a file that ends in {', '.join(FORMATS)}, not {path}.")
    Output("a figure", Path.is_file, "--plot").check(path)
    require("matplotlib", "peers")


def draw(found: Sweep, path: Path) -> None:
    figure = require("matplotlib.figure", "peers").Figure(figsize=(10, 6.6), layout="constrained")
    (latency, throughput), (length, threads) = figure.subplots(2, 2)

    def on(*axes: str) -> list[Point]:
        return [point for point in found.points if point.axis in axes]

    by_batch = on(sweep.BATCH)
    for number, label in enumerate(dict.fromkeys(map(_label, by_batch))):
        line = [point for point in by_batch if _label(point) == label]
        sizes, p50 = [p.value for p in line], [p.p50_ms for p in line]
        style = {"color": f"C{number}", "marker": "os^v"[number % 4], "ms": 4, "label": label}
        latency.plot(sizes, p50, **style)
        latency.fill_between(sizes, p50, [p.p99_ms for p in line], color=f"C{number}", alpha=0.15)
        throughput.plot(sizes, [p.texts_per_second for p in line], **style)
    latency.set(title="Latency: p50, shaded up to p99", ylabel="ms a call", yscale="log")
    latency.yaxis.set_major_formatter("{x:g}")
    throughput.set(title="Throughput", ylabel="Texts a second")
    for axes in (latency, throughput):
        axes.set(xlabel="Texts in a call", xscale="log")
        axes.set_xticks(sizes, map(str, sizes))

    line = on(sweep.LENGTH)
    tokens = [p.tokens_per_text for p in line]
    length.plot(tokens, [1e6 / p.texts_per_second for p in line], "o-", ms=4, label=_label(line[0]))
    length.set(title=f"Text length, at batch {line[0].batch}", xlim=0)
    length.set(xlabel="Tokens a text", ylabel="µs a text")

    _draw_threads(threads, on(sweep.THREADS, sweep.CALLERS))
    for axes in (throughput, length, threads):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.2)  # room for the legend
        axes.yaxis.set_major_formatter("{x:,.0f}")
    for axes in figure.axes:
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper left", fontsize="small", frameon=False, ncols=3)
    figure.suptitle(
        f"Text in, vector out: {found.cpu}, {found.detail}, threads: {found.threads} unless said"
    )
    with new_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=90)


def _draw_threads(axes: Any, points: list[Point]) -> None:
    sizes = list(dict.fromkeys(point.batch for point in points))
    kinds = list(dict.fromkeys((point.axis, point.value) for point in points))
    width = 0.8 / len(kinds)
    for number, (axis, count) in enumerate(kinds):
        line = [point for point in points if (point.axis, point.value) == (axis, count)]
        shade = 1 - 0.15 * ((number - 1) // 2)
        bars = axes.bar(
            [i - 0.4 + (number + 0.5) * width for i in range(len(sizes))],
            [point.texts_per_second for point in line],
            width,
            label=f"{count} Python threads" if axis == sweep.CALLERS else f"threads={count}",
            color=("C9" if axis == sweep.CALLERS else "C0", shade) if number else "0.65",
        )
        if number:
            axes.bar_label(bars, [f"{point.ratio:.1f}×" for point in line], fontsize="x-small")
    axes.set(title=f"Threads: {_label(points[0])}", ylabel="Texts a second")
    axes.set_xlabel("Texts in a call")
    axes.set_xticks(range(len(sizes)), map(str, sizes))


def _label(point: Point) -> str:
    return f"{point.backend} {point.precision}"
