"""Scoring and encoding streams of rows into files, in bounded memory."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from sba_infer.errors import InputError
from sba_infer.jobs.runners import Chunks, Runner
from sba_infer.jobs.shards import Block, Row, in_blocks
from sba_infer.model import Model
from sba_infer.publish import check_target, new_file
from sba_infer.tables import write_table
from sba_infer.texts import BLOCK, MAX_TEXT_BYTES

Layout = Literal["csv", "tsv", "jsonl"]

_LAYOUTS: dict[str, Layout] = {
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


def score_pairs(model: Model, pairs: Iterable[Sequence[Any]]) -> Iterator[ScoredPair]:
    """Each pair starts with its two texts. What follows them, such as a label, is not read."""
    remaining = iter(pairs)
    while block := list(islice(remaining, BLOCK)):
        a, b, *_ = zip(*block, strict=True)
        scores, scored = model._compare(a, b)
        matches, chances = model._matches(scores, scored), model._chances(scores, scored)
        yield from map(ScoredPair, a, b, scores.tolist(), matches.tolist(), chances.tolist())


def score_to_file(runner: Runner, pairs: Iterable[Row], out: Path, as_json: bool) -> int:
    """Writes CSV, or what the suffix of `out` asks for, and returns the number of rows."""
    layout = _layout_of(out, as_json)
    with new_file(out) as file:
        file.write(_table(layout, ()))
        return _write(runner.run(partial(_score_lines, layout), in_blocks(pairs)), file)


def encode_to_file(runner: Runner, texts: Iterable[Row], out: Path) -> int:
    """Writes a .npy file, and returns its number of rows."""
    check_target(out, "a file of vectors", lambda path: _VECTORS.match(_head(path)) is not None)

    def write_header(rows: int) -> None:
        # NumPy pads the header so that the number of rows can grow in place.
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, runner.dimension)}
        np.lib.format.write_array_header_1_0(file, header)

    with new_file(out) as file:
        write_header(0)
        rows = _write(runner.run(_vectors, in_blocks(texts)), file)
        file.seek(0)
        write_header(rows)
    return rows


def _vectors(model: Model, block: Block) -> bytes:
    return model.encode([text for (text,) in block]).tobytes()


def _score_lines(layout: Layout, model: Model, block: Block) -> bytes:
    return _table(layout, score_pairs(model, block)).removeprefix(_table(layout, ()))


def _table(layout: Layout, rows: Iterable[ScoredPair]) -> bytes:
    write_table(table := io.BytesIO(), layout, ScoredPair._fields, rows)
    return table.getvalue()


def _write(chunks: Chunks, file: BinaryIO) -> int:
    rows = 0
    with closing(chunks):
        for chunk in chunks:
            file.write(chunk.data)
            rows += chunk.rows
    return rows


def _layout_of(out: Path, as_json: bool) -> Layout:
    check_target(out, "a file of scores", lambda path: _SCORES.match(_head(path)) is not None)
    layout = "jsonl" if as_json else _LAYOUTS.get(out.suffix.lower())
    if layout is None:
        raise InputError(f"{out}: scores are written as {', '.join(_LAYOUTS)}. Use one of these.")
    return layout


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.readline(16 * MAX_TEXT_BYTES)
