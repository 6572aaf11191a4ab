"""`sba-bench` and `sba demo`."""

import logging
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sba_bench import plot, quality, speed, sweep
from sba_bench.demo import demo_bundle, demo_path, train_demo
from sba_bench.display import print_report, print_sweep
from sba_infer import load
from sba_infer.backends import PRECISIONS
from sba_infer.bundle import Bundle
from sba_infer.cli.command import PATH, Command, gpu_options, json_option, reading_options
from sba_infer.cli.display import print_json, print_table, printable
from sba_infer.tables import ReadOptions, read_every_text
from sba_train.examples import unseen_pairs

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("model", type=PATH, required=False)
@click.option("--batch", type=click.IntRange(1, 65_536), default=256, help="Texts in one call.")
@click.option("--data", type=PATH, help="Texts or pairs. By default, the package's examples.")
@click.option("--threads", type=click.IntRange(1), default=1, help="For every contender.")
@click.option("--backend", type=click.Choice(list(PRECISIONS)), help="By default, all that run.")
@click.option("--peers", is_flag=True, help="Add other runtimes, models, segmenters and CPU paths.")
@click.option("--sweep", "sweeping", is_flag=True, help="Vary batch size, text length and threads.")
@click.option(
    "--plot", "figure", type=PATH, help="Sweep, and draw it in a .png, .svg or .pdf file."
)
@gpu_options
@reading_options
@json_option
def bench(
    model: Path | None,
    batch: int,
    data: Path | None,
    threads: int,
    backend: str | None,
    peers: bool,
    sweeping: bool,
    figure: Path | None,
    device: int,
    engine_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Time text in to vector out, beside stock pkuseg and onnxruntime.

    MODEL is by default ./model.sba, or else the demo's, which is trained if need be.
    """
    sweeping = sweeping or figure is not None
    if peers and sweeping:
        raise click.UsageError("--peers is a run of its own. Give it without --sweep and --plot.")
    if figure:
        plot.check(figure)
    if model or Path("model.sba").exists():
        bundle = Bundle(model or "model.sba")
    else:
        log.info("No model was named and there is no ./model.sba, so this uses the demo's.")
        bundle = demo_bundle()
    if data:
        most = sweep.MOST_TEXTS if sweeping else None
        texts = speed.sample_texts(read_every_text(data, reading), batch, most)
    else:
        texts = speed.example_texts(bundle, batch)
    pairs = quality.labelled_pairs(data, reading) if data else []
    source = str(data or "made from the package's examples")
    options: dict[str, Any] = {"device": device, "engine_dir": engine_dir, "pairs": pairs}
    report = (
        sweep.sweep(bundle, texts, batch, threads, backend, **options)
        if sweeping
        else speed.benchmark(bundle, texts, batch, threads, backend, peers=peers, **options)
    )
    if as_json:
        print_json({"model": str(bundle.path), "data": source, **asdict(report)})
    else:
        click.echo(printable(f"Model: {bundle.path}. Texts: {source}."))
        if isinstance(report, sweep.Sweep):
            print_sweep(report)
        else:
            print_report(report)
    if figure and isinstance(report, sweep.Sweep):
        plot.draw(report, figure)


@click.command(cls=Command)
@click.option("--out", type=PATH, help="The bundle to write. By default, one in the cache.")
@click.option("--segmenter", default="auto", help="As in sba-train. chars needs no download.")
def demo(out: Path | None, segmenter: str) -> None:
    """Train on a small example FAQ, score unseen pairs, and time it."""
    path = train_demo(out or demo_path(), segmenter)

    click.echo("\nPairs that training never saw, with their labels (model-labelled):\n")
    with load(path) as model:
        print_table(
            ("score", "match", "label", "text 1", "text 2"),
            [(model.score(a, b), model.match(a, b), y == 1, a, b) for a, b, y in unseen_pairs()],
        )
    click.echo()
    bundle = Bundle(path)
    texts = speed.example_texts(bundle, 256, count=2048)
    print_report(speed.benchmark(bundle, texts, 256, 1, "native", footprints=False), short=True)
    click.echo(f'\nTry your own: sba score {shlex.quote(str(path))} "怎么退款" "如何申请退款"')
