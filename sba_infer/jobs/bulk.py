"""Encoding and scoring files of any size, in bounded memory: read, encode, write."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from sba_infer.arrays import write_npy_header
from sba_infer.conflicts import Conflict
from sba_infer.coverage import check_coverage
from sba_infer.data import ReadOptions, read_pairs, read_texts, write_table
from sba_infer.data.table import NoRowsError
from sba_infer.data.writing import as_json_text, suffix_of, write_json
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
_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".json")  # of scores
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
    """Encodes files of texts if the output's `suffix` is .npy, and else scores files of pairs."""

    reading: ReadOptions
    suffix: str = ".csv"

    @property
    def encodes(self) -> bool:
        return self.suffix == ".npy"

    @property
    def kind(self) -> Output:
        return _VECTORS if self.encodes else _SCORES

    def rows(self, shards: Sequence[Path]) -> Iterator[Any]:
        empty = 0
        for path in shards:
            try:
                if self.encodes:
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

    def write(self, runner: Runner, rows: Iterable[Any], file: BinaryIO) -> int:
        """Writes the whole output, and returns the number of rows."""
        if self.encodes:
            return _write_vectors(runner, rows, file)
        with closing(scored(runner, rows)) as pairs:
            counter = count()  # it advances once for each pair that is written
            tallied = (pair for pair, _ in zip(pairs, counter, strict=False))
            if self.suffix.startswith(".json"):
                objects = (pair.fields(pair._fields, as_json=True) for pair in tallied)
                write_json(file, self.suffix, map(as_json_text, objects))
            else:
                layout = "csv" if self.suffix == ".csv" else "tsv"
                write_table(file, layout, ScoredPair._fields, tallied)
        return next(counter)


def suffix_for(out: Path, as_json: bool, offered: Sequence[str] = _SUFFIXES) -> str:
    """The suffix of `out` decides the format. Where it names none, `as_json` does."""
    names_none = descriptor_of(out) is not None or out.suffix.lower() not in offered
    return ".jsonl" if as_json and names_none else suffix_of(out, offered)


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


def _run(
    runner: Runner, task: Callable[[Model, Block], R], texts: Iterable[str]
) -> Generator[R, None, None]:
    """Yields the task's result for each block of the texts."""
    return runner.stream(partial(_on_block, task), enumerate(in_blocks(iter(texts))))


def _on_block(task: Callable[[Model, Block], R], model: Model, numbered: tuple[int, Block]) -> R:
    number, block = numbered
    if number == 0:
        check_coverage(model, block)
    return task(model, block)


def _write_vectors(runner: Runner, texts: Iterable[str], file: BinaryIO) -> int:
    # NumPy pads the header so that the number of rows can grow in place.
    write_npy_header(file, 0, dimension := runner.bundle.dimension)
    with closing(_run(runner, _vectors, texts)) as blocks:
        rows = sum(map(file.write, blocks)) // (4 * dimension)
    file.seek(0)
    write_npy_header(file, rows, dimension)
    return rows


def _vectors(model: Model, block: Block) -> bytes:
    return model.pipeline.encode(block).vectors.tobytes()


class ScoredPair(NamedTuple):
    text1: str
    text2: str
    score: float
    match: bool
    probability: float
    conflict: Conflict | None

    def fields(self, names: Iterable[str], as_json: bool) -> dict[str, Any]:
        """Returns those fields. In JSON, a conflict is an object."""
        found = {name: getattr(self, name) for name in names}
        if as_json and self.conflict:
            found["conflict"] = self.conflict._asdict()
        return found


def score_pairs(model: Model, block: Block) -> list[ScoredPair]:
    a, b = block[::2], block[1::2]
    found = model.compare(a, b)
    columns = found.score, found.match, found.probability
    return list(map(ScoredPair, a, b, *(column.tolist() for column in columns), found.conflict))


def scored(runner: Runner, pairs: Iterable[Block]) -> Generator[ScoredPair, None, None]:
    with closing(_run(runner, score_pairs, chain.from_iterable(pairs))) as blocks:
        yield from chain.from_iterable(blocks)
