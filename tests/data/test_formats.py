import datetime
import gzip
import io
import json
import sys
import zipfile

import pytest

from sba_infer.data import ReadOptions, read_classes, read_pairs, read_texts
from sba_infer.errors import InputError, UnavailableError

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
        {"code": 0, "message": "ok", "data": {"total": 2, "list": RECORDS}, "cost": 3},
        {"schema": {"fields": [{"name": name} for name in NAMES]}, "data": RECORDS},
        {"title": "May", **COLUMNS},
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


@pytest.mark.parametrize(
    ("document", "texts"),
    [
        ({"code": 0, "message": "ok", "data": ["a", "b"]}, ["a", "b"]),
        ({"message": "ok", "data": {"texts": ["a", "b"]}}, ["a", "b"]),
        ({"query": "all", "results": [{"text": "a"}, {"text": "b"}]}, ["a", "b"]),
        ({"4": "a", "2": "b"}, ["a", "b"]),
        ({"text": "a", "tags": ["x", "y"], "spans": [{"start": 1}, {"start": 2}]}, ["a"]),
        (["a", "", None], ["a", "", ""]),
    ],
)
def test_texts_are_told_from_what_surrounds_them_in_json(saved, document, texts):
    assert list(read_texts(saved(json.dumps(document)))) == texts


def test_wrapped_rows_may_be_many_and_keep_pythons_nan_and_a_last_comma(saved):
    rows = json.dumps([{"text": "x" * 5000, "n": float("nan")}] * 1000)
    assert list(read_texts(saved(f'{{"data": {rows[:-1]},],}}'))) == ["x" * 5000] * 1000


def test_json_lines_are_known_wherever_a_chunk_ends(saved):
    texts = [f"退款 {n}" * 9 for n in range(1500)]
    assert list(read_texts(saved("\n".join(map(json.dumps, texts))))) == texts
    pairs = [("x" * 70_000, "b", 1), ("c", "d", 0)]
    assert read(saved("\n".join(map(json.dumps, pairs)))) == pairs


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


def test_a_workbook_is_read_past_notes_titles_and_margins(workbook, caplog):
    rows = [["Pairs"], [], [None, *NAMES], [None, *PAIRS[0][:2], True], [None, 300.0, "NA", 0]]
    assert read(workbook(notes=[["Read me"]], pairs=rows)) == PAIRS
    assert 'read sheet "pairs", and not "notes"' in caplog.text


def test_a_workbook_needs_no_header(workbook):
    assert read(workbook(pairs=PAIRS)) == PAIRS


def test_a_merged_cell_is_a_title_or_belongs_to_each_of_its_rows(workbook):
    rows = [["FAQ"], ["问题", "答案"], ["a", "x"], ["b"], ["c", "y"], ["d", "z"]]
    found = read_classes(workbook(["A1:B1", "B3:B4"], faq=rows))
    assert list(found) == [("a", "x"), ("b", "x"), ("c", "y"), ("d", "z")]
    assert list(read_texts(workbook(["A1:C1"], faq=[["五月"], ["问题"], ["a"]]))) == ["a"]
    assert read(workbook(["A1:C1"], pairs=[["May"], [], *PAIRS])) == PAIRS


def test_numbers_and_dates_are_texts_as_a_sheet_shows_them(workbook):
    day = datetime.datetime(2024, 1, 5)
    cells = ["text", day.date(), day.replace(hour=9), 1.1 * 3, 13800138000]
    found = read_texts(workbook(texts=[[cell] for cell in cells]))
    assert list(found) == ["2024-01-05", "2024-01-05 09:00:00", "3.3", "13800138000"]


def test_a_formula_that_was_never_calculated_is_no_empty_text(workbook):
    with pytest.raises(InputError, match=r"row 3: .* a formula with no saved value"):
        list(read_texts(workbook(texts=[["text"], ["a"], ["=A2"]])))


def test_named_columns_choose_the_sheet(workbook):
    path = workbook(may=[NAMES, PAIRS[0]], june=[["x", "z", "y"], PAIRS[1]])
    assert read(path, columns="x,z,y") == PAIRS[1:]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_workbook_may_come_through_standard_input(workbook, monkeypatch, pack):
    data = pack(workbook(pairs=PAIRS).read_bytes())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-") == PAIRS


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old, new))
    return path


def test_what_a_sheet_has_beside_its_cells_is_not_parsed(workbook):
    rule = b'<dataValidations><dataValidation id="x" sqref="A1"/></dataValidations>'
    path = rewritten(workbook(a=[["text"], ["late"]]), b"</sheetData>", b"</sheetData>" + rule)
    assert list(read_texts(path)) == ["late"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'<row r="3"', b'<row r="2"', "row 2 twice"),
        (
            b"schemas.openxmlformats.org/officeDocument/2006/relationships",
            b"purl.oclc.org/ooxml/officeDocument/relationships",
            "Strict Open XML",
        ),
    ],
)
def test_a_workbook_that_would_lose_rows_is_refused(workbook, old, new, message):
    with pytest.raises(InputError, match=message):
        list(read_texts(rewritten(workbook(a=[["text"], ["late"], ["lost"]]), old, new)))


def test_two_sheets_of_data_are_refused(workbook):
    with pytest.raises(InputError, match=r'several sheets: "may", "june".*--sheet'):
        read(workbook(may=PAIRS, june=PAIRS))


def test_a_spreadsheet_error_is_not_a_text(workbook):
    with pytest.raises(InputError, match='row 3: column "text2" holds the error #REF!'):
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


def test_parquet_keeps_grades_and_empty_rows_beside_columns_of_any_type(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "seen": arrow.array([2**62, 1], arrow.timestamp("ns")),
        "vector": [[1.0], [2.0]],
        "text1": arrow.array(["a", "a"]).dictionary_encode(),
        "text2": ["b", "c"],
        "score": arrow.array([3.8, 1], arrow.float32()),
    }
    parquet.write_table(arrow.table(columns), path := tmp_path / "data")
    assert list(read_pairs(path, labels="graded")) == [("a", "b", 3.8), ("a", "c", 1)]
    parquet.write_table(arrow.table({"text": ["a", None]}), path)
    assert list(read_texts(path)) == ["a", ""]


def test_a_missing_package_names_the_extra(workbook, monkeypatch):
    path = workbook(pairs=PAIRS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UnavailableError, match="'tables' extra"):
        read(path)
