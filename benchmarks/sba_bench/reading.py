"""Whether ten times the rows take ten times as long to read: python -m sba_bench.reading."""

import gzip
import json
import logging
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Literal

import click

from sba_infer.cli.command import Command
from sba_infer.cli.output import print_table
from sba_infer.data import read_pairs, read_texts, write_table
from sba_infer.errors import require

Rows = list[tuple[str, str, int]]

_NAMES = ("text1", "text2", "label")
_WORDS = ("退款", "订单", "怎么", "发票", "refund", "order", "late,", '"card"')
_ROUNDS = 3


def _table(format: Literal["csv", "tsv", "jsonl"], rows: Rows, path: Path) -> None:
    with path.open("wb") as file:
        write_table(file, format, _NAMES, rows)


def _gzip(rows: Rows, path: Path) -> None:
    _table("csv", rows, path)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def _records(rows: Rows) -> list[dict[str, object]]:
    return [dict(zip(_NAMES, row, strict=True)) for row in rows]


def _excel(rows: Rows, path: Path) -> None:
    book = require("openpyxl", "tables").Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (_NAMES, *rows):
        sheet.append(row)
    book.save(path)


def _parquet(rows: Rows, path: Path) -> None:
    table = require("pyarrow", "tables").Table.from_pylist(_records(rows))
    require("pyarrow.parquet", "tables").write_table(table, path)


_WRITERS: dict[str, Callable[[Rows, Path], object]] = {
    "csv": lambda rows, path: _table("csv", rows, path),
    "tsv": lambda rows, path: _table("tsv", rows, path),
    "gzip": _gzip,
    "lines": lambda rows, path: path.write_bytes("\n".join(row[0] for row in rows).encode()),
    "jsonl": lambda rows, path: _table("jsonl", rows, path),
    "json": lambda rows, path: path.write_text(json.dumps(_records(rows))),
    "wrapped": lambda rows, path: path.write_text(json.dumps({"data": _records(rows)})),
    "parquet": _parquet,
    "xlsx": _excel,
}


def _seconds(format: str, path: Path, count: int) -> float:
    start = time.process_time()
    rows = read_texts(path) if format == "lines" else read_pairs(path, labels="binary")
    if sum(1 for _ in rows) != count:
        raise click.ClickException(f"Rows of the {format} file were lost.")
    return time.process_time() - start


@click.command(cls=Command)
@click.argument("formats", nargs=-1, type=click.Choice(list(_WRITERS)))
@click.option("--rows", "count", type=click.IntRange(1), default=20_000, help="The smaller size.")
def main(formats: tuple[str, ...], count: int) -> None:
    """Time the reading of made-up pairs, at two sizes in turn."""
    logging.getLogger("sba_infer").setLevel(logging.WARNING)
    choose = random.Random(0).choices
    texts = (f"{' '.join(choose(_WORDS, k=6))} {n}" for n in range(20 * count))
    rows = [(next(texts), next(texts), n % 2) for n in range(10 * count)]
    results = []
    for format in formats or _WRITERS:
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: Path(folder) / str(size) for size in (count, 10 * count)}
            for size, path in paths.items():
                _WRITERS[format](rows[:size], path)
            rounds = [[_seconds(format, paths[n], n) for n in paths] for _ in range(_ROUNDS)]
        small, large = map(median, zip(*rounds, strict=True))
        results.append((format, small, large, f"{large / small:.1f}"))
    print_table(("format", f"{count:,} rows, s", f"{10 * count:,} rows, s", "ratio"), results)


if __name__ == "__main__":
    main()
