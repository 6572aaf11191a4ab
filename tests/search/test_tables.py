"""A file of queries against an index."""

import csv
import io
import json
import tracemalloc
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from sba_infer import Index

ADDED = "conflict", "truncated"


@pytest.fixture
def run(sba, loaded_once):
    Path("faq.csv").write_text(
        "id,question,answer\n7,Where is my parcel?,=Wait\n9,退款,好\n", "utf-8"
    )
    Path("asked.csv").write_text(
        "ticket_id,text\nT1,退款\nT2,is a whale a fish\nT3,where is my parcel?\n", "utf-8"
    )
    sba("index", "base-2", "--data", "faq.csv", "--out", "index")
    return lambda command, *rest, **expected: sba(command, "base-2", *rest, **expected)


def test_each_query_keeps_its_row_and_columns_beside_its_best_hit(run):
    search = "search", "index", "--data", "asked.csv"
    run(*search, "--out", "out.csv")
    run(*search, "--out", "out.csv")
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text("utf-8-sig")))) == [
        ["ticket_id", "text", "match_score", "match_id", "match_text", "match_answer", *ADDED],
        ["T1", "退款", "1.0", "9", "退款", "好", "", "no"],
        ["T2", "is a whale a fish", "", "", "", "", "", "no"],
        ["T3", "where is my parcel?", "1.0", "7", "Where is my parcel?", "'=Wait", "", "no"],
    ]
    run(*search, "--out", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[3][2:4] == (1, 7)
    printed = run(*search, "--top-k", 2, "--min-score", -1).stdout.splitlines()
    assert [line.split("\t")[2] for line in printed] == ["match_rank", *"121212"]


def test_json_lines_have_the_hits_that_a_single_search_gives(run):
    printed = run("search", "index", "--data", "asked.csv", "--json").stdout
    run("search", "index", "--data", "asked.csv", "--out", "out.jsonl")
    assert Path("out.jsonl").read_text("utf-8") == printed
    for number, row in enumerate(map(json.loads, printed.splitlines()), 1):
        hits = json.loads(run("search", "index", row["text"], "--json").stdout)
        assert row == {"ticket_id": f"T{number}", "text": row["text"], **hits, "truncated": False}


def test_a_json_file_is_one_document_and_a_workbook_keeps_its_types(run):
    run("search", "index", "--data", "asked.csv", "--out", "out.json")
    assert [len(row["hits"]) > 0 for row in json.loads(Path("out.json").read_text("utf-8"))] == [
        1,
        0,
        1,
    ]
    book, row = openpyxl.Workbook(), ("退款", datetime(2024, 1, 2), True)
    book.active.append(["text", "day", "open"])
    book.active.append(row)
    book.save("asked.xlsx")
    run("search", "index", "--data", "asked.xlsx", "--out", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][:3] == row


@pytest.mark.parametrize("name", ["out.json", "out.csv"])
def test_the_suffix_decides_even_with_json(run, name):
    search = "search", "index", "--data", "asked.csv", "--out", name
    run(*search)
    expected = Path(name).read_bytes()
    run(*search, "--json")
    assert Path(name).read_bytes() == expected


def test_metadata_that_has_no_keys_is_a_column_too(run, base):
    index = Index(base)
    index.add(["退款"], metadata=["好"])
    index.save("plain")
    header, first, *_ = run("search", "plain", "--data", "asked.csv").stdout.splitlines()
    assert (header.split("\t")[-3], first.split("\t")[-3]) == ("match_metadata", "好")


def test_a_search_replaces_only_its_own_output_and_needs_one_kind_of_query(run):
    run("dedup", "--data", "asked.csv", "--out", "unique.csv")
    for out in ("faq.csv", "asked.csv", "unique.csv"):
        assert (
            "--out" in run("search", "index", "--data", "asked.csv", "--out", out, status=1).stderr
        )
    for wrong in ([], ["a", "--data", "asked.csv"], ["a", "--out", "out.csv"]):
        assert "TEXT" in run("search", "index", *wrong, status=2).stderr


@pytest.mark.slow
def test_queries_stream_in_flat_memory(run, monkeypatch):
    monkeypatch.setattr("sba_infer.jobs.search.BLOCK", 64)
    monkeypatch.setattr("sba_infer.data.source.START_BYTES", 1 << 16)

    def peak(count):
        Path("many").write_text("".join(f"where is order {n:<200}?\n" for n in range(count)))
        tracemalloc.start()
        try:
            run("search", "index", "--data", "many", "--out", "out.jsonl")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4000) < peak(2000) + 200_000
