"""From a data file to one without its duplicates, and a list of those."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sba_infer.data.columns import NoSuchColumnError
from sba_infer.data.faq import Faq, text_and_named_columns
from sba_infer.data.records import Records
from sba_infer.data.table import ReadOptions, open_table
from sba_infer.data.writing import as_json_value, suffix_of, write_records
from sba_infer.errors import InputError
from sba_infer.grouping.duplicates import Deduplicated, Duplicate, Rules, collected, find_duplicates
from sba_infer.model import Model
from sba_infer.search import arguments
from sba_infer.storage import Mark, Output, new_file

Progress = Callable[[Iterable[Duplicate | None]], Iterable[Duplicate | None]]

_OUTPUT = Output("an unedited output of sba dedup", Mark("dedup"))


class DeduplicatedFile(NamedTuple):
    records: Records
    known: Records | None
    result: Deduplicated
    rules: Rules

    def report(self) -> Iterator[dict[str, Any]]:
        """Each dropped row with the one that it repeats. Rows that repeat one row are a cluster."""
        files = [self.records, self.known or self.records]  # by Duplicate.in_against
        ids = [found and found[1] for found in map(Records.ids, files)]
        has_sheets, clusters = any(file.rows[0].sheet for file in files), dict[object, int]()
        for dropped in self.result.dropped:
            (position, original, _), side = dropped, dropped.in_against
            row, kept = self.records.rows[position], files[side].rows[original]
            line = dropped._asdict() | {"line": row.line, "kept_line": kept.line}
            line["text"] = self.records.texts[position][0]
            line["kept_text"] = files[side].texts[original][0]
            line["cluster"] = clusters.setdefault((side, original), len(clusters) + 1)
            if any(ids):
                for name, given, at in (("id", ids[0], position), ("kept_id", ids[side], original)):
                    line[name] = as_json_value(given[at]) if given else None
            if has_sheets:
                line |= {"sheet": row.sheet, "kept_sheet": kept.sheet}
            if self.known:
                line["kept_file"] = files[side].table.name
            yield line


def read_records(data: Path, options: ReadOptions, phrasings: bool = False) -> Records:
    """With `phrasings`, an FAQ's row comes once for each of them."""
    with open_table(data, options, prose=True, whole_rows=True) as table:
        if phrasings:
            faq = Faq(table)
            rows = ((row, [text]) for row, texts in faq.rows() for text in texts)
            return Records(table, faq.question, rows)
        text, *named = text_and_named_columns(table)
        if named:
            raise InputError("--columns must name one column, the text. The others are all kept.")
        return Records(table, text, table.read([text], None, lambda row, cells: (row, cells)))


def deduplicate_file(
    model: Model,
    data: Path,
    against: Path | None,
    out: Path,
    options: ReadOptions,
    rules: Rules,
    progress: Progress,
) -> DeduplicatedFile:
    arguments.check_model(model)
    if against and str(against) == str(data) == "-":
        raise InputError("Standard input can be read only once. Give --against a file.")
    _OUTPUT.check(out, filter(None, (data, against)))
    suffix = suffix_of(out)
    records = read_records(data, options)
    known = _read_other(against, options) if against else None
    texts, others = ([text for (text,) in file.texts] if file else [] for file in (records, known))
    rules = rules.settled(len(texts) + len(others))
    result = collected(progress(find_duplicates(model, texts, others, rules)))
    with new_file(out, _OUTPUT) as file:
        write_records(file, suffix, records, result.kept)
    return DeduplicatedFile(records, known, result, rules)


def _read_other(path: Path, options: ReadOptions) -> Records:
    """The options are about --data. This file takes only --columns, if it has that column."""
    own = ReadOptions(options.columns, skip_bad_rows=options.skip_bad_rows)
    try:
        if own.columns and path.is_file():  # a pipe cannot be read again
            with suppress(NoSuchColumnError):
                return read_records(path, own, phrasings=True)
            own = replace(own, columns=None)
        return read_records(path, own, phrasings=True)
    except InputError as error:
        raise InputError(
            f"{error}\nOf the options, --against takes only --columns, the same as --data. If that "
            'will not do, save the file in UTF-8, with its texts in a column "question".'
        ) from error
