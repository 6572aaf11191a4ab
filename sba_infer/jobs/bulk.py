"""Encoding and scoring files of any size, in bounded memory: read, encode, write."""

import io
import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from sba_infer.conflicts import Conflict
from sba_infer.coverage import check_coverage
from sba_infer.data import ReadOptions, read_pairs, read_texts, write_table
from sba_infer.data.table import NoRowsError
from sba_infer.data.writing import json_line, suffix_of
from sba_infer.errors import InputError
from sba_infer.model import Model
from sba_infer.storage import Output, descriptor_of
from sba_infer.texts import BLOCK

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")
Block = tuple[str, ...]  # texts; those of a pair are next to each other

_BLOCK_CHARS = 1_000_000  # BLOCK long texts would take gigabytes
_STEP = 32  # texts that are read between two checks of a block's size. Even, for pairs
_LAYOUTS = {".csv": "csv", ".tsv": "tsv", ".txt": "tsv", ".jsonl": "jsonl", ".json": "json"}
_VECTORS = Output("an unedited output of sba encode", hashed_as="encode")
_SCORES = Output("an unedited output of sba score", hashed_as="score")


class Runner:
    """Calls a task with the model and each item, and yields the results in order.

    Close a generator to stop early. On Ray, it redirects sys.stdout while it runs.
    """

    def __init__(self, model: Model) -> None:
        self._model, self.bundle = model, model.pipeline.bundle

    def map(self, task: Callable[[Model, T], R], items: Sequence[T]) -> Generator[R, None, None]:
        return (task(self._model, item) for item in items)

    def stream(self, task: Callable[[Model, T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """Reads the next item while the task runs, for items that take time to read."""
        # Reading stays on the main thread, where Ctrl-C can end a wait for a pipe.
        # A second task keeps the core busy while the first waits for the GIL.
        at_once = min(2, self._model.pipeline.threads)
        with ThreadPoolExecutor(at_once, "sba-encoder") as pool:
            for _, future in in_order(lambda x: pool.submit(task, self._model, x), items, at_once):
                yield future.result()


def in_order(
    submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int
) -> Iterator[tuple[T, Future[R]]]:
    """Yields each item with its future, having submitted at most `ahead` more."""
    pending: deque[tuple[T, Future[R]]] = deque()
    try:
        for item in items:
            pending.append((item, submit(item)))
            while pending and (len(pending) > ahead or pending[0][1].done()):
                yield pending.popleft()
    except Exception:  # such as a bad row, which is reported after the rows above it
        yield from pending
        raise
    yield from pending


class Job(NamedTuple):
    """How a file's rows become an output's bytes."""

    texts_in_row: int
    reading: ReadOptions
    render: Callable[[Model, Block], bytes]
    header: Callable[[int], bytes] = lambda _: b""  # for so many rows; its length never changes
    kind: Output | None = None  # which files it may replace
    separator: bytes = b""  # between two blocks
    footer: bytes = b""

    def rows(self, shards: Sequence[Path]) -> Iterator[Any]:
        empty = 0
        for path in shards:
            try:
                if self.texts_in_row == 1:
                    yield from read_texts(path, self.reading)
                else:
                    yield from (p[:2] for p in read_pairs(path, self.reading, labels="ignored"))
            except NoRowsError as error:
                # A job that writes shards often leaves some without rows.
                if len(shards) == 1:
                    raise
                log.warning("%s It is skipped.", error)
                empty += 1
        if empty == len(shards):
            raise InputError(f"None of the {empty} data files has a row.")

    def chunks(
        self, runner: Runner, rows: Iterable[Any]
    ) -> Generator[tuple[int, bytes], None, None]:
        """Yields each block's number of rows, and its part of the output."""
        texts = iter(rows) if self.texts_in_row == 1 else chain.from_iterable(rows)
        return runner.stream(self._chunk, enumerate(in_blocks(texts)))

    def write(self, runner: Runner, rows: Iterable[Any], file: BinaryIO) -> int:
        """Writes the whole output, and returns the number of rows."""
        file.write(self.header(total := 0))
        with closing(self.chunks(runner, rows)) as chunks:
            for count, data in chunks:
                file.writelines((self.separator * bool(total), data))
                total += count
        file.write(self.footer)
        file.seek(0)
        file.write(self.header(total))
        return total

    def _chunk(self, model: Model, numbered: tuple[int, Block]) -> tuple[int, bytes]:
        number, block = numbered
        if number == 0:
            check_coverage(model, block)
        return len(block) // self.texts_in_row, self.render(model, block)


def in_blocks(texts: Iterator[str]) -> Iterator[Block]:
    block: list[str] = []
    size = 0
    while some := list(islice(texts, _STEP)):
        block += some
        size += sum(map(len, some))
        if len(block) >= BLOCK or size >= _BLOCK_CHARS:
            yield tuple(block)
            block, size = [], 0
    if block:
        yield tuple(block)


def encoding(reading: ReadOptions, dimension: int) -> Job:
    return Job(1, reading, _vectors, partial(_npy_header, dimension), _VECTORS)


def _vectors(model: Model, block: Block) -> bytes:
    return model.pipeline.encode(block).vectors.tobytes()


def _npy_header(dimension: int, rows: int) -> bytes:
    # NumPy pads the header so that the number of rows can grow in place.
    fields = {"descr": "<f4", "fortran_order": False, "shape": (rows, dimension)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()


class ScoredPair(NamedTuple):
    text1: str
    text2: str
    score: float
    match: bool
    probability: float
    conflict: Conflict | None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"conflict": self.conflict and self.conflict._asdict()}


def score_pairs(model: Model, block: Block) -> Iterator[ScoredPair]:
    a, b = block[::2], block[1::2]
    found = model.compare(a, b)
    columns = found.score, found.match, found.probability
    return map(ScoredPair, a, b, *(column.tolist() for column in columns), found.conflict)


def scoring(reading: ReadOptions, out: Path | None, as_json: bool) -> Job:
    """The suffix of `out` decides the format. Where it names none, `as_json` does."""
    layout = "jsonl" if as_json else "csv"
    if out:
        _SCORES.check(out)  # first, since a folder's fault is not its suffix
        if descriptor_of(out) is None and (not as_json or out.suffix.lower() in _LAYOUTS):
            layout = _LAYOUTS[suffix_of(out, list(_LAYOUTS))]

    def table(rows: Iterable[ScoredPair]) -> bytes:
        write_table(stream := io.BytesIO(), layout, ScoredPair._fields, rows)
        return stream.getvalue()

    def render(model: Model, block: Block) -> bytes:
        if layout in ("csv", "tsv"):
            return table(score_pairs(model, block)).removeprefix(header)
        lines = [json_line(row.as_json()) for row in score_pairs(model, block)]
        return b"".join(lines) if layout == "jsonl" else b",\n".join(line[:-1] for line in lines)

    if layout == "json":
        return Job(2, reading, render, lambda _: b"[\n", _SCORES, b",\n", b"\n]\n")
    header = b"" if layout == "jsonl" else table(())
    return Job(2, reading, render, lambda _: header, _SCORES)
