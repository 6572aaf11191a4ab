"""`sba-bench` and `sba demo`."""

import logging
import shlex
from dataclasses import asdict
from pathlib import Path

import click

from sba_bench import speed
from sba_bench.demo import demo_bundle, demo_path, train_demo
from sba_export.parity import not_run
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
@gpu_options
@reading_options
@json_option
def bench(
    model: Path | None,
    batch: int,
    data: Path | None,
    threads: int,
    backend: str | None,
    device: int,
    engine_dir: Path | None,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Time text in to vector out, beside stock pkuseg and onnxruntime.

    MODEL is by default ./model.sba, or else the demo's, which is trained if need be.
    """
    if model or Path("model.sba").exists():
        bundle = Bundle(model or "model.sba")
    else:
        log.info("No model was named and there is no ./model.sba, so this uses the demo's.")
        bundle = demo_bundle()
    if data:
        texts = speed.sample_texts(read_every_text(data, reading), batch)
    else:
        texts = speed.example_texts(bundle, batch)
    source = str(data or "made from the package's examples")
    report = speed.benchmark(
        bundle, texts, batch, threads, backend, device=device, engine_dir=engine_dir
    )
    if as_json:
        print_json({"model": str(bundle.path), "data": source, **asdict(report)})
    else:
        click.echo(printable(f"Model: {bundle.path}. Texts: {source}."))
        _print_report(report)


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
    _print_report(speed.benchmark(bundle, texts, 256, 1, "native", footprints=False), short=True)
    click.echo(f'\nTry your own: sba score {shlex.quote(str(path))} "怎么退款" "如何申请退款"')


def _print_report(report: speed.Report, short: bool = False) -> None:
    def shown(value: float | None, form: str) -> str | None:
        return None if value is None else form.format(value)

    click.echo(
        f"{report.cpu}, threads: {report.threads}, batch: {report.batch}. Medians of "
        f"{report.rounds} rounds over {report.texts:,} distinct texts, text in to vector out.\n"
    )
    on_gpu = any(result.compute_us is not None for result in report.results)
    split = {"copies µs": ("copies_us", "{:.2f}"), "compute µs": ("compute_us", "{:.2f}")}
    tables = [
        {
            "texts/s": ("texts_per_second", "{:,.0f}"),
            "pairs/s": ("pairs_per_second", "{:,.0f}"),
            "vs stock": ("speedup", "{:.1f}x"),
            **{f"p{p} ms": (f"p{p}_ms", "{:.3f}") for p in (50, 95, 99)},
        },
        {
            "tokens/text": ("tokens_per_text", "{:.1f}"),
            "tokenizer µs": ("tokenizer_us", "{:.1f}"),
            "encoder µs": ("encoder_us", "{:.1f}"),
            **(split if on_gpu else {}),
            "encoder vs stock": ("encoder_speedup", "{:.1f}x"),
            "load s": ("load_seconds", "{:.2f}"),
            "resident MB": ("resident_mb", "{:.0f}"),
        },
    ]
    for columns in tables[:1] if short else tables:
        print_table(
            ("", *columns),
            [
                (
                    f"{r.backend} {r.precision}",
                    *(shown(getattr(r, field), form) for field, form in columns.values()),
                )
                for r in report.results
            ],
        )
        click.echo()
    for backend, detail in {r.backend: r.detail for r in report.results}.items():
        click.echo(f"{backend}: {detail}")
    for line in not_run(report.skipped):
        click.echo(printable(line))
