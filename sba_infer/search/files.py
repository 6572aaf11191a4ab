"""From a data file to an index, or to a file without its duplicates."""

import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sba_infer.coverage import checking_coverage
from sba_infer.data import ReadOptions
from sba_infer.data.header import name_key, role_of
from sba_infer.data.messages import quoted
from sba_infer.data.record_writing import as_json_value, writer_for
from sba_infer.data.records import ABSENT, Records, read_records
from sba_infer.errors import InputError
from sba_infer.model import Model
from sba_infer.search import arguments, folder
from sba_infer.search.duplicates import Deduplicated, deduplicate
from sba_infer.search.entries import Id
from sba_infer.search.index import Index
from sba_infer.storage import Output, is_marked, new_file
from sba_infer.texts import blocks

Progress = Callable[[list[str]], Iterable[str]]

log = logging.getLogger(__name__)

# Written as an int would be, and short enough for a JavaScript client to read exactly.
_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")
_OWN_ID = re.compile("faq[ _]?id|问题编号|问题id")
_KEPT_ROWS = Output("an unedited output of sba dedup", is_marked)


def index_file(
    model: Model, data: Path, out: Path, options: ReadOptions, progress: Progress
) -> Index:
    """A row's other columns become its metadata, and its id is the file's if it has one."""
    index = Index(model)
    folder.OUTPUT.check(out)
    records = read_records(data, options)
    text, *named = records.chosen
    keys = records.keys
    id_column, ids = _ids(records)
    carried = named or [
        position
        for position in range(len(keys))
        if position not in (text, id_column) and _is_used(records, position)
    ]

    def metadata(row: list[Any]) -> Any:
        if records.typed and keys == ["id", "text", "metadata"]:  # an index's own entries
            return as_json_value(row[2])
        present = (position for position in carried if row[position] is not ABSENT)
        return {keys[p]: as_json_value(row[p]) for p in present} if carried else None

    for block in blocks(checking_coverage(model, progress(records.texts))):
        rows = slice(len(index), len(index) + len(block))
        index.add(block, ids and ids[rows], list(map(metadata, records.rows[rows])))
    index.save(out)
    return index


def deduplicate_file(
    model: Model, data: Path, out: Path, options: ReadOptions, threshold: float, progress: Progress
) -> tuple[Records, Deduplicated]:
    arguments.check_model(model)
    _KEPT_ROWS.check(out, [data])
    write = writer_for(out)
    records = read_records(data, options)
    if len(records.chosen) > 1:
        raise InputError("--columns must name one column, the text. The others are all kept.")
    result = deduplicate(model, progress(records.texts), threshold)
    with new_file(out, _KEPT_ROWS) as file:
        write(file, records, result.kept)
    return records, result


def _is_used(records: Records, position: int) -> bool:
    named = records.header is not None and bool(records.header[position])
    return named or any(row[position] != "" for row in records.rows)


def _ids(records: Records) -> tuple[int | None, list[Id] | None]:
    """The column that is named as an id, and its ids, if each row has one of its own."""
    names = {position: name_key(name) for position, name in enumerate(records.header or ())}
    named = [p for p, name in names.items() if role_of(name) == "id" or _OWN_ID.fullmatch(name)]
    # A user's id is not the row's, and pandas' row numbers yield to any other.
    named = [p for p in named if p != records.chosen[0] and not names[p].startswith("user")]
    if not named:
        return None, None
    position = min(named, key=lambda p: (names[p] != "id", names[p].startswith(("unnamed", "_"))))
    column, ids = quoted(records.keys[position]), [row[position] for row in records.rows]
    if not records.typed and all(map(_INTEGER.fullmatch, ids)):
        ids = list(map(int, ids))
    seen: set[Id] = set()
    for line, id in zip(records.lines, ids, strict=True):
        if type(id) not in (int, str) or id == "" or id in seen:
            log.warning(
                "%s, %s %d: column %s has no id of its own here, so the rows are numbered from 0 "
                "instead",
                *(records.name, records.unit, line, column),
            )
            return None, None
        seen.add(id)
    log.info("%s: ids in column %s", records.name, column)
    return position, ids
