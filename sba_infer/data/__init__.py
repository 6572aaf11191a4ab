"""Users' data files, in and out. Private to the project.

A file is read once: bytes (`source`), text (`decoding`), rows of `cells` (`delimited`, `excel`,
`structured`, `parquet`), a `Table`. `names` finds its header, and `columns` its texts and label.
`supervision` and `faq` then give texts, pairs or groups, and `records` gives whole rows.
"""

from sba_infer.data.labels import parse_label
from sba_infer.data.supervision import Pair, read_classes, read_every_text, read_pairs, read_texts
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
