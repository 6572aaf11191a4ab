"""`sba-export`, `sba-build` and `sba-parity`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sba_export import api, building
from sba_export.parity import not_run
from sba_infer.backends import PRECISIONS
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.bundle import Bundle
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, gpu_options, json_option, reading_options
from sba_infer.cli.output import print_json, print_table, printable
from sba_infer.system import command_line


@click.command(cls=Command)
@click.argument("checkpoint", type=PATH, default="model.pt")
@click.option("--out", type=PATH, help="The bundle to write. By default, CHECKPOINT as .sba.")
@click.option("--threshold", type=float, help="Store this in place of the one that training chose.")
@click.option("--segmenter", type=PATH, help="The folder of the pkuseg model, if it has moved.")
@json_option
def export(as_json: bool, **options: Any) -> None:
    """Turn a checkpoint into a bundle, checked against PyTorch.

    With a ready-made model's name for CHECKPOINT, write that with the files for other runtimes.
    """
    path = api.export(**options)
    if as_json:
        print_json({"bundle": str(path)})
    else:
        _say_written(path, path)


def _say_written(path: Path, bundle: Path, *options: object) -> None:
    command, texts = ("classify", '"TEXT"') if Bundle(bundle).labels else ("score", '"TEXT" "TEXT"')
    click.echo(printable(f"Wrote {path}."))
    click.echo(printable(f"Next: sba {command} {command_line(bundle, *options)} {texts}"))


@click.command(cls=Command)
@click.argument("bundle", metavar="[MODEL]", type=PATH, default="model.sba")
@click.option(
    "--precision",
    type=click.Choice(["auto", *PRECISIONS["tensorrt"]]),
    default="auto",
    help="auto is fp16, if that passed export's check.",
)
@click.option("--max-batch", type=int, default=BATCH, help="Larger batches are split.")
@click.option("--max-tokens", type=int, help="Longer texts are refused. By default, the model's.")
@gpu_options
@json_option
def build(bundle: Path, as_json: bool, **options: Any) -> None:
    """Compile a bundle's TensorRT engine, and check it if there is a GPU."""
    built = building.build(bundle, **options)
    if as_json:
        checked = built._parity and asdict(built._parity)
        print_json({"engine": str(built.path), "precision": built.precision, "parity": checked})
        return
    words = ["--backend", "tensorrt", "--precision", built.precision]
    for name in ("device", "engine_dir"):
        if options[name]:
            words += [f"--{name.replace('_', '-')}", options[name]]
    # With no GPU the engine cannot be used here, though the model can.
    _say_written(built.path, bundle, *words if built._parity else ())


@click.command(cls=Command)
@click.argument("bundle", metavar="[MODEL]", type=PATH, default="model.sba")
@click.option("--data", type=PATH, help="Texts or pairs. By default, the package's examples.")
@click.option("--checkpoint", type=PATH, help="The reference. By default, the one beside MODEL.")
@gpu_options
@reading_options
@json_option
def parity(bundle: Path, as_json: bool, **options: Any) -> None:
    """Check that every back end gives the reference's answers."""
    with api.with_graphs(Bundle(bundle)) as full:
        report = api.check_parity(full, **options)
    if as_json:
        # JSON has no infinity, which is the error of a vector that is not finite.
        plain = asdict(
            report, dict_factory=lambda kv: {k: None if v == math.inf else v for k, v in kv}
        )
        print_json({"passed": report.passed, **plain})
    else:
        _print_parity(report)
    if not report.passed:
        raise click.ClickException(
            "Parity failed." if report.results else "No back end could be compared."
        )


def _print_parity(report: api.ParityReport) -> None:
    click.echo(f"{report.texts:,} texts, against {report.reference}. The errors are the largest.\n")
    print_table(
        ("back end", "result", "vector", "attention", "score", "flipped", "worst row"),
        [
            (
                f"{r.backend} {r.precision} ({r.detail})",
                "ok" if r.passed else "FAILED" if report.fails(r) else "over, not in use",
                *(f"{error:.1e}" for error in (r.vector_error, r.attention_error, r.score_error)),
                f"{r.flipped} of {r.pairs:,}",
                f"{r.worst_row}: {r.worst_text[:40]}",
            )
            for r in report.results
        ],
    )
    for line in not_run(report.skipped):
        click.echo(printable(line))
