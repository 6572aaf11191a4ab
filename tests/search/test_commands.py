import datetime
import json
import os
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sba_infer import Index
from sba_infer.cli import options as shared_options
from sba_infer.data import ReadOptions
from sba_infer.jobs.dedup import read_records
from sba_infer.storage import is_same_file

FAQ = """id,question,answer
7,How do I get a refund?,"Ask us, by mail."
8,Where is my parcel?,=On its way
9,HOW DO I GET A REFUND?,"Two
lines"
10,怎么修改密码,在设置里
11,Where is my parcel?,Again
"""


@pytest.fixture(autouse=True)
def _loaded_once(model, monkeypatch):
    monkeypatch.setattr(shared_options, "load", lambda *_: model)
    monkeypatch.setattr(model, "close", lambda: None)


def write(content, name="faq.csv"):
    Path(name).write_text(content, encoding="utf-8")
    return name


@pytest.fixture
def best_hit(sba):
    def run(content, query, *options):
        sba("index", "m", "--data", write(content), "--out", "faq", *options)
        hit = json.loads(sba("search", "m", "faq", query, "--json").stdout)["hits"][0]
        assert (hit["text"], hit["score"]) == (query, 1)
        return hit["id"], hit["metadata"]

    return run


@pytest.fixture
def dedup(sba):
    def run(data, out, *options, **expected):
        return sba(
            "dedup", "m", "--data", data, "--out", out, "--threshold", 1, *options, **expected
        )

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("question,answer\nparcel,Soon\nrefund,Yes\n", (1, {"answer": "Yes"})),
        ("答案,问题\n快了,parcel\n可以,refund\n", (1, {"答案": "可以"})),
        ("faq,answer\nparcel,Soon\nrefund,Yes\n", (1, {"answer": "Yes"})),
        ("id,question,comment\n5,parcel,a\n3,refund,b\n", (3, {"comment": "b"})),
        ("Q,A\nparcel,Soon\nrefund,Yes\n", (1, {"A": "Yes"})),
        ("site,text,by\nweb,refund,Ann\n", (0, {"site": "web", "by": "Ann"})),
        ("编号,问题\n005,parcel\n3,refund\n", ("3", None)),
        ("id,question\n3,parcel\n3,refund\n", (1, {"id": "3"})),
        ("user_id,question\n5,parcel\n3,refund\n", (1, {"user_id": "3"})),
        ("question,answer,answer\nrefund,a,b\n", (0, {"answer": "a", "answer_3": "b"})),
        ("where is it, please\nrefund\n", (1, None)),
        (
            '{"id": "3", "text": "refund", "n": [1, null]}\n{"id": 3, "text": "a"}',
            ("3", {"n": [1, None]}),
        ),
        ('{"faq": [{"question": "refund", "n": 1.5}, {"question": "a"}]}', (0, {"n": 1.5})),
    ],
)
def test_an_faq_needs_no_options_and_its_other_columns_come_with_hits(best_hit, content, expected):
    assert best_hit(content, "refund") == expected


def test_columns_name_the_text_and_what_to_carry(best_hit):
    content = "x,y,z\n1st,refund,Yes\n2nd,parcel,Soon\n"
    assert best_hit(content, "refund", "--columns", "y") == (0, {"x": "1st", "z": "Yes"})
    assert best_hit(content, "refund", "--columns", "y,z") == (0, {"z": "Yes"})


def test_an_index_can_be_rebuilt_from_its_own_entries(sba, index):
    index.add(["refund"], ["7"], [[1, "a"]])
    index.save("old")
    sba("index", "m", "--data", "old/entries.jsonl", "--out", "new")
    assert Path("new/entries.jsonl").read_bytes() == Path("old/entries.jsonl").read_bytes()


def test_search_shows_answers_or_says_that_nothing_matches(sba, model):
    sba("index", "m", "--data", write(FAQ), "--out", "faq")
    lines = sba("search", "m", "faq", "怎么修改密码", "--top-k", 1).stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["score", "id", "text", "answer"],
        ["1.0000", "10", "怎么修改密码", "在设置里"],
    ]
    (saved := Index.load("faq", model)).min_score = 0.99
    saved.save("faq")
    weather = ("search", "m", "faq", "what's the weather")
    assert sba(*weather).stdout.startswith("No match")
    assert json.loads(sba(*weather, "--json").stdout) == {"hits": []}
    assert len(sba(*weather, "--min-score", -1).stdout.splitlines()) == 6
    assert "does not exist" in sba("search", "m", "other", "a", status=1).stderr


def test_dedup_reports_each_dropped_row_with_the_one_that_it_repeats(dedup):
    result = dedup(write(FAQ), "out.csv", "--json")
    first, second = map(json.loads, result.stdout.splitlines())
    assert first == {
        "position": 2,
        "duplicate_of": 0,
        "score": 1.0,
        "line": 4,
        "kept_line": 2,
        "text": "HOW DO I GET A REFUND?",
        "kept_text": "How do I get a refund?",
        "cluster": 1,
        "id": 9,
        "kept_id": 7,
    }
    assert (second["line"], second["kept_line"]) == (7, 3)
    assert "Kept 3 of 5 rows" in result.stderr


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("csv", b"\xef\xbb\xbfid,"),
        ("TSV", b"\xef\xbb\xbfid\t"),
        ("txt", b"\xef\xbb\xbfid\t"),
        ("jsonl", b'{"id"'),
        ("json", b"[\n{"),
        ("xlsx", b"PK"),
        ("parquet", b"PAR1"),
    ],
)
def test_dedup_keeps_columns_and_order_in_each_format_and_can_run_again(dedup, suffix, start):
    out = Path(f"out.{suffix}")
    dedup(write("text\nyesterday's\n"), out)
    dedup(write(FAQ), out)
    assert out.read_bytes().startswith(start)
    written = read_records(out, ReadOptions())
    assert [
        written.header,
        *(list(written.fields(n).values()) for n in range(len(written.rows))),
    ] == [
        ["id", "question", "answer"],
        ["7", "How do I get a refund?", "Ask us, by mail."],
        ["8", "Where is my parcel?", "=On its way"],
        ["10", "怎么修改密码", "在设置里"],
    ]


def test_plain_lines_stay_plain_lines(dedup):
    dedup("-", "out.txt", stdin='-a, "b"\n\n-a, "b"\n\nc\n')
    assert Path("out.txt").read_text() == '-a, "b"\n\n\nc\n'


def test_json_keeps_its_types_and_keys_that_come_late(dedup):
    first = {"text": " a ", "n": 1, "s": "1", "more": {"x": [True, None, 1.5]}}
    last = {"text": "b", "late": 2**70}
    rows = [first] * 250 + [last]
    for content in (json.dumps(rows), "\n".join(map(json.dumps, rows))):
        dedup(write(content), "out.json")
        assert json.loads(Path("out.json").read_text()) == [first, last]
    dedup("faq.csv", "out.parquet")
    assert pq.read_table("out.parquet")["n"].to_pylist() == [1, None]


def test_parquet_and_excel_keep_their_types(dedup, sba):
    day = datetime.datetime(2024, 5, 6, 7, 8)
    table = pa.table(
        {
            "text": ["a", "a", "b\x01_x0041_"],
            "n": pa.array([1, 2, None], pa.int8()),
            "at": [day] * 3,
            "vector": [[0.5], [], [1.0]],
        }
    )
    pq.write_table(table, "in")
    dedup("in", "out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in").take([0, 2]))
    dedup("in", "first.xlsx")
    dedup("first.xlsx", "second.xlsx")
    assert list(openpyxl.load_workbook("second.xlsx").active.values)[1] == ("a", 1, day, "[0.5]")
    assert read_records("second.xlsx", ReadOptions()).texts[1][0] == "b\x01_x0041_"
    sba("index", "m", "--data", "in", "--out", "faq")
    hit = json.loads(sba("search", "m", "faq", "a", "--json").stdout)["hits"][0]
    assert hit["metadata"] == {"n": 1, "at": "2024-05-06 07:08:00", "vector": [0.5]}


def test_what_a_format_cannot_hold_is_refused(dedup):
    data = write(f"question,answer\nrefund,{'x' * 40_000}\n")
    assert "does not fit a sheet" in dedup(data, "out.xlsx", status=1).stderr
    assert ".parquet. Use one" in dedup(data, "out.doc", status=1).stderr
    assert "one column" in dedup(data, "out.csv", "--columns", "1,2", status=1).stderr
    assert list(Path().iterdir()) == [Path(data)]


def test_dedup_never_overwrites_its_input_even_if_that_is_an_earlier_output(dedup):
    dedup(write(FAQ), "in.csv")
    before = Path("in.csv").read_bytes()
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    for data, out in (("in", "in"), ("in", "soft"), ("soft", "in"), ("in", "hard")):
        assert "is the input" in dedup(f"{data}.csv", f"{out}.csv", status=1).stderr
    with Path("in.csv").open("rb") as stdin, pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", stdin)
        assert is_same_file(Path("in.csv"), Path("-"))
    assert Path("in.csv").read_bytes() == before


@pytest.mark.parametrize("has_attributes", [True, False])
def test_dedup_replaces_only_its_own_unedited_output(dedup, monkeypatch, has_attributes):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    dedup(write(FAQ), "out.csv")
    dedup(write(FAQ + "12,New,Row\n"), "out.csv")
    with Path("out.csv").open("a") as file:
        file.write("13,My own,Row\n")
    for out in ("out.csv", write(FAQ, "backup.csv")):
        before = Path(out).read_bytes()
        assert "will not be replaced" in dedup("faq.csv", out, status=1).stderr
        assert Path(out).read_bytes() == before
