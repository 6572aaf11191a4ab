"""From a data file to an index, or to a file without its duplicates."""

import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sba_infer.coverage import checking_coverage
from sba_infer.data.header import bare_name, role_of
from sba_infer.data.records import Records
from sba_infer.data.table import ReadOptions, open_table
from sba_infer.data.writing import as_json_value, suffix_of, write_records
from sba_infer.errors import InputError, quoted
from sba_infer.model import Model
from sba_infer.search import arguments, folder
from sba_infer.search.duplicates import Deduplicated, deduplicate
from sba_infer.search.entries import Id
from sba_infer.search.index import Index, reserve_ids
from sba_infer.storage import Output, is_marked, new_file
from sba_infer.texts import blocks

Progress = Callable[[list[str]], Iterable[str]]

log = logging.getLogger(__name__)

# Written as an int would be, and short enough for a JavaScript client to read exactly.
_INTEGER = re.compile("0|-?[1-9][0-9]{0,14}")
_OWN_ID = re.compile("faq[ _]?id|问题编号|问题id")
_KEPT_ROWS = Output("an unedited output of sba dedup", is_marked)


def read_records(data: Path, options: ReadOptions) -> Records:
    with open_table(data, options, prose=True, whole_rows=True) as table:
        return Records(table)


def index_file(
    model: Model, data: Path, out: Path, options: ReadOptions, progress: Progress
) -> Index:
    """A row's other columns become its metadata, and its id is the file's if it has one."""
    index = Index(model)
    folder.OUTPUT.check(out)
    records = read_records(data, options)
    rows = list(map(records.fields, range(len(records.rows))))
    if is_rebuilt := records.table.layout.typed and records.keys == ["id", "text", "metadata"]:
        earlier = max(map(folder.next_id_of, (data.resolve().parent, out)))
        next_id = max(earlier, *(r["id"] + 1 if type(r.get("id")) is int else 0 for r in rows))
        for row in (row for row in rows if row.get("id") is None):  # added by hand
            row["id"], next_id = next_id, next_id + 1
        reserve_ids(index, next_id)
    text, *named = records.chosen
    id_key, ids = _ids(records, rows)
    names = zip(records.keys, records.header or [""] * len(records.keys), strict=True)
    unused = {key for key, name in names if not name and all(r.get(key, "") == "" for r in rows)}
    carried = set(named) or set(records.keys) - {text, id_key} - unused

    def metadata(row: dict[str, Any]) -> Any:
        if is_rebuilt:
            return as_json_value(row.get("metadata"))
        keys = [key for key in named or row if key in carried and key in row]
        return {key: as_json_value(row[key]) for key in keys} if carried else None

    for block in blocks(checking_coverage(model, progress(records.texts))):
        span = slice(len(index), len(index) + len(block))
        index.add(block, ids and ids[span], list(map(metadata, rows[span])))
    index.save(out)
    return index


def deduplicate_file(
    model: Model, data: Path, out: Path, options: ReadOptions, threshold: float, progress: Progress
) -> tuple[Records, Deduplicated]:
    arguments.check_model(model)
    _KEPT_ROWS.check(out, [data])
    suffix = suffix_of(out)
    records = read_records(data, options)
    if len(records.chosen) > 1:
        raise InputError("--columns must name one column, the text. The others are all kept.")
    result = deduplicate(model, progress(records.texts), threshold)
    with new_file(out, _KEPT_ROWS) as file:
        write_records(file, suffix, records, result.kept)
    return records, result


def _ids(records: Records, rows: list[dict[str, Any]]) -> tuple[str | None, list[Id] | None]:
    """The column that is named as an id, and its ids, if each row has one of its own."""
    names = {key: bare_name(key) for key in records.keys if key != records.chosen[0]}
    # A user's id is not the row's, and pandas' row numbers yield to any other.
    named = [key for key, name in names.items() if role_of(name) == "id" or _OWN_ID.fullmatch(name)]
    if not (named := [key for key in named if not names[key].startswith("user")]):
        return None, None
    key = min(named, key=lambda k: (names[k] != "id", names[k].startswith(("unnamed", "_"))))
    table, ids = records.table, [row.get(key, "") for row in rows]
    if not table.layout.typed and all(map(_INTEGER.fullmatch, ids)):
        ids = list(map(int, ids))
    seen: set[Id] = set()
    for row, id in zip(records.rows, ids, strict=True):
        if type(id) not in (int, str) or id == "" or id in seen:
            log.warning(
                f"{table.name}, {table.where(row)}: column {quoted(key)} has no id of its own "
                "here, so the rows are numbered from 0 instead"
            )
            return None, None
        seen.add(id)
    log.info("%s: ids in column %s", table.name, quoted(key))
    return key, ids
