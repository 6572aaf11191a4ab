import json
from pathlib import Path

import openpyxl
import pytest

from sba_infer import Index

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
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_: model)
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


def test_a_rebuild_keeps_an_assigned_floor_for_the_same_model_only(
    sba, index, model, other_model, monkeypatch
):
    index.min_score, index.answer_key = 0.123, "answer"
    index.save("faq")
    for out in ("faq", "copy"):
        sba("index", "m", "--data", "faq/entries.jsonl", "--out", out)
        (rebuilt := Index.load(out, model)).add("more")
        assert (rebuilt.min_score, rebuilt.answer_key) == (0.123, "answer")
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_: other_model)
    other_model.close = lambda: None
    result = sba("index", "m", "--data", "faq/entries.jsonl", "--out", "faq")
    assert "0.123 was assigned for another model" in result.stderr
    assert Index.load("faq", other_model).min_score != 0.123


def test_the_keys_of_a_json_object_are_the_ids(best_hit):
    content = '{"p-7": {"question": "parcel", "n": 1}, "r-2": {"question": "refund", "n": 2}}'
    assert best_hit(content, "refund") == ("r-2", {"n": 2})


def test_hidden_rows_and_columns_stay_out_of_an_index(sba, model):
    book = openpyxl.Workbook()
    for row in ("question answer cost", "refund Yes 12", "draft No 3", "parcel Soon 4"):
        book.active.append(row.split())
    book.active.row_dimensions[3].hidden = book.active.column_dimensions["C"].hidden = True
    book.save("faq.xlsx")
    assert "hidden" in sba("index", "m", "--data", "faq.xlsx", "--out", "faq").stderr
    entries = [entry[1:] for entry in Index.load("faq", model)]
    assert entries == [("refund", {"answer": "Yes"}), ("parcel", {"answer": "Soon"})]


def test_a_long_answer_with_thousands_of_phrasings_is_refused(sba):
    row = {"question": "q", "paraphrases": [f"p {n}" for n in range(5000)], "answer": "x" * 400_000}
    result = sba("index", "m", "--data", write(json.dumps([row])), "--out", "faq", status=1)
    assert "each phrasing has its answer" in result.stderr


@pytest.mark.posix
def test_what_comes_from_a_private_file_is_private(sba):
    Path(write(FAQ)).chmod(0o600)
    sba("index", "m", "--data", "faq.csv", "--out", "faq")
    sba("search", "m", "faq", "--data", write("refund\n", "asked.txt"), "--out", "found.csv")
    assert not any(path.stat().st_mode & 0o077 for path in (Path("faq"), Path("found.csv")))
