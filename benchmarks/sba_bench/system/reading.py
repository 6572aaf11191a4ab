"""The time and memory of reading ten times the rows: python -m sba_bench.reading"""

import gzip
import json
import logging
import random
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click

from sba_bench import memory
from sba_bench.timing import take_turns
from sba_infer.cli.command import Command
from sba_infer.cli.output import print_table
from sba_infer.data import read_pairs, read_texts, write_table
from sba_infer.errors import require

FORMATS = ("csv", "tsv", "gzip", "lines", "jsonl", "json", "wrapped", "parquet", "xlsx")
_NAMES = ("text1", "text2", "label")
_WORDS = ("退款", "订单", "怎么", "发票", "refund", "order", "late,", '"card"')
_ROUNDS = 3
_READ = "sba_bench.system.reading:read"


def write(format: Any, rows: list[tuple[str, str, int]], path: Path) -> None:
    records = [dict(zip(_NAMES, row, strict=True)) for row in rows]
    if format == "lines":
        path.write_bytes("\n".join(row[0] for row in rows).encode())
    elif format in ("json", "wrapped"):
        path.write_text(json.dumps(records if format == "json" else {"data": records}))
    elif format == "parquet":  # it is read a row group at a time
        table = require("pyarrow", "tables").Table.from_pylist(records)
        require("pyarrow.parquet", "tables").write_table(table, path, row_group_size=10_000)
    elif format == "xlsx":
        book = require("openpyxl", "tables").Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in (_NAMES, *rows):
            sheet.append(row)
        book.save(path)
    else:
        with path.open("wb") as file:
            write_table(file, "csv" if format == "gzip" else format, _NAMES, rows)
        if format == "gzip":
            path.write_bytes(gzip.compress(path.read_bytes(), 1))


def read(format: str, count: int, folder: Path) -> tuple[float, float]:
    """The CPU seconds, and this process's peak in megabytes."""
    start, path = time.process_time(), folder / str(count)
    rows = read_texts(path) if format == "lines" else read_pairs(path, labels="binary")
    if sum(1 for _ in rows) != count:
        raise click.ClickException(f"Rows of the {format} file were lost.")
    return time.process_time() - start, memory.peak_mb()


@click.command(cls=Command)
@click.argument("formats", nargs=-1, type=click.Choice(FORMATS))
@click.option("--rows", "count", type=click.IntRange(1), default=20_000, help="The smaller size.")
def main(formats: tuple[str, ...], count: int) -> None:
    """Time the reading of made-up pairs, at two sizes in turn. Memory is a new process's peak."""
    logging.getLogger("sba_infer").setLevel(logging.WARNING)
    choose = random.Random(0).choices
    texts = (f"{' '.join(choose(_WORDS, k=6))} {n}" for n in range(20 * count))
    rows = [(next(texts), next(texts), n % 2) for n in range(10 * count)]
    sizes, results = (count, 10 * count), []
    for format in formats or FORMATS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for n in sizes:
                write(format, rows[:n], folder / str(n))
            turns = take_turns({n: partial(read, format, n) for n in sizes}, [folder] * _ROUNDS)
            peaks = [round(memory.in_child(_READ, format, n, folder)[1]) for n in sizes]
        small, large = (median(seconds for seconds, _ in found) for found in turns.values())
        results.append((format, small, large, f"{large / small:.1f}", *peaks))
    seconds, megabytes = ([f"{n:,} rows, {unit}" for n in sizes] for unit in ("s", "MB"))
    print_table(("format", *seconds, "ratio", *megabytes), results)


if __name__ == "__main__":
    main()
