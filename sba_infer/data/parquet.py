"""Parquet files, through pyarrow."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sba_infer.data.cells import MAX_COLUMNS, Layout, Row, WholeRows, as_text, check_limit
from sba_infer.data.source import MAX_PACKING_RATIO, Source
from sba_infer.errors import require

_FORM = "Parquet file"


def parquet_layout(source: Source, whole_rows: WholeRows) -> Layout:
    """Nested columns, such as stored vectors, hold no text, and are read only for `whole_rows`."""
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    stream, packed = source.seekable()
    with source.reporting_damage(_FORM):
        file = parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        schema = file.schema_arrow
        check_limit(source.name, len(schema), MAX_COLUMNS, "columns")
        unread = [
            p for p, t in enumerate(schema.types) if arrow.types.is_nested(t) and not whole_rows
        ]
        wanted = (
            [name for p, name in enumerate(schema.names) if p not in unread] if unread else None
        )
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A value that repeats takes no bytes until it is read, so the batches are counted too.
        stated = sum(max(group.total_byte_size, group.num_rows * len(schema)) for group in groups)
        source.check_unpacked_size(packed, stated)
    batch_rows = 1 if stated > max(MAX_PACKING_RATIO * packed, 1 << 20) else 256
    batches = deque[Any](maxlen=None if whole_rows is True else 0)

    def rows() -> Iterator[Row]:
        number = unpacked = gap = 0
        with source.reporting_damage(_FORM):
            for batch in file.iter_batches(batch_rows, columns=wanted, use_threads=False):
                source.check_unpacked_size(packed, unpacked := unpacked + batch.nbytes)
                batches.append(batch)
                columns = [_values(arrow.types, column) for column in batch.columns]
                for position in unread:
                    columns.insert(position, [[]] * len(batch))
                for cells in zip(*columns, strict=True):
                    number, gap = number + 1, gap + 1
                    if len(cells) == 1 or any(map(as_text, cells)):
                        yield Row(number, cells, gap - 1)
                        gap = 0

    return Layout("Parquet", "row", Row(0, schema.names), rows(), True, batches)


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
    except ValueError:  # Python's times have no nanoseconds, nor every zone
        return list(column.cast("string").to_pylist())
