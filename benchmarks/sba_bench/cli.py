"""`sba-bench` and `sba demo`."""

import logging
import warnings
from pathlib import Path
from typing import Any

import click

from sba_bench.speed import display, plot
from sba_bench.speed.comparison import BATCHES, Job, compare, sweep
from sba_bench.texts import example_texts, shuffled
from sba_export.api import export, with_graphs
from sba_infer import load
from sba_infer.backends import PRECISIONS, LoadOptions
from sba_infer.bundle import BASE, Bundle
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, gpu_options, json_option, reading_options
from sba_infer.cli.output import print_json, print_table
from sba_infer.data import ReadOptions, read_every_text
from sba_infer.errors import TruncationWarning, UnavailableError
from sba_infer.system import command_line
from sba_train import train
from sba_train.examples import faq, unseen_pairs

log = logging.getLogger(__name__)


@click.command(cls=Command)
@click.argument("model", type=PATH, required=False)
@click.option("--batch", type=click.IntRange(1, 65_536), default=256, help="Texts in one call.")
@click.option("--data", type=PATH, help="A file of texts. By default, the package's examples.")
@click.option("--threads", type=click.IntRange(1), default=1, help="For every contender.")
@click.option("--backend", type=click.Choice(list(PRECISIONS)), help="By default, all that run.")
@click.option("--peers", is_flag=True, help="Add onnxruntime int8, the paper's stack, MiniLM.")
@click.option("--sweep", "sweeping", is_flag=True, help="Vary the batch size and the threads.")
@click.option("--plot", "figure", type=PATH, help="Sweep, and draw a .png, .svg or .pdf file.")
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
    reading: ReadOptions,
    as_json: bool,
    **gpu: Any,
) -> None:
    """Time text in to vector out, beside the same model on off-the-shelf parts.

    MODEL is by default ./model.sba, or else the ready-made model.
    """
    sweeping = sweeping or figure is not None
    if peers and sweeping:
        raise click.UsageError("--peers is a run of its own. Give it without --sweep and --plot.")
    if figure:
        plot.check(figure)
    if not model and not Path("model.sba").exists():
        log.info(f"No model was named and there is no ./model.sba, so this measures {BASE}.")
        model = Path(BASE)
    named = Bundle(model or "model.sba")
    needs_graphs = backend not in ("native", "cuda") and not (sweeping and backend is None)
    bundle = _with_graphs(named) if needs_graphs else named
    largest = BATCHES[-1] if sweeping else batch
    texts = shuffled(read_every_text(data, reading)) if data else example_texts(bundle, largest)
    job = Job(bundle, texts, batch, backend, LoadOptions(threads=threads, **gpu))
    with warnings.catch_warnings(action="ignore", category=TruncationWarning):
        report = sweep(job) if sweeping else compare(job, peers)
    source = str(data or "made from the package's examples")
    if as_json:
        print_json({"model": str(named.name), "data": source, **report})
    else:
        tables = [display.SWEPT] if sweeping else [display.WHOLE, display.PARTS]
        display.print_report(report, f"Model: {named.name}. Texts: {source}.", backend, *tables)
    if figure:
        plot.draw(report, figure)


@click.command(cls=Command)
@click.option("--out", type=PATH, help="First fine-tune on an example FAQ, and write this bundle.")
@click.option("--segmenter", default="auto", help="With --out: as in sba-train.")
def demo(out: Path | None, segmenter: str) -> None:
    """Score some pairs with the ready-made model, and time it."""
    path = Path(BASE)
    if out:
        groups = [(phrasing.text, phrasing.intent) for phrasing in faq()]
        path = export(train(groups, out.with_suffix(".pt"), segmenter=segmenter), out)

    click.echo("Pairs that training never saw, with their labels (model-labelled):\n")
    with load(path) as model:
        pairs = [(model.compare(a, b), label == 1, a, b) for a, b, label in unseen_pairs()]
    rows = [(found.score, found.match, *given, found.conflict) for found, *given in pairs]
    print_table(("score", "match", "label", "text 1", "text 2", "conflict"), rows)
    click.echo()
    bundle = Bundle(path)
    report = compare(Job(bundle, example_texts(bundle, 256, 2048), 256, "native"))
    display.print_report(report, f"Model: {path}.", "native", display.WHOLE)
    click.echo(f'\nTry your own: sba score {command_line(path)} "怎么退款" "如何申请退款"')


def _with_graphs(bundle: Bundle) -> Bundle:
    """A ready-made model has no ONNX graphs. Its full form lasts until the command ends."""
    try:
        return click.get_current_context().with_resource(with_graphs(bundle))
    except UnavailableError as error:
        log.info(f"Only the native and cuda back ends can be timed, since {error}")
        return bundle
