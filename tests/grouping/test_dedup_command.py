"""`sba dedup`: a file in, the kept rows and a list of the dropped ones out."""

import datetime
import json
from pathlib import Path

import pytest

from sba_infer.data import ReadOptions, read_texts

FAQ = """id,question,answer
7,How do I get a refund?,"Ask us, by mail."
8,Where is my parcel?,=On its way
9,HOW DO I GET A REFUND?,"ask us,  by mail."
10,怎么修改密码,在设置里
11,Where is my parcel?,Lost
"""


@pytest.fixture
def dedup(run):
    """Gives the list of drops."""

    def dedup(content, *options, out="out.csv", data="in.csv"):
        if content is not None:
            Path(data).write_text(content, encoding="utf-8")
        result = run("dedup", "--data", data, "--out", out, "--json", *options)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return dedup


def pick(drops, *names):
    return [tuple(drop[name] for name in names) for drop in drops]


def test_a_drop_is_listed_with_its_original_and_needs_the_same_answer(dedup):
    assert dedup(FAQ) == [
        {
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
            "answer": "ask us,  by mail.",
            "kept_answer": "Ask us, by mail.",
        }
    ]
    assert pick(dedup(FAQ, "--columns", "question"), "id") == [(9,), (11,)]


@pytest.mark.parametrize("name", ["input", "label", "答案"])
def test_rows_that_differ_in_a_known_column_are_kept(dedup, name):
    values = [["a"], ["b"], "", ["a"]]
    rows = (json.dumps({"text": "Sum this up", name: value}) for value in values)
    assert pick(dedup("\n".join(rows), data="in.jsonl"), "position", name) == [(3, ["a"])]


def test_each_of_several_columns_must_repeat(dedup):
    rows = [
        "task,passage,note",
        "Translate this,Where is my parcel?,a",
        "Translate this,The printer is jammed,b",
        "Count the vowels,Where is my parcel?,c",
        "Translate this,,d",
        "translate this.,where is my parcel,e",
        "TRANSLATE THIS,,f",
    ]
    drops = dedup("\n".join(rows), "--columns", "task,passage")
    assert pick(drops, "line", "kept_line", "passage", "kept_passage") == [
        (6, 2, "where is my parcel", "Where is my parcel?"),
        (7, 5, "", ""),
    ]
    Path("seen.csv").write_text("passage,task\nwhere is my parcel?,Count the vowels\n")
    drops = dedup(None, "--columns", "task,passage", "--against", "seen.csv")
    assert pick(drops, "line", "kept_file") == [(4, "seen.csv"), (6, "in.csv"), (7, "in.csv")]


def test_checks_can_be_switched_off(dedup):
    texts = "text\nsend $1000 to my landlord\nsend $100 to my landlord\n"
    assert dedup(texts, "--threshold", 0.5) == []
    assert len(dedup(texts, "--threshold", 0.5, "--checks", "none")) == 1


def test_what_another_file_has_is_dropped_with_its_other_phrasings(dedup):
    Path("faq.csv").write_text(
        "id,question,variants\n7,Where is my parcel?,track it|退款\n", "utf-8"
    )
    asked = "ticket_id,text\nT1,退款\nT2,is a whale a fish\nT3,Track it\nT4,Is a whale a fish\n"
    drops = dedup(asked, "--against", "faq.csv", "--columns", "text")
    assert pick(drops, "id", "kept_id", "kept_file") == [
        ("T1", 7, "faq.csv"),
        ("T3", 7, "faq.csv"),
        ("T4", "T2", "in.csv"),
    ]
    assert Path("out.csv").read_text("utf-8-sig") == "ticket_id,text\nT2,is a whale a fish\n"


def test_a_known_column_counts_against_another_file_only_if_that_has_it(dedup):
    Path("seen.csv").write_text("text\nrefund\n")
    rows = "text,answer\nrefund,a\nparcel,a\nparcel,b\nrefund,b\nParcel,b\n"
    assert pick(dedup(rows, "--against", "seen.csv"), "line", "kept_line") == [
        (2, 2),
        (5, 2),
        (6, 4),
    ]
    Path("seen.csv").write_text("text,answer\nrefund,b\n")
    assert pick(dedup(rows, "--against", "seen.csv"), "line") == [(5,), (6,)]


@pytest.mark.parametrize("suffix", ["csv", "TSV", "txt", "jsonl", "json", "xlsx", "parquet"])
def test_each_format_is_written_and_can_be_written_again(dedup, suffix):
    if module := {"xlsx": "openpyxl", "parquet": "pyarrow"}.get(suffix):
        pytest.importorskip(module)
    dedup("text\nyesterday's\n", out=f"out.{suffix}")
    dedup(FAQ, out=f"out.{suffix}")
    answers = list(read_texts(f"out.{suffix}", ReadOptions("answer")))
    assert answers == ["Ask us, by mail.", "=On its way", "在设置里", "Lost"]


def test_plain_lines_stay_plain_lines(run):
    run("dedup", "--data", "-", "--out", "out.txt", stdin='-a, "b"\n\n-a, "b"\n\nc\n')
    assert Path("out.txt").read_text() == '-a, "b"\n\n\nc\n'


def test_json_keeps_its_types_and_keys_that_come_late(dedup):
    first = {"text": " a ", "n": 1, "s": "1", "more": {"x": [True, None, 1.5]}}
    last = {"text": "b", "late": 2**70}
    dedup("\n".join(map(json.dumps, [first] * 250 + [last])), data="in.jsonl", out="out.json")
    assert json.loads(Path("out.json").read_text()) == [first, last]


def test_parquet_keeps_its_types(dedup):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    day = datetime.datetime(2024, 5, 6, 7, 8)
    columns = {"text": ["a", "a", "b"], "n": pa.array([1, 2, None], pa.int8()), "at": [day] * 3}
    pq.write_table(pa.table(columns), "in")
    dedup(None, data="in", out="out.parquet")
    assert pq.read_table("out.parquet").equals(pq.read_table("in").take([0, 2]))


def test_an_input_is_never_overwritten_even_if_it_is_an_earlier_output(dedup, run):
    dedup(FAQ, out="a.csv")
    before = Path("a.csv").read_bytes()
    Path("hard.csv").hardlink_to("a.csv")
    for inputs in (["a.csv"], ["hard.csv"], ["in.csv", "--against", "a.csv"]):
        assert "is the input" in run("dedup", "--data", *inputs, "--out", "a.csv", status=1).stderr
    assert Path("a.csv").read_bytes() == before
