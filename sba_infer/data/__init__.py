"""The one reader and writer of users' data files. Private to the project.

A file goes from bytes (`source`) to rows (`delimited`, `json_rows`, `excel`, `parquet`) to a
`Table`; `columns` finds the texts and the label in it, and `readers` yields them.
"""

from sba_infer.data.readers import Pair, read_classes, read_every_text, read_pairs, read_texts
from sba_infer.data.table import ReadOptions
from sba_infer.data.values import parse_label
from sba_infer.data.words import read_words
from sba_infer.data.writing import write_table

__all__ = [
    "Pair",
    "ReadOptions",
    "parse_label",
    "read_classes",
    "read_every_text",
    "read_pairs",
    "read_texts",
    "read_words",
    "write_table",
]
