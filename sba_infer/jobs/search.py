"""A file of queries against an index: each row again, with its best hits beside it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sba_infer.coverage import checking_coverage
from sba_infer.data.cells import Row
from sba_infer.data.faq import text_and_named_columns
from sba_infer.data.records import column_keys, fields_of, warn_of_errors
from sba_infer.data.table import Table
from sba_infer.data.writing import as_json_text, as_written, write_excel, write_json, write_table
from sba_infer.jobs.bulk import Runner
from sba_infer.model import Model
from sba_infer.search.hits import Hit
from sba_infer.search.index import Index
from sba_infer.storage import Output, new_file
from sba_infer.texts import BLOCK

log = logging.getLogger(__name__)

OUTPUT = Output("an unedited output of sba search", hashed_as="search")
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".json")

Matched = tuple[Row, list[Hit], bool]  # the last is whether the query was cut at max_tokens


class Matcher:
    """Streams a table's rows through an index, and counts them."""

    def __init__(self, index: Index, table: Table, top_k: int, min_score: float, strict: bool):
        self.queries = self.answered = 0
        self._index, self._table = index, table
        self._top_k, self._min_score, self._strict = top_k, min_score, strict
        self._text, *named = text_and_named_columns(table)
        self._keys = column_keys(table, self._text)
        self._wanted = [self._keys[position] for position in (self._text, *named)] * bool(named)

    def matched(self) -> Iterator[Matched]:
        rows = self._table.read([self._text], None, lambda row, cells: (cells[0], row))
        remaining = checking_coverage(self._index.model, rows)
        blocks = iter(lambda: list(islice(remaining, BLOCK)), [])
        with closing(Runner(self._index.model).stream(self._search, blocks)) as searched:
            for matched in searched:
                warn_of_errors(self._table, [row for row, _, _ in matched])
                self.queries += len(matched)
                self.answered += sum(bool(hits) for _, hits, _ in matched)
                yield from matched

    def _search(self, model: Model, block: list[tuple[str, Row]]) -> list[Matched]:
        texts, rows = zip(*block, strict=True)
        vectors, _, truncated = model.pipeline.encode(texts)
        found = self._index.search_encoded(
            texts, vectors, self._top_k, self._min_score, strict=self._strict
        )
        cut = set(truncated)
        return [(row, found[number], number in cut) for number, row in enumerate(rows)]

    def _fields(self, row: Row) -> dict[str, Any]:
        fields = fields_of(row, self._keys)
        return {key: fields.get(key) for key in self._wanted} if self._wanted else fields

    def objects(self, matched: Iterable[Matched]) -> Iterator[dict[str, Any]]:
        """An object for each query, with its own columns, `hits` and `truncated`."""
        for row, hits, is_cut in matched:
            added = {"hits": [hit.as_json() for hit in hits], "truncated": is_cut}
            own = {key + "_" * (key in added): value for key, value in self._fields(row).items()}
            yield own | added

    def table(
        self, matched: Iterable[Matched], written: Callable[[Any], Any] = as_written
    ) -> tuple[list[str], Iterator[list[Any]]]:
        """A header, and a row for each hit. A query with no hit has a row too."""
        own, keys = self._wanted or self._keys, self._index.metadata_keys
        if not keys and any(entry.metadata is not None for entry in self._index):
            keys = ["metadata"]
        ranked = self._top_k > 1
        names = dict.fromkeys(own)
        added = ["rank"] * ranked + ["score", "id", "text", *keys, *["relevance"] * ranked]
        for name in (*(f"match_{name}" for name in added), "conflict", "truncated"):
            while name in names:
                name += "_"
            names[name] = None

        def cells_of(rank: int, hit: Hit) -> list[Any]:
            return [
                *[rank] * ranked,
                *(hit.score, hit.id, hit.text),
                *map(written, map(hit.columns.get, keys)),
                *[hit.relevance] * ranked,
                *(str(hit.conflict or ""), "yes" if hit.truncated else "no"),
            ]

        def rows() -> Iterator[list[Any]]:
            known, warned = {*self._keys}, False
            is_plain = not (self._table.layout.typed or self._wanted)
            for row, hits, is_cut in matched:
                if is_plain:
                    cells = row.cells
                else:
                    fields = self._fields(row)
                    cells = [written(fields.get(key)) for key in own]
                    if not (warned or known.issuperset(fields)):
                        log.warning("Columns that the first rows lack are only in --json.")
                        warned = True
                if not hits:
                    yield [*cells, *[""] * (len(added) + 1), "yes" if is_cut else "no"]
                for rank, hit in enumerate(hits, 1):
                    yield cells + cells_of(rank, hit)

        return list(names), rows()

    def write(self, matched: Iterable[Matched], out: Path, suffix: str, inputs: list[Path]) -> None:
        with new_file(out, OUTPUT, inputs) as file:
            if suffix in (".json", ".jsonl"):
                write_json(file, suffix, map(as_json_text, self.objects(matched)))
            elif suffix == ".xlsx":
                header, rows = self.table(matched, lambda value: value)
                write_excel(file, self._table.name, chain([header], rows))
            else:
                write_table(file, "csv" if suffix == ".csv" else "tsv", *self.table(matched))
