"""Scoring and encoding streams of rows, in bounded memory."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sba_infer.errors import InputError
from sba_infer.model import Model
from sba_infer.publish import check_target, new_file
from sba_infer.tables import Pair, write_table
from sba_infer.texts import BLOCK, MAX_TEXT_BYTES, blocks

_LAYOUTS: dict[str, Literal["csv", "tsv", "jsonl"]] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".jsonl": "jsonl",
    ".json": "jsonl",
}
# The first lines of our own outputs, which alone may be replaced.
_SCORES = re.compile(
    rb'\xef\xbb\xbftext1.text2.score.match.probability\s*$|\{"text1": .*"probability": [^,]*\}$'
)
_VECTORS = re.compile(rb"\x93NUMPY.{4}\{'descr': '<f4', .*'shape': \(\d+, \d+\)", re.DOTALL)


class ScoredPair(NamedTuple):
    text1: str
    text2: str
    score: float
    match: bool
    probability: float


def score_pairs(model: Model, pairs: Iterable[Pair]) -> Iterator[ScoredPair]:
    remaining = iter(pairs)
    while block := list(islice(remaining, BLOCK)):
        a, b, _ = zip(*block, strict=True)
        scores, scored = model._compare(a, b)
        matches, chances = model._matches(scores, scored), model._chances(scores, scored)
        yield from map(ScoredPair, a, b, scores.tolist(), matches.tolist(), chances.tolist())


def save_scores(rows: Iterable[ScoredPair], out: Path, as_json: bool, source: Path | None) -> int:
    """Writes CSV, or what the suffix of `out` asks for, and returns the number of rows."""
    if source and source.exists() and out.exists() and out.samefile(source):
        raise InputError(f"{out} is the input, which is never overwritten. Choose another --out.")
    check_target(out, "a file of scores", lambda path: _SCORES.match(_head(path)) is not None)
    layout = "jsonl" if as_json else _LAYOUTS.get(out.suffix.lower())
    if layout is None:
        raise InputError(f"{out}: scores are written as {', '.join(_LAYOUTS)}. Use one of these.")
    written = count()
    with new_file(out) as file:
        counted = (row for row, _ in zip(rows, written, strict=False))
        write_table(file, layout, ScoredPair._fields, counted)
    return next(written)


def save_vectors(model: Model, texts: Iterable[str], out: Path) -> int:
    """Writes a .npy file, and returns its number of rows."""
    check_target(out, "a file of vectors", lambda path: _VECTORS.match(_head(path)) is not None)

    def write_header(rows: int) -> None:
        # NumPy pads the header so that the number of rows can grow in place.
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, model.dimension)}
        np.lib.format.write_array_header_1_0(file, header)

    with new_file(out) as file:
        write_header(rows := 0)
        for block in blocks(texts):
            file.write(model.encode(block).data)
            rows += len(block)
        file.seek(0)
        write_header(rows)
    return rows


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.readline(16 * MAX_TEXT_BYTES)
