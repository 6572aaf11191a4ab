"""A file of queries against an index: each row again, with its best hits beside it."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sba_infer.coverage import checking_coverage
from sba_infer.data.faq import text_and_named_columns
from sba_infer.data.records import column_keys, fields_of, warn_of_errors
from sba_infer.data.rows import Row
from sba_infer.data.table import Table
from sba_infer.data.writing import as_json_text, as_written, write_excel, write_table
from sba_infer.jobs.bulk import Runner
from sba_infer.model import Model
from sba_infer.search.entries import Stored
from sba_infer.search.index import Index, Match, matches_of, metadata_keys
from sba_infer.storage import Mark, Output, new_file
from sba_infer.texts import BLOCK

log = logging.getLogger(__name__)

OUTPUT = Output("an unedited output of sba search", Mark("search"))
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json")

Matched = tuple[Row, list[Match]]


class Matcher:
    """Streams a table's rows through an index, and counts them."""

    def __init__(
        self, model: Model, index: Index, table: Table, top_k: int, min_score: float
    ) -> None:
        self.queries = self.answered = 0
        self._model, self._index, self._table = model, index, table
        self._top_k, self._min_score = top_k, min_score
        self._text, *named = text_and_named_columns(table)
        self._keys = column_keys(table, self._text)
        self._wanted = [self._keys[position] for position in (self._text, *named)] * bool(named)

    def matched(self) -> Iterator[Matched]:
        rows = self._table.read([self._text], None, lambda row, cells: (cells[0], row))
        remaining = checking_coverage(self._model, rows)
        blocks = iter(lambda: list(islice(remaining, BLOCK)), [])
        with closing(Runner(self._model).stream(self._search, blocks)) as searched:
            for whole, found in searched:
                warn_of_errors(self._table, whole)
                self.queries += len(found)
                self.answered += sum(map(bool, found))
                yield from zip(whole, found, strict=True)

    def _search(
        self, model: Model, block: list[tuple[str, Row]]
    ) -> tuple[Sequence[Row], list[list[Match]]]:
        texts, rows = zip(*block, strict=True)
        vectors = model.pipeline.encode(texts).vectors
        return rows, matches_of(self._index, texts, vectors, self._top_k, self._min_score)

    def _fields(self, row: Row) -> dict[str, Any]:
        keys = self._keys
        if isinstance(row.cells, list) and len(row.cells) > len(keys):  # far down in a sheet
            keys = column_keys(self._table, self._text, len(row.cells))
        fields = fields_of(row, keys)
        return {key: fields.get(key) for key in self._wanted} if self._wanted else fields

    def json_lines(self, matched: Iterable[Matched]) -> Iterator[str]:
        """An object a query, with `hits`."""

        @cache
        def around_score(entry: Stored) -> tuple[str, str]:
            start = as_json_text({"id": entry.id, "text": entry.text})[:-1]
            return (
                f'{start}, "score": ',
                f', "metadata": {as_json_text(json.loads(entry.metadata))}}}',
            )

        @lru_cache
        def before_value(key: str) -> str:
            return f"{as_json_text(key + '_' * (key == 'hits'))}: "

        for row, matches in matched:
            own = [before_value(key) + as_json_text(v) for key, v in self._fields(row).items()]
            hits = ", ".join([repr(score).join(around_score(entry)) for entry, score in matches])
            yield f'{{{", ".join(own)}, "hits": [{hits}]}}'

    def table(
        self, matched: Iterable[Matched], written: Callable[[Any], Any] = as_written
    ) -> tuple[list[str], Iterator[list[Any]]]:
        """A header, and a row for each hit. A query with no hit has a row too."""
        own, keys = self._wanted or self._keys, metadata_keys(self._index)
        if not keys and any(entry.metadata is not None for entry in self._index):
            keys = ["metadata"]
        ranked = self._top_k > 1
        names = dict.fromkeys(own)
        for name in ["rank"] * ranked + ["score", "id", "text", *keys]:
            name = f"match_{name}"
            while name in names:
                name += "_"
            names[name] = None
        nothing = [""] * (len(names) - len(own))

        @cache
        def cells_of(entry: Stored) -> list[Any]:
            metadata = json.loads(entry.metadata)
            values = metadata if isinstance(metadata, dict) else {"metadata": metadata}
            return [entry.id, entry.text, *map(written, map(values.get, keys))]

        def rows() -> Iterator[list[Any]]:
            known, warned = {*self._keys}, False
            is_plain = not (self._table.layout.typed or self._wanted)
            for row, matches in matched:
                if is_plain:
                    cells = row.cells
                else:
                    fields = self._fields(row)
                    cells = [written(fields.get(key)) for key in own]
                    if not (warned or known.issuperset(fields)):
                        log.warning("Columns that the first rows lack are only in --json.")
                        warned = True
                if not matches:
                    yield cells + nothing
                for rank, (entry, score) in enumerate(matches, 1):
                    yield [*cells, *[rank] * ranked, score, *cells_of(entry)]

        return list(names), rows()

    def write(self, matched: Iterable[Matched], out: Path, suffix: str) -> None:
        with new_file(out, OUTPUT) as file:
            if suffix in (".json", ".jsonl"):
                lines = (
                    line.encode(errors="backslashreplace") for line in self.json_lines(matched)
                )
                if suffix == ".jsonl":
                    file.writelines(line + b"\n" for line in lines)
                else:
                    file.write(b"[\n" + next(lines))
                    file.writelines(chain((b",\n" + line for line in lines), [b"\n]\n"]))
            elif suffix == ".xlsx":
                header, rows = self.table(matched, lambda value: value)
                write_excel(file, self._table.name, chain([header], rows))
            else:
                write_table(file, "csv" if suffix == ".csv" else "tsv", *self.table(matched))
