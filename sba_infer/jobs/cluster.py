"""From a file of queries to its groups: a table that can become an FAQ, and a report."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from sba_infer.data import ReadOptions, write_table
from sba_infer.data.cells import Row
from sba_infer.data.faq import listed, text_and_named_columns
from sba_infer.data.records import fields_of
from sba_infer.data.source import open_source
from sba_infer.data.table import NoRowsError, Table
from sba_infer.data.writing import as_json_text, suffix_of, write_excel, write_json
from sba_infer.errors import InputError
from sba_infer.evaluation.findings import Findings
from sba_infer.evaluation.report import markup
from sba_infer.evaluation.report.page import REPORT, save_report
from sba_infer.grouping.clusters import cluster
from sba_infer.model import Model
from sba_infer.search.index import Index
from sba_infer.storage import Output, new_file

Group = dict[str, Any]  # a row of the table

_OUTPUT = Output("an unedited output of sba cluster", hashed_as="cluster")
_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")
_LOG = re.compile(rb'\{"time": ?"[^"]*", ?"query":')  # how `sba serve --log` begins a line
_CELL_CHARS = 30_000  # a spreadsheet's cell holds little more
_DRAWN, _DRAWN_PHRASINGS = 100, 4


def cluster_file(
    model: Model,
    data: Path,
    reading: ReadOptions,
    threshold: float | None,
    index: Path | None,
    out: Path | None,
    report: Path | None,
) -> list[Group]:
    """Returns the groups, and writes them to `out` and `report` if those are given."""
    inputs = [data, index] if index else [data]
    for kind, path in ((_OUTPUT, out), (REPORT, report)):
        if path:
            kind.check(path, inputs)
    suffix = suffix_of(out, _SUFFIXES) if out else ""
    entries = Index.load(index, model) if index else None
    texts, missed = _read(data, reading)
    groups: list[Group] = []
    for found in cluster(model, texts, threshold).clusters:
        group = {"count": found.count, "question": found.text, "answer": ""}
        if missed:
            group["missed"] = sum(missed[position] for position in found.positions)
        groups.append(group | {"phrasings": found.phrasings[1:]})
    if not groups:
        raise NoRowsError(f"{data} has no text to group.")
    if entries is not None:
        _add_nearest(groups, entries)
    if out:
        with new_file(out, _OUTPUT, inputs) as file:
            _write(file, suffix, groups)
    if report:
        save_report(model, "cluster", inputs, _findings(groups), report)
    return groups


def _read(data: Path, reading: ReadOptions) -> tuple[Sequence[str], Sequence[bool]]:
    """Returns the texts and, for the service's log, whether each one found no match."""
    with open_source(data, None if reading.format else "CSV, JSON Lines or xlsx") as source:
        if is_log := bool(_LOG.match(source.start)) and reading.columns in (None, "query"):
            reading = ReadOptions("query", format="jsonl", skip_bad_rows=True)  # it may end early
        table = Table(source, reading, prose=True, whole_rows=is_log)
        if len(columns := text_and_named_columns(table)) > 1:
            raise InputError("--columns must name one column, the text.")
        rows = table.read(columns, None, lambda row, cells: (cells[0], is_log and _missed(row)))
        texts, missed = zip(*rows, strict=True)
    return texts, missed if is_log else ()


def _missed(row: Row) -> bool:
    hit = fields_of(row, []).get("hit")
    return not isinstance(hit, dict) or bool(hit.get("conflict"))


def _add_nearest(groups: list[Group], index: Index) -> None:
    """A group is answered if `sba search` has a hit with no conflict for its typical phrasing."""
    questions = [group["question"] for group in groups]
    answering, any_score = (index.search(questions, 1, floor) for floor in (index.min_score, None))
    for group, hits, others in zip(groups, answering, any_score, strict=True):
        hit = next(iter(hits or others), None)
        group |= {"answered": any(not each.conflict for each in hits), "nearest_id": hit and hit.id}
        group |= {"nearest_text": hit and hit.text, "nearest_score": hit and round(hit.score, 4)}
        group["phrasings"] = group.pop("phrasings")  # the longest column comes last


def _write(file: BinaryIO, suffix: str, groups: list[Group]) -> None:
    rows = ([*(group | {"phrasings": _in_a_cell(group["phrasings"])}).values()] for group in groups)
    if suffix in (".json", ".jsonl"):
        write_json(file, suffix, map(as_json_text, groups))
    elif suffix == ".xlsx":
        write_excel(file, "The table of groups", [[*groups[0]], *rows])
    else:
        write_table(file, suffix[1:], [*groups[0]], rows)


def _in_a_cell(phrasings: list[str]) -> str:
    """Returns as many as fit, a line each, or as a JSON list if they would be split wrongly."""
    size = 0
    fitting = [text for text in phrasings if (size := size + len(text) + 4) <= _CELL_CHARS]
    return lines if listed(lines := "\n".join(fitting)) == fitting else as_json_text(fitting)


def _findings(groups: list[Group]) -> Findings:
    counts = [group["count"] for group in groups]
    figures = {"texts": sum(counts), "groups": len(groups), "groups_of_one": counts.count(1)}
    if "answered" in groups[0]:
        figures["unanswered_groups"] = sum(not group["answered"] for group in groups)
    parts = [_article(group, counts[0]) for group in groups[:_DRAWN]]
    if counts[_DRAWN:]:
        held = f"{sum(counts[:_DRAWN]):,} of the {sum(counts):,} texts"
        parts.insert(0, markup.note(f"These {_DRAWN} groups hold {held}."))
    return Findings({**figures}, drawn=[markup.section("The largest groups", *parts)])


def _article(group: Group, largest: int) -> str:
    facts = [f"{group['missed']:,} found no match"] if "missed" in group else []
    if "answered" in group:
        verdict = "Answered by" if group["answered"] else "Not answered. The nearest entry is"
        facts.append(f"{verdict}: {group['nearest_text'] or 'none'}")
    colour = "blue" if group.get("answered", True) else "orange"
    bar = f"width:{100 * group['count'] / largest:.1f}%;height:6px;background:rgb(var(--{colour}))"
    others = " · ".join(markup.escaped(text, 80) for text in group["phrasings"][:_DRAWN_PHRASINGS])
    return (
        f'<article><header><b>{group["count"]:,}</b><p style="{bar}"></p></header>'
        f"<div><p><b>{markup.escaped(group['question'])}</b></p><small>{others}</small>"
        f"{''.join(f'<p>{markup.escaped(fact)}</p>' for fact in facts)}</div></article>"
    )
