"""Files whose content leaves something open, and the suffixes and options that settle it."""

import json
import tracemalloc
from pathlib import Path

import pytest

from sba_infer.data import ReadOptions, read_classes, read_pairs, read_texts
from sba_infer.errors import InputError
from sba_infer.jobs.dedup import read_records


@pytest.fixture
def named(tmp_path):
    def save(name, content):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def texts(path, **options):
    return list(read_texts(path, ReadOptions(**options)))


def fields(path, **options):
    records = read_records(Path(path), ReadOptions(**options))
    return [records.fields(position) for position in range(len(records.rows))]


@pytest.mark.parametrize(
    "header",
    [
        "Question*,Answer*",
        "*问题,*答案",
        "问题（必填）,答案（选填，不超过500字）",
        "问题【必填】,回答",
        "Question (required),Answer [optional]",
    ],
)
def test_a_templates_notes_do_not_hide_its_header(saved, header):
    assert texts(saved(f"{header}\nlost my key,Call us\nlate,Wait\n")) == ["lost my key", "late"]


def test_a_note_neither_makes_a_text_a_header_nor_outranks_a_plain_name(saved):
    for note in ("必填", "最多200字"):
        assert texts(saved(f"问题（{note}）\n丢了\n")) == ["丢了"]
    assert texts(saved("question (about my bill)\nlate\n")) == ["question (about my bill)", "late"]
    assert texts(saved("text (French),text\nbonjour,hello\n")) == ["hello"]
    assert texts(saved("摘要（必填）,b\n丢了,x\n"), columns="摘要") == ["丢了"]


@pytest.mark.parametrize(
    ("name", "content", "second"),
    [
        ("data", 'Do you deliver?,"Yes, daily"\nIs it free?,Never\n', ["Yes, daily", "Never"]),
        (
            "data",
            'Late,"Hi,\nwhere is it?\nBye"\nLost,"Hi\nhelp"\n',
            ["Hi,\nwhere is it?\nBye", "Hi\nhelp"],
        ),
        ("data.csv", "Do you deliver?,Daily\nIs it free?,Never\n", ["Daily", "Never"]),
        ("data.csv", "Do you deliver?;Daily\nIs it free?;Never\n", ["Daily", "Never"]),
    ],
)
def test_a_table_with_no_known_names_is_not_read_as_lines(named, name, content, second):
    path = named(name, content)
    with pytest.raises(InputError, match=r"several text columns.*--columns.*--format lines"):
        texts(path)
    assert texts(path, columns="2") == second
    assert texts(path, format="lines") == content.splitlines()


def test_prose_stays_lines_under_a_csv_name_and_in_quotes(named):
    for lines in (["hello, world", "good, thanks"], ['He said, "go"', 'She said, "no, stay"']):
        assert texts(named("data.csv", "\n".join(lines))) == lines


def test_unknown_names_are_no_pair(saved):
    with pytest.raises(InputError, match="line 1: this row looks like the names of columns"):
        list(read_pairs(saved("Summary,Description\nLate,It is late\n"), labels="ignored"))


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("lines", "text\na,1\n<html>\n", ["text", "a,1", "<html>"]),
        ("lines", "<html>\n", ["<html>"]),
        ("lines", '"a"\n"b"\n', ['"a"', '"b"']),
        ("csv", '"a"\n"b\nc"\n', ["a", "b\nc"]),
        ("csv", "1,a\tb\n2,c\td\n", ["a\tb", "c\td"]),
        ("tsv", "1,a\n2,c\n", ["1,a", "2,c"]),
        ("jsonl", "12\n1.50\n", ["12", "1.50"]),
        ("json", "[12]", ["12"]),
    ],
)
def test_the_format_option_settles_it(saved, format, content, expected):
    assert texts(saved(content), format=format) == expected


def test_ratings_are_not_taken_for_the_texts(saved):
    path = saved(
        "Complaint,Review\nMy key does not work,poor\nIt was cold,poor\nI lost a coat,good\n"
    )
    with pytest.raises(InputError, match='several text columns: "Complaint", "Review"'):
        texts(path)
    assert next(read_classes(path)) == ("My key does not work", "poor")
    assert texts(saved("shop,review\nCorner Cafe,The soup was cold again\n")) == [
        "The soup was cold again"
    ]


@pytest.mark.parametrize(
    "first",
    ['{"code": 500} what is that', '["urgent"] my card', '{"a": 1}', "[1, 2] or 3?", '{"half'],
)
def test_lines_that_start_like_json_are_lines(saved, first):
    lines = [first, "where is my parcel", "cancel it"]
    assert texts(saved("\n".join(lines))) == lines


def test_json_lines_of_one_row_keep_their_shape_and_types(named):
    for name in ("one.jsonl", "one"):
        assert list(read_pairs(named(name, '["a", "b", 1]\n'), labels="binary")) == [("a", "b", 1)]
    row = {"ask": "where is it", "n": 3, "price": 1.5, "tags": ["x", "y"]}
    assert fields(named("one.jsonl", json.dumps(row) + "\n")) == [row]
    assert texts(named("one.jsonl", '{"text": "late", "data": {"n": 1}}\n')) == ["late"]
    assert texts(named("one.jsonl", '{"text": "late"}{"text": "lost"}')) == ["late", "lost"]


def test_pandas_numbers_and_a_name_of_ids_are_a_header(saved):
    assert list(read_pairs(saved("0,1\nlate,lost\n"), labels="ignored")) == [("late", "lost", None)]
    assert texts(saved(",0\n0,it is late\n1,it is lost\n")) == ["it is late", "it is lost"]
    assert texts(saved("ticket_id,body\n7,late\n9,lost\n")) == ["late", "lost"]
    assert texts(saved("0,1\nlate,0\nlost,1\n"), columns="1") == ["0", "late", "lost"]


@pytest.mark.slow
def test_objects_with_differing_keys_take_memory_for_their_own_keys(saved):
    def peak(count):
        path = saved(json.dumps([{"text": "a", f"key{n}": n} for n in range(count)]))
        tracemalloc.start()
        try:
            assert fields(path)[-1] == {"text": "a", f"key{count - 1}": count - 1}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) < 5 * peak(1000)


def test_sheets_that_share_a_header_are_one_table(workbook):
    path = workbook(
        rooms=[["Rooms"], ["question", "answer"], ["Is it quiet?", "Yes"]],
        food=[["Answer", "Question"], ["At 7", "When is breakfast?"], ["No", "=A1"]],
    )
    with pytest.raises(InputError, match='sheet "food", row 3: '):
        texts(path)
    assert [list(row.values()) for row in fields(path, skip_bad_rows=True)] == [
        ["Is it quiet?", "Yes"],
        ["When is breakfast?", "At 7"],
    ]
    assert texts(path, sheet="Rooms") == ["Is it quiet?"]
    with pytest.raises(InputError, match=r'no sheet "spa"\. It has .*"rooms", "food"'):
        texts(path, sheet="spa")


def test_sheets_keep_their_unnamed_columns_apart(workbook):
    path = workbook(
        rooms=[[None, "question", None, "answer"], ["a", "Is it quiet?", "b", "Yes"]],
        food=[[None, "answer", None, "question"], ["c", "At 7", "d", "When is breakfast?"]],
    )
    assert list(fields(path)[1].values()) == ["c", "When is breakfast?", "d", "At 7"]


def test_the_titles_of_one_sheet_cost_another_no_rows(workbook):
    rooms = [["Hotel"], ["Rooms"], ["question", "answer"], ["Is it quiet?", "Yes"]]
    path = workbook(rooms=rooms, food=[["question", "answer"], ["Is there tea?", "No"]])
    assert texts(path) == ["Is it quiet?", "Is there tea?"]


def test_a_hidden_sheet_is_read_only_by_name(workbook):
    sheets = {"faq": [["text", "n"], ["old", 1]], "faq 2": [["text", "n"], ["new", 2]]}
    path = workbook(hidden="faq", **sheets)
    assert fields(path) == [{"text": "new", "n": 2}]
    assert texts(path, sheet="faq") == ["old"]


def test_errors_in_carried_cells_are_empty_with_a_warning(workbook, caplog):
    path = workbook(faq=[["question", "answer"], ["a", "fine"], ["b", "#N/A"], ["c", "=A2"]])
    assert [row["answer"] for row in fields(path)] == ["fine", "", ""]
    assert "left empty in 2 rows. The first is row 3." in caplog.text


def test_a_far_formatted_cell_adds_no_rows_to_go_through(workbook, monkeypatch):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.load_workbook((path := workbook(faq=[["text"], ["a"]])).open("rb"))
    book["faq"].cell(1 << 20, 16_384).number_format = "0.00"
    book.save(path)
    monkeypatch.delattr(openpyxl.worksheet._read_only.ReadOnlyWorksheet, "_cells_by_row")
    assert fields(path) == [{"text": "a"}]
