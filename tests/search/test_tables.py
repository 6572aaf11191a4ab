"""One table against another: a file of queries, and de-duplication against a second file."""

import csv
import io
import json
import tracemalloc
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from sba_infer import Index, deduplicate
from sba_infer.conflicts.numbers import numbers_in
from sba_infer.grouping.boilerplate import without_boilerplate

QUESTIONS = [
    "Where is my parcel?",
    "Cancel my order.",
    "Is there a warranty?",
    "I forgot my password.",
]


@pytest.fixture
def run(sba, loaded_once):
    Path("faq.csv").write_text("id,question,answer\n7,Where is my parcel?,=Wait\n9,退款,好\n")
    Path("asked.csv").write_text(
        "ticket_id,text\nT1,退款\nT2,is a whale a fish\nT3,where is my parcel?\n"
    )
    sba("index", "base-1", "--data", "faq.csv", "--out", "index")
    return lambda command, *rest, **expected: sba(command, "base-1", *rest, **expected)


def test_each_query_keeps_its_row_and_columns_beside_its_best_hit(run):
    search = "search", "index", "--data", "asked.csv"
    run(*search, "--out", "out.csv")
    run(*search, "--out", "out.csv")
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text("utf-8-sig")))) == [
        ["ticket_id", "text", "match_score", "match_id", "match_text", "match_answer"],
        ["T1", "退款", "1.0", "9", "退款", "好"],
        ["T2", "is a whale a fish", "", "", "", ""],
        ["T3", "where is my parcel?", "1.0", "7", "Where is my parcel?", "'=Wait"],
    ]
    run(*search, "--out", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[3][2:4] == (1, 7)
    printed = run(*search, "--top-k", 2, "--min-score", -1).stdout.splitlines()
    assert [line.split("\t")[2] for line in printed] == ["match_rank", *"121212"]


def test_json_lines_have_the_hits_that_a_single_search_gives(run):
    printed = run("search", "index", "--data", "asked.csv", "--json").stdout
    run("search", "index", "--data", "asked.csv", "--out", "out.jsonl")
    assert Path("out.jsonl").read_text() == printed
    for number, row in enumerate(map(json.loads, printed.splitlines()), 1):
        hits = json.loads(run("search", "index", row["text"], "--json").stdout)
        assert row == {"ticket_id": f"T{number}", "text": row["text"], **hits}


def test_a_json_file_is_one_document_and_a_workbook_keeps_its_types(run):
    run("search", "index", "--data", "asked.csv", "--out", "out.json")
    assert [len(row["hits"]) > 0 for row in json.loads(Path("out.json").read_text())] == [1, 0, 1]
    book, row = openpyxl.Workbook(), ("退款", datetime(2024, 1, 2), True)
    book.active.append(["text", "day", "open"])
    book.active.append(row)
    book.save("asked.xlsx")
    run("search", "index", "--data", "asked.xlsx", "--out", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx").active.values)[1][:3] == row


def test_metadata_that_has_no_keys_is_a_column_too(run, base):
    index = Index(base)
    index.add(["退款"], metadata=["好"])
    index.save("plain")
    header, first, *_ = run("search", "plain", "--data", "asked.csv").stdout.splitlines()
    assert (header.split("\t")[-1], first.split("\t")[-1]) == ("match_metadata", "好")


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

    def peak(count):
        Path("many").write_text("".join(f"where is order {n:<200}?\n" for n in range(count)))
        tracemalloc.start()
        try:
            run("search", "index", "--data", "many", "--out", "out.jsonl")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(9000) < peak(3000) + 500_000


def test_dedup_drops_what_another_file_has_and_names_ids_and_clusters(run):
    with Path("asked.csv").open("a") as file:
        file.write("T4,Is a whale a fish\nT5,退款\n")
    options = "--data", "asked.csv", "--against", "faq.csv", "--columns", "text", "--json"
    report = map(json.loads, run("dedup", *options, "--out", "out.csv").stdout.splitlines())
    assert [(r["id"], r["kept_id"], r["kept_file"], r["cluster"]) for r in report] == [
        ("T1", 9, "faq.csv", 1),
        ("T3", 7, "faq.csv", 2),
        ("T4", "T2", "asked.csv", 3),
        ("T5", 9, "faq.csv", 1),
    ]
    assert Path("out.csv").read_text("utf-8-sig") == "ticket_id,text\nT2,is a whale a fish\n"
    assert "is the input" in run("dedup", *options, "--out", "faq.csv", status=1).stderr


def test_dedup_drops_an_faqs_other_phrasings_too(run):
    Path("faq.csv").write_text("question,variants\nWhere is my parcel?,track it|退款\n")
    run("dedup", "--data", "asked.csv", "--against", "faq.csv", "--out", "out.csv")
    assert Path("out.csv").read_text("utf-8-sig") == "ticket_id,text\nT2,is a whale a fish\n"


def test_a_duplicate_says_which_list_its_original_is_in(base):
    kept, (first, second) = deduplicate(base, ["b c", "refund", "B C"], against=["x", "Refund"])
    assert (kept, first, second) == ([0], (1, 1, 1.0), (2, 0, 1.0))
    assert (first.in_against, second.in_against) == (True, False)
    with pytest.raises(TypeError, match="`against` must be a list"):
        deduplicate(base, ["a"], against="a")


def test_texts_whose_numbers_differ_are_never_merged(base):
    texts = [f"where is order {number}" for number in range(600)] + ["Where is order 3?"]
    assert len(deduplicate(base, texts, 0.5).kept) < 10
    assert [row[:2] for row in deduplicate(base, texts, 0.5, same_numbers=True).dropped] == [
        (600, 3)
    ]


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (["3000"], ["借三千元", "3,000", "3k", "three thousand", "３千", "0.3万", "叁仟", "0.3w"]),
        (["3500"], ["三千五", "三千五百"]),
        (["105"], ["一百零五", "one hundred and five"]),
        (["21"], ["twenty-one days", "二十一天"]),
        (["120000"], ["十二万", "12万"]),
        (["2024", "3"], ["二〇二四年三月", "2024/3"]),
        (["3", "2024"], ["3/2024"]),
        (["11"], ["十一点开门", "the eleventh", "11.00"]),
        (["-5", "1.5", "1.5.2"], ["-5 or 1.5 in v1.5.2"]),
        (["007"], ["agent 007"]),
        ([], ["查一下", "登陆", "someone often"]),
    ],
)
def test_numbers_are_read_as_people_write_them(expected, texts):
    assert [list(numbers_in(text)) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    "form",
    [
        "{} Many thanks for your help, and have a lovely day. Written on a small screen.",
        "Dear support team, I hope that this message finds you well. {}",
        "{} this mail and any attachment are confidential and meant for the addressee alone",
        "{}\n此致敬礼！本邮件由系统自动发送，请勿直接回复，祝您生活愉快。",
    ],
)
def test_shared_boilerplate_makes_no_duplicates_and_hides_none(base, form):
    texts = [form.format(text) for text in (*QUESTIONS, "where is my parcel ?")]
    threshold = float(base.score(texts[1], texts[2:4]).min())  # by their scores alone, duplicates
    assert [row[:2] for row in deduplicate(base, texts, threshold).dropped] == [(4, 0)]


@pytest.mark.parametrize("pause", ["，", " "])
def test_a_word_is_not_lost_beside_a_long_signature(base, pause):
    signature = pause.join(["麻烦尽快处理一下", "非常感谢", "祝工作顺利", "本邮件由手机发送"])
    texts = [signature, *(word + pause + signature for word in ("退款", "发票", "投诉", "换货"))]
    threshold = float(base.score(texts[1], texts[:3]).min())
    assert deduplicate(base, texts, threshold).dropped == []


def test_a_question_that_many_ask_is_no_boilerplate():
    texts = [f"{hello} Where is my parcel?" for hello in ("Hi,", "Hello.", "Hey!", "Sorry,")]
    assert all("parcel" in core for core in without_boilerplate(texts).values())
