"""Users' data files, in and out. Private to the project.

A file is read once: bytes (`source`), text (`decoding`), rows (`delimited`, `json_rows`, `excel`,
`parquet`), a `Table`. `header` and `columns` find its texts and labels, and `readers` yields them.
"""

from sba_infer.data.labels import parse_label
from sba_infer.data.readers import Pair, read_classes, read_every_text, read_pairs, read_texts
from sba_infer.data.table import ReadOptions
from sba_infer.data.writing import write_table

__all__ = [
    "Pair",
    "ReadOptions",
    "parse_label",
    "read_classes",
    "read_every_text",
    "read_pairs",
    "read_texts",
    "write_table",
]
