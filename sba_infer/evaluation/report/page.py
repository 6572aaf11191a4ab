"""The report's file."""

import warnings
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from sba_infer.errors import TruncationWarning
from sba_infer.evaluation.report.markup import escaped
from sba_infer.model import Model
from sba_infer.storage import Output, new_file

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


def save_report(
    model: Model, command: str, inputs: list[Path], sections: Iterable[str], out: Path
) -> None:
    """Writes the page around `sections`, which are HTML. It is named after the first input."""
    # The command has already warned of long texts.
    with warnings.catch_warnings(action="ignore", category=TruncationWarning):
        body = "\n".join(sections)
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
