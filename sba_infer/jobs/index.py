"""From a data file to an index."""

import logging
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

from sba_infer.coverage import checking_coverage
from sba_infer.data.faq import Faq, text_and_named_columns
from sba_infer.data.records import Records
from sba_infer.data.table import ReadOptions, open_table
from sba_infer.data.writing import as_json_value
from sba_infer.errors import counted, quoted
from sba_infer.model import Model
from sba_infer.search import arguments, folder
from sba_infer.search.entries import Defaults, Id, State, Stored
from sba_infer.search.index import Index

log = logging.getLogger(__name__)

Progress = Callable[[list[str]], Iterable[str]]


def index_file(
    model: Model, data: Path, out: Path, options: ReadOptions, progress: Progress
) -> Index:
    """A row's other columns become its metadata, and its id is the file's if it has one."""
    arguments.check_model(model)
    folder.OUTPUT.check(out)
    with open_table(data, options, prose=True, whole_rows=True, visible_only=True) as table:
        faq = Faq(table)
        named = text_and_named_columns(table)[1:] if table.requested else []
        records = Records(table, faq.question, faq.rows())
    if table.layout.typed and records.keys == list(Stored._fields):
        earlier = folder.manifest_of(data.resolve().parent), folder.manifest_of(out)
        ids, metadata, next_id = _own_entries(records, max(m.get("next_id", 0) for m in earlier))
        defaults = _kept_defaults(model, earlier[0] or earlier[1])
    else:
        ids, metadata, group_by = _rows(records, faq, named)
        next_id, defaults = 0, Defaults(group_by=group_by)
    stored = arguments.metadata_as_json(as_json_value(metadata), len(ids))
    rows = zip(arguments.checked_ids(ids), records.texts, stored, strict=True)
    entries = [Stored(id, text, values) for id, texts, values in rows for text in texts]
    if others := len(entries) - len(ids):
        phrasings = counted(others, "other phrasing")
        log.info(f"{table.name}: {counted(len(ids), 'row')} with {phrasings}")
    vectors = model.encode(checking_coverage(model, progress([entry.text for entry in entries])))
    next_id = max([next_id, *(id + 1 for id in ids if isinstance(id, int))])
    index = Index(model, state=State.of(vectors, entries, next_id, defaults))
    index.save(out, [data])
    return index


def _rows(records: Records, faq: Faq, named: list[int]) -> tuple[list[Id], list[Any], str | None]:
    """Each row's id and metadata, and the key whose value a search gives only once."""
    rows, names = list(map(records.fields, range(len(records.rows)))), records.names
    id_key, ids = _distinct_ids(records) or (None, list[Id](range(len(rows))))
    headed = zip(records.keys, records.header or [""] * len(records.keys), strict=True)
    left_out = {key for key, name in headed if not name and all(r.get(key) == "" for r in rows)}
    # A hit's text may be any phrasing, so the main question is then carried too.
    left_out |= {names[position] for position in faq.phrasings or [faq.question]}
    left_out |= {id_key} - {*(names[position] for position in named)} if id_key else set()
    wanted = [names[position] for position in ([faq.question, *named] if named else ())]
    carried = {key for key in (wanted or records.keys) if key not in left_out}
    metadata = [{k: row[k] for k in wanted or row if k in carried and k in row} for row in rows]
    faq.warn_of_missing_answers(records.rows)
    key = names[faq.question if faq.answer is None else faq.answer]
    return ids, metadata if carried else [None] * len(ids), key if key in carried else None


def _distinct_ids(records: Records) -> tuple[str, list[Id]] | None:
    """The file's ids, if each row has one of its own."""
    if not (found := records.ids()):
        return None
    table, seen = records.table, set[Id]()
    for row, id in zip(records.rows, found[1], strict=True):
        if type(id) not in (int, str) or id == "" or id in seen:
            log.warning(
                f"{table.name}, {table.where(row)}: column {quoted(found[0])} has no id of its own "
                "here, so the rows are numbered from 0 instead"
            )
            return None
        seen.add(id)
    log.info("%s: ids in column %s", table.name, quoted(found[0]))
    return found


def _own_entries(records: Records, next_id: int) -> tuple[list[Id], list[Any], int]:
    """An index's entries, perhaps edited. No id that the index ever had is given out again."""
    rows = list(map(records.fields, range(len(records.rows))))
    next_id = max([next_id, *(row["id"] + 1 for row in rows if type(row.get("id")) is int)])
    for row in (row for row in rows if row.get("id") is None):  # added by hand
        row["id"], next_id = next_id, next_id + 1
    ids = [row["id"] for row in rows]
    runs = [id for id, _ in groupby(ids)]  # an entry's phrasings stand together
    arguments.new_ids(runs, len(runs))
    return ids, [row.get("metadata") for row in rows], next_id


def _kept_defaults(model: Model, manifest: dict[str, Any]) -> Defaults:
    """An earlier index's key of the answers and, for the same model, its assigned floor."""
    key, floor = manifest.get("group_by"), manifest.get("min_score")
    if manifest.get("min_score_fixed") and floor is not None:
        if manifest["fingerprint"] == model.fingerprint:
            return Defaults(floor, True, key)
        log.warning(f"The floor {floor} was assigned for another model, so it is chosen again.")
    return Defaults(group_by=key)
