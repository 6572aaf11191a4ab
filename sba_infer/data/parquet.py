"""Parquet files."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sba_infer.data import limits
from sba_infer.data.rows import Layout, Row, as_cell, trimmed
from sba_infer.data.source import Source, reporting_damage
from sba_infer.errors import require

_FORM = "Parquet file"
_OPTIONS = {"buffer_size": 1 << 16, "pre_buffer": False}
_BATCH_ROWS = 128
_BATCH_BYTES = 1 << 24
_NESTED = as_cell([])


def parquet_layout(source: Source) -> Layout:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    packed = source.size()
    with reporting_damage(source.name, _FORM):
        file = parquet.ParquetFile(source.stream, **_OPTIONS)
        names = file.schema_arrow.names
        limits.check_width(source.name, len(names))
        # Nested columns, such as stored vectors, can hold no text of ours and are not unpacked.
        types = file.schema_arrow.types
        nested = [position for position, kind in enumerate(types) if arrow.types.is_nested(kind)]
        flat = [name for position, name in enumerate(names) if position not in nested]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # A value that repeats takes no bytes until it is read.
        stated = sum(max(group.total_byte_size, group.num_rows * len(flat)) for group in groups)
        limits.check_unpacked_size(source.name, packed, stated)
        batch_rows = min(_BATCH_ROWS, 1 + _BATCH_BYTES // _longest_stored_once(source, file))

    def rows() -> Iterator[Row]:
        number = unpacked = 0
        wanted = flat if nested else None
        with reporting_damage(source.name, _FORM):
            for batch in file.iter_batches(batch_rows, columns=wanted, use_threads=False):
                unpacked += batch.nbytes
                limits.check_unpacked_size(source.name, packed, unpacked)
                columns = list(map(_cells, batch.columns))
                for position in nested:
                    columns.insert(position, [_NESTED] * len(batch))
                for cells in zip(*columns, strict=True):
                    number += 1
                    limits.check_row_size(f"{source.name}, row {number}", sum(map(len, cells)))
                    yield Row(number, list(cells))

    return Layout("Parquet", "row", Row(0, list(map(trimmed, names))), rows, has_margins=False)


def _longest_stored_once(source: Source, file: Any) -> int:
    """The longest text in the file's dictionaries: it is copied for every row that has it."""
    parquet, compute = require("pyarrow.parquet", "tables"), require("pyarrow.compute", "tables")
    texts = [c.path for c in file.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name]
    coded = parquet.ParquetFile(
        source.stream, metadata=file.metadata, read_dictionary=texts, **_OPTIONS
    )
    longest = 1
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        names = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        first = coded.iter_batches(1, [number], [*names.intersection(texts)], use_threads=False)
        for column in getattr(next(first, None), "columns", ()):
            if hasattr(column, "dictionary"):
                lengths = compute.binary_length(column.dictionary)
                longest = max(longest, compute.max(lengths).as_py() or 0)
    return longest


def with_short_floats(column: Any) -> Any:
    """So that a float32 becomes 3.8 in Python, and not 3.79999995."""
    is_float32 = require("pyarrow", "tables").types.is_float32(column.type)
    return column.cast("string").cast("double") if is_float32 else column


def _cells(column: Any) -> list[str]:
    arrow = require("pyarrow", "tables")
    if arrow.types.is_temporal(column.type):  # Python's times have no nanoseconds, nor every zone
        column = column.cast("string")
    return list(map(_cell, with_short_floats(column).to_pylist()))


def _cell(value: object) -> str:
    if isinstance(value, bytes):  # Hive and Impala store text without marking it as text
        with suppress(UnicodeDecodeError):
            value = value.decode()
    return as_cell(value)
