"""Parquet files, through pyarrow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from sba_infer.data.cells import MAX_COLUMNS, Layout, Row, check_limit
from sba_infer.data.source import Source
from sba_infer.errors import require


def parquet_layout(source: Source, whole_rows: bool) -> Layout:
    """With `whole_rows` the layout keeps the batches, so that they can be written again."""
    types, parquet = require("pyarrow", "tables").types, require("pyarrow.parquet", "tables")
    with source.reporting_damage("Parquet file"):
        file = parquet.ParquetFile(source.seekable(), buffer_size=1 << 16, pre_buffer=False)
        schema, rows = file.schema_arrow, file.metadata.num_rows
        check_limit(source.name, len(schema), MAX_COLUMNS, "columns")
        sizes = [file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)]
        source.check_unpacked(sum(sizes), rows, rows * len(schema))
    # A value that repeats takes no bytes until it is read, so each batch is counted too. No batch
    # may go far past the limit, even if each of its rows is as large as a whole group of rows.
    batch_rows = min(2 * source.max_bytes // max([1, *sizes]), 1024)
    batches: list[Any] = []

    def cells() -> Iterator[Sequence[Any]]:
        size = 0
        with source.reporting_damage("Parquet file"):
            for batch in file.iter_batches(batch_rows, use_threads=False):
                columns = [
                    c.dictionary_decode() if types.is_dictionary(c.type) else c for c in batch
                ]
                source.check_unpacked(size := size + sum(column.nbytes for column in columns))
                batches.extend([batch] * whole_rows)
                yield from zip(*(_values(types, column) for column in columns), strict=True)

    return Layout(
        "Parquet", "row", Row(0, schema.names), map(Row, count(1), cells()), batches=batches
    )


def _values(types: Any, column: Any) -> list[Any]:
    if types.is_float32(column.type):  # so that 3.8 is not 3.79999995
        column = column.cast("string").cast("double")
    if types.is_nested(column.type):  # as Python's lists, vectors would be many times larger
        return list(column)
    if types.is_binary(column.type) or types.is_large_binary(column.type):
        with suppress(ValueError):  # Hive and Impala store text without marking it as text
            column = column.cast("string")
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's times lack nanoseconds and years past 9999
        return list(column.cast("string").to_pylist())
