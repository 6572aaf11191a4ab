"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sba_infer.errors import InputError, SbaError, require
from sba_infer.tables import limits
from sba_infer.tables.messages import printable
from sba_infer.tables.rows import Layout, Row, as_cell, trimmed
from sba_infer.tables.source import Source

# Small, because a long text that is stored once is unpacked again for every row that has it.
_BATCH_ROWS = 128


def parquet_layout(source: Source) -> Layout:
    parquet = require("pyarrow.parquet", "tables")
    with _reporting_damage(source.name):
        file = parquet.ParquetFile(source.stream, buffer_size=1 << 16, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limits.check_unpacked_size(source.name, source.size, sum(g.total_byte_size for g in groups))
        header = Row(0, list(map(trimmed, file.schema_arrow.names)))

    def rows() -> Iterator[Row]:
        number = 0
        with _reporting_damage(source.name):
            for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    cells = list(map(_cell, values))
                    limits.check_row_size(f"{source.name}, row {number}", sum(map(len, cells)))
                    yield Row(number, cells)

    return Layout("Parquet", "row", header, rows)


def _cell(value: object) -> str:
    if isinstance(value, bytes):  # Hive and Impala store text without marking it as text
        with suppress(UnicodeDecodeError):
            value = value.decode()
    return as_cell(value)


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    arrow = require("pyarrow", "tables")
    try:
        yield
    except SbaError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is a damaged Parquet file ({printable(str(error)[:200])}). Save it again."
        ) from error
