"""Excel workbooks and Parquet files."""

import datetime
import gzip
import io
import sys
import zipfile

import pytest

from sba_infer.data import ReadOptions, read_classes, read_pairs, read_texts
from sba_infer.data.number_formats import formatted
from sba_infer.data.records import write_records
from sba_infer.errors import InputError, UnavailableError

NAMES = ["text1", "text2", "label"]
PAIRS = [("怎么退货", 'say "hi"', 1), ("300", "NA", 0)]
MOMENT = datetime.datetime(2024, 1, 5, 9, 30, 15)


def read(path, **options):
    return list(read_pairs(path, ReadOptions(**options), labels="binary"))


def test_a_workbook_is_read_past_notes_titles_and_margins(workbook, caplog):
    rows = [["Pairs"], [], [None, *NAMES], [None, *PAIRS[0][:2], True], [None, 300.0, "NA", 0]]
    assert read(workbook(notes=[["Read me"]], pairs=rows)) == PAIRS
    assert 'read sheet "pairs", and not "notes"' in caplog.text


def test_a_workbook_needs_no_header_and_may_come_through_a_pipe(workbook, monkeypatch):
    data = gzip.compress(workbook(pairs=PAIRS).read_bytes())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-") == PAIRS


def test_a_merged_cell_belongs_to_each_of_its_rows(workbook):
    rows = [["FAQ"], ["问题", "答案"], ["a", "x"], ["b"], ["c", "y"]]
    path = workbook(lambda sheet: [*map(sheet.merge_cells, ["A1:B1", "B3:B4"])], faq=rows)
    assert list(read_classes(path)) == [("a", "x"), ("b", "x"), ("c", "y")]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (731, "00000", "00731"),
        (0.075, "0%", "8%"),
        (0.075, "0.0%", "7.5%"),
        (2.5, '"$"#,##0.00', "$2.50"),
        (-1234567.891, "#,##0.00 [$€-407]", "-1,234,567.89 €"),
        (-1234, "#,##0_);[Red](#,##0)", "(1,234)"),
        (0, "#,##0", "0"),
        (1.5, '0.0#" kg"', "1.5 kg"),
        (5550123, r"000\-0000", "555-0123"),
        (12.5, "0.00E+00", 12.5),
        (0.5, "# ?/?", 0.5),
        (7, "@", 7),
        (MOMENT, "d/m/yy", "2024-01-05"),
        (MOMENT, "yyyy-mm-dd h:mm", "2024-01-05 09:30"),
        (MOMENT.time(), "h:mm:ss", "09:30:15"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00"),
    ],
)
def test_numbers_and_dates_are_as_a_sheet_shows_them(value, number_format, shown):
    assert formatted(value, number_format) == shown


@pytest.mark.parametrize(("number_format", "ids"), [("000", ["007", "012"]), ("0", [7, 12])])
def test_ids_are_as_the_sheet_shows_them(workbook, records, number_format, ids):
    def edit(sheet):
        sheet["A2"].number_format = sheet["A3"].number_format = number_format

    _, found = records(workbook(edit, faq=[["id", "text"], [7, "late"], [12, "lost"]])).ids()
    assert [(id, type(id)) for id in found] == [(id, type(id)) for id in ids]


def hide_and_format(sheet):
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True
    sheet["D2"].number_format = "0%"


ROWS = [
    ["question", "answer", "margin", "tax", "since"],
    ["Is it free?", "Never", "high", 0.2, MOMENT.date()],
    ["Any code?", "STAFF", "low", 1.1 * 3],
    ["Is it far?", "Near"],
]


def test_what_a_sheet_hides_can_be_left_out(workbook, fields, caplog):
    path = workbook(hide_and_format, faq=ROWS)
    assert list(read_texts(path)) == ["Is it free?", "Any code?", "Is it far?"]
    assert fields(path, visible_only=True) == [
        {"question": "Is it free?", "answer": "Never", "tax": "20%", "since": "2024-01-05"},
        {"question": "Is it far?", "answer": "Near", "tax": "", "since": ""},
    ]
    assert "left out 1 hidden row and 1 hidden column" in caplog.text


def test_rows_that_are_written_again_keep_their_formats_and_stay_hidden(workbook, records):
    found = records(workbook(hide_and_format, faq=ROWS))
    write_records(data := io.BytesIO(), ".xlsx", found, [1, 0])
    sheet = pytest.importorskip("openpyxl").load_workbook(data).active
    assert [sheet.row_dimensions[n].hidden for n in (1, 2, 3)] == [False, True, False]
    assert [sheet.column_dimensions[name].hidden for name in "BC"] == [False, True]
    assert (sheet["D3"].value, sheet["D3"].number_format) == (0.2, "0%")
    assert (sheet["E3"].value.date(), sheet["E3"].number_format) == (MOMENT.date(), "yyyy-mm-dd")
    with pytest.raises(InputError, match=r"only an \.xlsx output keeps hidden"):
        write_records(io.BytesIO(), ".csv", found, [0])


def test_a_grade_is_not_rounded_by_its_format(workbook):
    path = workbook(lambda s: setattr(s["C2"], "number_format", "0"), a=[NAMES, ["a", "b", 3.6]])
    assert list(read_pairs(path, labels="graded")) == [("a", "b", 3.6)]


@pytest.mark.parametrize(("cell", "cause"), [("#REF!", "the error #REF!"), ("=A2", "a formula")])
def test_an_error_is_no_text_and_is_carried_as_nothing(workbook, fields, caplog, cell, cause):
    path = workbook(faq=[["question", "answer"], ["a", "fine"], ["b", cell]])
    with pytest.raises(InputError, match=f'row 3: column "answer" holds {cause}'):
        list(read_classes(path))
    assert [row["answer"] for row in fields(path)] == ["fine", ""]
    assert "left empty in 1 row. The first is row 3." in caplog.text


def test_sheets_that_share_a_header_are_one_table(workbook):
    path = workbook(may=[["Pairs"], NAMES, PAIRS[0]], june=[NAMES, PAIRS[1], ["a", "b", 7]])
    with pytest.raises(InputError, match='sheet "june", row 3: '):
        read(path)
    assert read(path, skip_bad_rows=True) == PAIRS
    assert read(path, sheet="May") == PAIRS[:1]
    with pytest.raises(InputError, match=r'no sheet "july"\. It has .*"may", "june"'):
        read(path, sheet="july")


def test_other_sheets_must_be_chosen(workbook):
    with pytest.raises(InputError, match=r'sheets "may", "june", which do not share.*--sheet'):
        read(workbook(may=[NAMES, PAIRS[0]], june=[NAMES[::-1], PAIRS[1][::-1]]))
    sheets = {"may": [NAMES, PAIRS[0]], "june": [["x", "z", "w"], PAIRS[1]]}
    assert read(workbook(**sheets), columns="x,z,w") == PAIRS[1:]
    path = workbook(lambda s: setattr(s, "sheet_state", "hidden"), a=PAIRS[:1], b=PAIRS[1:] * 2)
    assert read(path) == PAIRS[:1]


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            b"</sheetData>",
            b'</sheetData><dataValidations><dataValidation id="x"/></dataValidations>',
        ),
        (b"</sheetData>", b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'),
        (b"</fills>", b"<fill/></fills>"),
        (b'<family val="2"', b'<family val="34"'),
        (b'ref="A1:A2"', b'ref="A1"'),
    ],
    ids=["rules", "a far format", "a fill", "a font", "dimensions"],
)
def test_what_a_sheet_has_beside_its_cells_does_not_matter(workbook, old, new):
    assert list(read_texts(rewritten(workbook(a=[["text"], ["late"]]), old, new))) == ["late"]


def test_a_date_in_chinese_excels_own_format_is_a_date(workbook):
    path = workbook(lambda s: setattr(s["A2"], "number_format", "mm-dd-yy"), a=[["text"], [MOMENT]])
    assert list(read_texts(rewritten(path, b'numFmtId="14"', b'numFmtId="58"'))) == ["2024-01-05"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'<row r="3"', b'<row r="2"', "a row twice"),
        (b'<row r="3"', b'<row r="1048576"', "row 1,048,576 lies below more than the limit"),
        (
            b"schemas.openxmlformats.org/officeDocument/2006/relationships",
            b"purl.oclc.org/ooxml/officeDocument/relationships",
            "Strict Open XML",
        ),
    ],
    ids=["twice", "far", "strict"],
)
def test_a_workbook_that_would_lose_rows_is_refused(workbook, old, new, message):
    with pytest.raises(InputError, match=message):
        list(read_texts(rewritten(workbook(a=[["text"], ["late"], ["lost"]]), old, new)))


def test_parquet_is_read_beside_columns_of_any_type_and_a_cut_file_refused(saved):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "seen": arrow.array([2**62, 1], arrow.timestamp("ns")),
        "due": arrow.array([2**48, 1], arrow.timestamp("ms")),
        "vector": [[1.0], [2.0]],
        "text1": arrow.array(["a", "a"]).dictionary_encode(),
        "text2": [b"b", b"c"],
        "score": arrow.array([3.8, 1], arrow.float32()),
    }
    parquet.write_table(arrow.table(columns), data := io.BytesIO(), row_group_size=1)
    found = read_pairs(saved(data.getvalue()), labels="graded")
    assert list(found) == [("a", "b", 3.8), ("a", "c", 1)]
    with pytest.raises(InputError, match="damaged Parquet file"):
        read(saved(data.getvalue()[:-20]))
    parquet.write_table(arrow.table({"text": ["a", None]}), "data")
    assert list(read_texts("data")) == ["a", ""]


def test_a_missing_package_names_the_extra(workbook, monkeypatch):
    path = workbook(pairs=PAIRS)
    monkeypatch.setitem(sys.modules, "openpyxl.reader.excel", None)
    with pytest.raises(UnavailableError, match="'tables' extra"):
        read(path)
