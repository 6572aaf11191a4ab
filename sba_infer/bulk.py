"""Scoring and encoding streams of rows into files, in bounded memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sba_infer.data.writing import suffix_of, write_table
from sba_infer.jobs.runners import Chunks, Runner
from sba_infer.jobs.shards import Block, Row, in_blocks
from sba_infer.model import Model, pipeline_of
from sba_infer.storage import Output, begins_with, new_file
from sba_infer.texts import BLOCK, MAX_TEXT_BYTES

_LAYOUTS = {".csv": "csv", ".tsv": "tsv", ".txt": "tsv", ".jsonl": "jsonl", ".json": "jsonl"}


class ScoredPair(NamedTuple):
    text1: str
    text2: str
    score: float
    match: bool
    probability: float


def score_pairs(model: Model, pairs: Iterable[Sequence[Any]]) -> Iterator[ScoredPair]:
    """Each pair starts with its two texts. What follows them, such as a label, is not read."""
    remaining, pipeline = iter(pairs), pipeline_of(model)
    while block := list(islice(remaining, BLOCK)):
        a, b, *_ = zip(*block, strict=True)
        scores = pipeline.score(a, b)
        columns = (
            scores.values,
            scores.matches(model.threshold),
            scores.probabilities(pipeline.bundle),
        )
        yield from map(ScoredPair, a, b, *(column.tolist() for column in columns))


def score_to_file(runner: Runner, pairs: Iterable[Row], out: Path, as_json: bool) -> int:
    """Writes CSV, or what the suffix of `out` asks for, and returns the number of rows."""
    with new_file(out, Output("a file of scores", _holds_scores)) as file:
        layout = "jsonl" if as_json else _LAYOUTS[suffix_of(out, list(_LAYOUTS))]
        file.write(_table(layout, ()))
        return _write(runner.run(partial(_score_lines, layout), in_blocks(pairs)), file)


def encode_to_file(runner: Runner, texts: Iterable[Row], out: Path) -> int:
    """Writes a .npy file, and returns its number of rows."""
    header = rb"\x93NUMPY.{4}\{'descr': '<f4', [^\n]*'shape': \(\d+, %d\)" % runner.dimension
    kind = Output(f"a file of vectors of {runner.dimension} numbers", begins_with(header))

    def write_header(rows: int) -> None:
        # NumPy pads the header so that the number of rows can grow in place.
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, runner.dimension)}
        np.lib.format.write_array_header_1_0(file, header)

    with new_file(out, kind) as file:
        write_header(0)
        rows = _write(runner.run(_vectors, in_blocks(texts)), file)
        file.seek(0)
        write_header(rows)
    return rows


def _vectors(model: Model, block: Block) -> bytes:
    return model.encode([text for (text,) in block]).tobytes()


def _score_lines(layout: str, model: Model, block: Block) -> bytes:
    return _table(layout, score_pairs(model, block)).removeprefix(_table(layout, ()))


def _table(layout: str, rows: Iterable[ScoredPair]) -> bytes:
    write_table(table := io.BytesIO(), layout, ScoredPair._fields, rows)
    return table.getvalue()


def _write(chunks: Chunks, file: BinaryIO) -> int:
    rows = 0
    with closing(chunks):
        for chunk in chunks:
            file.write(chunk.data)
            rows += chunk.rows
    return rows


def _holds_scores(path: Path) -> bool:
    """Whether every row has just our columns. A person's labels, added to any, are not lost."""
    names = list(ScoredPair._fields)
    with (
        path.open(encoding="utf-8", newline="") as file,
        suppress(ValueError, TypeError, csv.Error),
    ):
        first = file.readline(16 * MAX_TEXT_BYTES)
        if first.startswith("{"):
            return all(list(json.loads(line)) == names for line in chain([first], file))
        for separator in ",\t":
            if first.rstrip() == "\ufeff" + separator.join(names):
                csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_TEXT_BYTES))
                return all(len(row) == len(names) for row in csv.reader(file, delimiter=separator))
    return False
