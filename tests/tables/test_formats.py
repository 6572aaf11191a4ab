import json
import sys

import pytest

from sba_infer.errors import InputError, UnavailableError
from sba_infer.tables import ReadOptions, read_pairs, read_texts

NAMES = ["text1", "text2", "label"]
PAIRS = [("怎么退货", 'say "hi"', 1), ("300", "NA", 0)]
RECORDS = [dict(zip(NAMES, pair, strict=True)) for pair in PAIRS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in NAMES}


def read(path, **options):
    return list(read_pairs(path, ReadOptions(**options), labels="binary"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        RECORDS,
        PAIRS,
        [NAMES, *PAIRS],
        [dict(reversed(record.items())) | {"tags": ["x"]} for record in RECORDS],
        {"version": 2, "data": RECORDS},
        {"columns": NAMES, "index": [0, 1], "data": PAIRS},
        COLUMNS,
        {name: dict(enumerate(cells)) for name, cells in COLUMNS.items()},
        dict(enumerate(RECORDS)),
    ],
)
def test_usual_json_shapes_give_the_same_pairs(saved, document, indent):
    assert read(saved(json.dumps(document, indent=indent))) == PAIRS


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_objects_may_follow_one_another(saved, indent, count):
    content = "".join(json.dumps(record, indent=indent) + "\r\n" for record in RECORDS[:count])
    assert read(saved(content)) == PAIRS[:count]


def test_json_numbers_are_texts_as_written(saved):
    assert read(saved('{"q1": 1.50, "q2": 300, "label": true}')) == [("1.50", "300", 1)]


def test_a_long_json_array_is_read_across_chunks(saved):
    texts = [f"文本 \\ {n}" * (n % 9 + 1) for n in range(8000)]
    assert list(read_texts(saved(json.dumps(texts)))) == texts


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"text1": "a", "text2', "this is not valid JSON"),
        ('{"text1": "a", "label": 1}', 'column "text2" is missing'),
        ('{"text1": ["a"], "text2": "b", "label": 1}', 'column "text1" holds'),
        ('{"text1": ' + "[" * 100 + "]" * 100 + "}", "the JSON is nested more than 64"),
        ('{"text1": ' + "[" * 30_000, "the JSON is nested more than 64"),
    ],
    ids=["cut", "missing key", "list", "deep", "very deep"],
)
def test_a_bad_json_line_is_a_bad_row(saved, bad, message, position):
    lines = list(map(json.dumps, RECORDS))
    lines.insert(position, bad)
    path = saved("\n".join(lines))
    with pytest.raises(InputError, match=f"line {position + 1}: {message}"):
        read(path)
    assert read(path, skip_bad_rows=True) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n["a", "b", 1],\n["c", "d", 0]\n', "line 4: this is not valid JSON"),
        ('[\n["a", "b", 1],\n["c", "d"]]', "row 2: it has 2 values, not 3"),
        ('[\n["a", "b", 1]\n]\n[]', "line 4: there is more after"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "several lists of rows"),
        ('{"text1": ["a", "b"], "text2": ["c"]}', "different lengths"),
        ("// pairs\n" + json.dumps(RECORDS), "a comment"),
    ],
)
def test_a_broken_json_document_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")

    def save(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book")
        return tmp_path / "book"

    return save


def test_a_workbook_is_read_past_notes_titles_and_margins(workbook, caplog):
    rows = [["Pairs"], [], [None, *NAMES], [None, *PAIRS[0][:2], True], [None, 300.0, "NA", 0]]
    assert read(workbook(notes=[["Read me"]], pairs=rows)) == PAIRS
    assert 'read sheet "pairs", and not "notes"' in caplog.text


def test_a_workbook_needs_no_header(workbook):
    assert read(workbook(pairs=PAIRS)) == PAIRS


def test_two_sheets_of_data_are_refused(workbook):
    with pytest.raises(InputError, match='several sheets: "may", "june"'):
        read(workbook(may=PAIRS, june=PAIRS))


def test_a_spreadsheet_error_is_not_a_text(workbook):
    with pytest.raises(InputError, match='row 3: column "text2" holds "#REF!"'):
        read(workbook(pairs=[NAMES, PAIRS[0], ["a", "#REF!", 1]]))


def test_parquet_is_read_and_a_cut_file_refused(saved):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = COLUMNS | {"text2": [text.encode() for text in COLUMNS["text2"]], "v": [[1], [2]]}
    buffer = arrow.BufferOutputStream()
    parquet.write_table(arrow.table(columns), buffer, row_group_size=1)
    data = buffer.getvalue().to_pybytes()
    assert read(saved(data)) == PAIRS
    with pytest.raises(InputError, match="damaged Parquet file"):
        read(saved(data[:-20]))


def test_a_missing_package_names_the_extra(workbook, monkeypatch):
    path = workbook(pairs=PAIRS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UnavailableError, match="'tables' extra"):
        read(path)
