"""From a data file to one without its duplicates, and a list of those."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sba_infer.data.columns import NoSuchColumnError, distinguishing_columns
from sba_infer.data.faq import Faq, text_and_named_columns
from sba_infer.data.records import Records, write_records
from sba_infer.data.table import ReadOptions, open_table
from sba_infer.data.writing import as_json_value, as_written, suffix_of
from sba_infer.errors import InputError, quoted
from sba_infer.grouping.duplicates import Deduplicated, Progress, Rules, find_duplicates
from sba_infer.model import Model
from sba_infer.search import arguments
from sba_infer.storage import Output, new_file

log = logging.getLogger(__name__)

_OUTPUT = Output("an unedited output of sba dedup", hashed_as="dedup")


class Compared:
    """A file's rows, and the columns that are compared besides the first text.

    With `phrasings`, an FAQ's row comes once for each of them, and no other column is compared.
    """

    def __init__(self, path: Path, options: ReadOptions, phrasings: bool = False) -> None:
        with open_table(path, options, prose=True, whole_rows=True) as table:
            if phrasings:
                texts, equal = [(faq := Faq(table)).question], []
                rows: Any = ((row, [text]) for row, own in faq.rows() for text in own)
            else:
                texts = text_and_named_columns(table)
                equal = [] if table.requested else distinguishing_columns(table)
                rows = table.read(texts, None, lambda *both: both)
            self.records = records = Records(table, texts[0], rows)
        self.similar = [records.names[position] for position in texts[1:]]
        # Without --columns, those that are known as an answer, an input or a label.
        self.equal = [records.names[position] for position in equal if position not in texts]

    def labels(self, names: list[str]) -> list[Hashable]:
        """Returns what a row must share with its duplicate. A hidden row removes no visible one."""
        labels: list[Hashable] = [row.hidden for row in self.records.rows]
        for n, hidden in enumerate(labels if names else ()):
            cells = map(as_written, map(self.records.fields(n).get, names))
            labels[n] = (hidden, *(" ".join(cell.casefold().split()) for cell in cells))
        return labels


class DeduplicatedFile(NamedTuple):
    own: Compared
    known: Compared | None
    result: Deduplicated
    rules: Rules

    def report(self) -> Iterator[dict[str, Any]]:
        """Yields each dropped row with the one that it repeats, whose duplicates are a cluster."""
        own = self.own.records
        files = [own, (self.known or self.own).records]  # by Duplicate.in_against
        ids = [found and found[1] for found in map(Records.ids, files)]
        has_sheets, clusters = any(file.rows[0].sheet for file in files), dict[object, int]()
        for dropped in self.result.dropped:
            (position, original, _), side = dropped, dropped.in_against
            row, kept = own.rows[position], files[side].rows[original]
            line = dropped._asdict() | {"line": row.line, "kept_line": kept.line}
            line |= {"text": own.texts[position][0], "kept_text": files[side].texts[original][0]}
            line["cluster"] = clusters.setdefault((side, original), len(clusters) + 1)
            if any(ids):
                for name, given, at in (("id", ids[0], position), ("kept_id", ids[side], original)):
                    line[name] = as_json_value(given[at]) if given else None
            if has_sheets:
                line |= {"sheet": row.sheet, "kept_sheet": kept.sheet}
            if self.known:
                line["kept_file"] = files[side].table.name
            for column in self.own.similar + self.own.equal:
                name = column + "_" * (column in line)
                line[name] = as_json_value(own.fields(position).get(column))
                line[f"kept_{name}"] = as_json_value(files[side].fields(original).get(column))
            yield line


def deduplicate_file(
    model: Model,
    data: Path,
    against: Path | None,
    out: Path,
    reading: ReadOptions,
    progress: Progress,
    **options: Any,
) -> DeduplicatedFile:
    """Writes the rows that are kept. The `options` are those of `Rules.of`."""
    arguments.check_model(model)
    if against and str(against) == str(data) == "-":
        raise InputError("Standard input can be read only once. Give --against a file.")
    _OUTPUT.check(out, filter(None, (data, against)))
    suffix, own = suffix_of(out), Compared(data, reading)
    if own.equal:
        names = " and ".join(map(quoted, own.equal))
        log.info("A duplicate must have the same %s too. To choose, pass --columns.", names)
    known = _read_other(against, reading, bool(own.similar)) if against else None
    rows, others = ([*map(tuple, file.records.texts)] if file else [] for file in (own, known))
    rules = Rules.of(model, len(rows) + len(others), **options)

    shared = [name for name in own.equal if not known or name in known.records.keys]
    labels = (known.labels(shared) if known else []) + own.labels(shared)
    result = find_duplicates(model, others + rows, labels, len(others), rules, progress)
    if shared != own.equal:  # among themselves, the rows also go by the columns that it lacks
        dropped, labels = [d for d in result.dropped if d.in_against], own.labels(own.equal)
        for duplicate in dropped:
            labels[duplicate.position] = object()  # it is then compared with nothing
        dropped += find_duplicates(model, rows, labels, 0, rules, progress).dropped
        kept = {*range(len(rows))}.difference(duplicate.position for duplicate in dropped)
        result = Deduplicated(sorted(kept), sorted(dropped))
    with new_file(out, _OUTPUT, [data]) as file:
        write_records(file, suffix, own.records, result.kept)
    return DeduplicatedFile(own, known, result, rules)


def _read_other(path: Path, options: ReadOptions, several: bool) -> Compared:
    """Reads --against. Of the options it takes only --columns, and may lack a single one."""
    own = ReadOptions(options.columns, skip_bad_rows=options.skip_bad_rows)
    try:
        if own.columns and not several and path.is_file():  # a pipe cannot be read again
            with suppress(NoSuchColumnError):
                return Compared(path, own, phrasings=True)
            own = replace(own, columns=None)
        return Compared(path, own, phrasings=not several)
    except InputError as error:
        raise InputError(
            f"{error}\nOf the options, --against takes only --columns, the same as --data. If that "
            'will not do, save the file in UTF-8, with its texts in a column "question".'
        ) from error
