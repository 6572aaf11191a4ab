"""The report's file."""

import re
import warnings
from importlib.resources import files
from pathlib import Path

from sba_infer.errors import TruncationWarning
from sba_infer.evaluation import ClassEvaluation, PairEvaluation
from sba_infer.evaluation.report.markup import escaped
from sba_infer.evaluation.report.sections import class_sections, pair_sections, search_sections
from sba_infer.evaluation.search import SearchEvaluation
from sba_infer.model import Model
from sba_infer.storage import Output, begins_with, new_file

# How every report begins. Only a file that begins so may be replaced.
_OPENING = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="sba evaluate">
"""

_PAGE = """\
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{model} on {data}</title>
<style>
{style}</style>
<main>
<h1>{model} <span>on</span> {data}</h1>
<p class="note">sba evaluate · {backend} · fingerprint {fingerprint}</p>
{sections}
</main>
</html>
"""


REPORT = Output("a report of sba evaluate", begins_with(re.escape(_OPENING)), "--report")


def save_report(
    model: Model, found: PairEvaluation | ClassEvaluation | SearchEvaluation, data: Path, out: Path
) -> None:
    # The evaluation has already warned of long texts.
    with warnings.catch_warnings(action="ignore", category=TruncationWarning):
        if isinstance(found, PairEvaluation):
            sections = "\n".join(pair_sections(model, found))
        elif isinstance(found, SearchEvaluation):
            sections = "\n".join(search_sections(model, found))
        else:
            sections = "\n".join(class_sections(model, found))
    page = _PAGE.format(
        # Names without their folders, since a report is passed around.
        model=escaped(model.pipeline.path.name),
        data=escaped("standard input" if str(data) == "-" else data.name),
        backend=f"{model.backend} {model.precision}",
        fingerprint=escaped(model.fingerprint[:12]),
        style=files(__package__).joinpath("style.css").read_text(encoding="utf-8"),
        sections=sections,
    )
    with new_file(out, REPORT) as file:
        file.write(_OPENING + page.encode())
