"""The report's file. Every list in it is capped, so that it stays small."""

import warnings
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from sba_infer.errors import TruncationWarning
from sba_infer.evaluation.findings import Findings
from sba_infer.evaluation.report import markup
from sba_infer.evaluation.report.markup import escaped, note, section
from sba_infer.model import Model
from sba_infer.storage import Output, new_file

_MAX_MISTAKES, _MAX_ROWS = 25, 100
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="sba {command}">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{model} on {data}</title>
<style>
{style}</style>
<main>
<h1>{model} <span>on</span> {data}</h1>
<p class="note">sba {command} · {backend} · fingerprint {fingerprint}</p>
{sections}
</main>
</html>
"""

REPORT = Output(
    "a report of sba",
    option="--report",
    signature=rb'<!doctype html>\n(<[^>]*>\n){2}<meta name="generator" content="sba \w+">',
)


def save_report(model: Model, command: str, inputs: list[Path], found: Findings, out: Path) -> None:
    """Writes the page, which is titled after the first of the `inputs`."""
    # The command has already warned of long texts.
    with warnings.catch_warnings(action="ignore", category=TruncationWarning):
        body = "\n".join(_sections(model, found))
    page = _PAGE.format(
        command=command,
        # A report is passed around, so names lose their folders.
        model=escaped(model.pipeline.path.name),
        data=escaped("standard input" if str(inputs[0]) == "-" else inputs[0].name),
        backend=f"{model.backend} {model.precision}",
        fingerprint=escaped(model.fingerprint[:12]),
        style=files(__package__).joinpath("style.css").read_text(encoding="utf-8"),
        sections=body,
    )
    with new_file(out, REPORT, inputs) as file:
        file.write(page.encode())


def _sections(model: Model, found: Findings) -> Iterator[str]:
    yield markup.tiles(found.figures)
    if found.advice:
        title = f"A threshold for precision {found.details['choice']['min_precision']}"
        yield section(title, *(f"<p>{escaped(line)}</p>" for line in found.advice))
    yield from found.drawn
    for title, rows, texts in found.listings:
        most = _MAX_MISTAKES if texts else _MAX_ROWS
        parts = [note(f"These are {most} of {len(rows):,}.")] if rows[most:] else []
        if texts:
            legend = "The stronger a word's colour, the more it counted."
            parts.append(note(f"The number is the {next(iter(rows[0]))}. {legend}"))
            for row, own in zip(rows[:most], texts, strict=False):
                parts.append(
                    markup.mistake(row, (markup.heat_map(t, model.explain(t)) for t in own))
                )
        else:  # only classes are too many, and the largest are shown
            kept = sorted(rows, key=lambda row: -row["count"])[:most] if parts else rows
            parts.append(markup.table(kept))
        yield section(title, *parts)
