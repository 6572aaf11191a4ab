import datetime
import decimal
import io
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from sba_infer.data import read_pairs, write_table
from sba_infer.data.records import write_records
from sba_infer.data.writing import as_json_text, write_excel, write_json


def written(format, header, rows):
    stream = io.BytesIO()
    write_table(stream, format, header, rows)
    return stream.getvalue()


def test_csv_has_the_mark_and_line_ends_that_excel_expects():
    data = written("csv", ["text", "score", "note"], [["退款, 谢谢", np.float32(-0.1), None]])
    assert data == '\ufefftext,score,note\r\n"退款, 谢谢",-0.1,\r\n'.encode()


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "＝1", "'=1", "\t1"])
def test_a_formula_is_escaped(text):
    assert written("csv", [text], [[text]]).decode("utf-8-sig") == f"'{text}\r\n" * 2


@pytest.mark.parametrize(
    "text", ["-300", "+44 (0)20 7946", "-5%", "-", "+1.5", "-1e-05", "'tis", "a=b", "'-300"]
)
def test_plain_numbers_and_texts_are_left_alone(text):
    assert written("tsv", ["text"], [[text]]).decode("utf-8-sig") == f"text\r\n{text}\r\n"


def test_json_lines_are_verbatim_and_safe_to_print():
    text = "=退款\x1b\x9b\u2028\ud800"
    row = {"text": text, "score": np.float32(0.5), "match": np.True_, "other": float("nan")}
    write_json(stream := io.BytesIO(), ".jsonl", [as_json_text(row)])
    line = stream.getvalue().decode()
    assert json.loads(line) == {"text": text, "score": 0.5, "match": True, "other": None}
    assert "=退款" in line
    assert line.removesuffix("\n").isprintable()


TEXTS = st.text(",;|\"'=-+@ \t\n\\a1中，", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "tsv"])
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([0, 1])), min_size=1, max_size=4))
def test_what_is_written_is_read_back(saved, format, rows):
    if format == "tsv":  # a cell with both is taken for rows between two stray quotes
        assume(not any({"\t", "\n"} <= {*text} for row in rows for text in row[:2]))
    path = saved(written(format, ["text1", "text2", "label"], rows))
    assert list(read_pairs(path, labels="binary")) == rows


def again(found, suffix, kept=None):
    stream = io.BytesIO()
    write_records(stream, suffix, found, range(len(found.rows)) if kept is None else kept)
    stream.seek(0)
    return stream


def test_rows_are_written_again_unchanged_but_for_formulas(saved, records):
    content = (
        "id,text,note,phone,change\r\n007, late ,  two  ,+33 1 23 45,-7%\r\n8,lost,'=A1,-,1.50\r\n"
    )
    found = records(saved(content + "9,gone,=B2,@x,-2+3\r\n"))
    assert again(found, ".csv").read().decode("utf-8-sig") == content + "9,gone,'=B2,'@x,'-2+3\r\n"
    assert found.fields(0)["note"] == "two"


def test_json_numbers_keep_their_spelling(saved, records):
    line = '{"text": " late ", "a": 0.1000000000000000000007, "b": [2.50, 1e999, NaN], "n": 1%s}\n'
    found = records(saved(line := line % ("0" * 30), "data.jsonl"))
    assert again(found, ".jsonl").read().decode() == line
    assert json.loads(again(found, ".json").read())[0]["text"] == " late "
    assert b",0.1000000000000000000007," in again(found, ".csv").read()


def test_what_a_sheet_cannot_hold_is_written_as_text():
    openpyxl = pytest.importorskip("openpyxl")
    kept = [12, 0.1 + 0.7, True, datetime.datetime(1999, 1, 2)]
    long = [10**15 + 1, decimal.Decimal("1.2345678901234567"), datetime.date(1850, 3, 1), "=1+1"]
    write_excel(stream := io.BytesIO(), "data", [kept, long])
    first, second = openpyxl.load_workbook(stream).active.iter_rows()
    assert [cell.data_type for cell in first] == [*"nnbd"]
    assert [(cell.value, cell.data_type) for cell in second] == [(str(v), "s") for v in long]


@pytest.mark.posix
@pytest.mark.slow
def test_a_workbook_that_finds_no_room_raises_once(python):
    pytest.importorskip("openpyxl")
    code = """if True:
        import gc, io, resource, sys
        from sba_infer.data.writing import write_excel
        sys.unraisablehook = print
        for limit, count in (20_000, 2000), (200, 20):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            try:
                write_excel(io.BytesIO(), "data", [[f"text {n}"] for n in range(count)])
            except OSError as error:
                print(error.strerror)
            gc.collect()
    """
    assert python(code).splitlines() == ["File too large"] * 2


def test_parquet_keeps_its_types_whatever_they_are(tmp_path, records):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "text": arrow.array([*"abcd"], arrow.string_view()),
        "seen": arrow.array([2**48] * 4, arrow.timestamp("ms")),
        "vector": [[1.5]] * 4,
    }
    parquet.write_table(table := arrow.table(columns), tmp_path / "data")
    found = parquet.read_table(again(records(tmp_path / "data"), ".parquet", [0, 2, 3]))
    assert found["text"].to_pylist() == [*"acd"]
    assert found["seen"].equals(table["seen"][:3])
