import io
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from sba_infer.data import read_pairs, write_table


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


@pytest.mark.parametrize("text", ["-300", "+1.5", "-1e-05", "'tis", "a=b", "'-300"])
def test_plain_numbers_and_texts_are_left_alone(text):
    assert written("tsv", ["text"], [[text]]).decode("utf-8-sig") == f"text\r\n{text}\r\n"


def test_json_lines_are_verbatim_and_safe_to_print():
    text = "=退款\x1b\x9b\u2028\ud800"
    row = [text, np.float32(0.5), np.True_, float("nan")]
    line = written("jsonl", ["text", "score", "match", "other"], [row]).decode()
    assert json.loads(line) == {"text": text, "score": 0.5, "match": True, "other": None}
    assert "=退款" in line
    assert line.removesuffix("\n").isprintable()


TEXTS = st.text(",;|\"'=-+@ \t\n\\a1中，", min_size=1, max_size=8).map(str.strip).filter(bool)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl"])
@settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([0, 1])), min_size=1, max_size=4))
def test_what_is_written_is_read_back(saved, format, rows):
    if format == "tsv":  # lines that each have a row's number of tabs are rows with stray quotes
        lines = ["\t".join(map(str, row)).split("\n") for row in rows]
        assume(not any(row[1:] and row[0].count("\t") == row[-1].count("\t") == 2 for row in lines))
    path = saved(written(format, ["text1", "text2", "label"], rows))
    assert list(read_pairs(path, labels="binary")) == rows
