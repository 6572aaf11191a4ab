"""Writing rows for spreadsheets and for programs."""

import codecs
import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO, Literal

from sba_infer.data.formulas import escape

# JSON allows these unescaped, but terminals act on them and some programs end a line at them.
_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


def write_table(
    stream: BinaryIO,
    format: Literal["csv", "tsv", "jsonl"],
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
) -> None:
    """Write UTF-8 rows, and leave the stream open. CSV and TSV are safe to open in Excel."""
    text = codecs.getwriter("utf-8")(stream, "backslashreplace")  # for lone surrogates
    if format == "jsonl":
        for row in rows:
            record = dict(zip(header, map(_json_value, row), strict=True))
            line = json.dumps(record, ensure_ascii=False)
            text.write(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n")
        return
    text.write("\ufeff")  # without it, Excel takes the file to be in the system's encoding
    writer = csv.writer(text, delimiter={"csv": ",", "tsv": "\t"}[format])
    writer.writerow(map(escape, header))
    for row in rows:
        writer.writerow("" if value is None else escape(str(value)) for value in row)


def _json_value(value: object) -> object:
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    return None if isinstance(value, float) and not math.isfinite(value) else value
