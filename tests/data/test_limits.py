"""Each stated limit, met in a process that has little memory and CPU time."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import pytest

MEMORY, SECONDS = 1 << 30, 60
CHILD = f"""if True:
    import resource, sys
    from sba_infer import SbaError
    from sba_infer.data import ReadOptions
    from sba_infer.data.supervision import read_supervision
    resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY}, {MEMORY}))
    resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
    for path in sys.argv[2:]:
        try:
            if sys.argv[1] == "vectors":
                from sba_train.initialization.word_vectors import read_vectors
                read_vectors(path, str.split)
            else:
                read_supervision(path, ReadOptions(), may_be_texts=False)
        except SbaError as error:
            print(error)
"""
ROW = "has more than the limit of 4,000,000 characters"
UNPACKED = "unpacks to more than 64 MB"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits"),
]


@pytest.fixture
def refuse(python, tmp_path):
    """Reads each case's file, and expects its message. One process has the caps for them all."""

    def run(cases, reader="pairs"):
        for name, (make, _) in cases.items():
            content = make()
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        # Each of NumPy's threads would claim a buffer that counts as memory.
        said = python(CHILD, reader, *cases, OPENBLAS_NUM_THREADS="1").splitlines()
        for (name, (_, message)), line in zip(cases.items(), said, strict=True):
            assert line.startswith(name)
            assert message in line
            (tmp_path / name).unlink()

    return run


TEXT_FILES = {
    "endless line": (lambda: "a,b,1\n" + "x" * 5_000_000, f"line 2: it {ROW}"),
    "endless quote": (lambda: 'q1,q2\na,b\n"' + "c,d\n" * 9999, "line 3: a quote is not closed"),
    "empty rows": (lambda: "a" + "\n" * 900_000 + "b", "100,000 empty rows"),
    "CSV columns": (lambda: "a," * 17_000, "limit of 16,384 columns"),
    "JSON columns": (lambda: "[[" + "1," * 2000 + "1]]", "limit of 1,000 keys or columns"),
    "keys": (
        lambda: json.dumps([{f"{n}.{k}": 1 for k in range(9)} for n in range(200)]),
        "1,000 k",
    ),
    "deep array": (lambda: "[" * 900_000, "nested more than 64"),
    "deep.yml": (lambda: "[" * 99 + "]" * 99, "limit of 64 levels"),
    "long.md": (lambda: "# a\n" * 60_000, "limit of 50,000 lines"),
    "long answer": (
        lambda: f"question,variants,answer\na,{'|'.join(map(str, range(5000)))},{'x' * 50_000}",
        "limit of 64 MB once each phrasing has its answer",
    ),
    "gzip": (lambda: gzip.compress((b"a" * 50_000 + b",b,1\n") * 20) * 70, UNPACKED),
    "gzip of rows": (lambda: gzip.compress(b"a\n" * 500_000), "more than 200,000 rows"),
    "gzip of cells": (lambda: gzip.compress(b"[[" + b"[]," * 1_100_000), "1,000,000 cells"),
}


def test_text_past_a_limit_is_refused(refuse):
    refuse(TEXT_FILES)


def test_a_line_that_never_ends_is_refused_from_a_pipe(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    endless = "import sys\nwhile True: sys.stdout.write('x' * 65536)"
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", endless], **quiet) as feed:
        command = [sys.executable, "-c", CHILD, "pairs", "-"]
        said = subprocess.check_output(command, stdin=feed.stdout, text=True, timeout=120)
    assert f"standard input, line 1: it {ROW}" in said


def workbook_with(rows, before=""):
    pytest.importorskip("openpyxl").Workbook().save(blank := io.BytesIO())
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'{before}<worksheet xmlns="{space}"><sheetData>{rows}</sheetData></worksheet>'
    with zipfile.ZipFile(blank) as old, zipfile.ZipFile(data := io.BytesIO(), "w") as new:
        for name in old.namelist():
            content = sheet if "sheet1" in name else old.read(name)
            new.writestr(name, content, zipfile.ZIP_DEFLATED, 1)
    return data.getvalue()


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
DOCTYPE = f'<!DOCTYPE w [<!ENTITY e0 "x">{ENTITIES}]>'
WORKBOOKS = {
    "expands": (lambda: workbook_with(" " * 64_000_001), UNPACKED),
    "entities": (lambda: workbook_with("&e9;", DOCTYPE), "damaged Excel workbook"),
    "columns": (
        lambda: workbook_with(f"<row>{'<c><v>1</v></c>' * 17_000}</row>"),
        "16,384 columns",
    ),
    "cells": (lambda: workbook_with(f"<row>{'<c/>' * 1_000_000}</row>"), "1,000,000 cells"),
}


def test_a_workbook_past_a_limit_is_refused(refuse):
    refuse(WORKBOOKS)


def parquet_repeating(text, count):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    texts = arrow.DictionaryArray.from_arrays([0] * count, [text])
    table = arrow.table({"text1": texts, "text2": ["b"] * count, "label": [1] * count})
    options = {"store_schema": False, "write_statistics": False, "write_batch_size": count}
    parquet.write_table(table, data := io.BytesIO(), compression="zstd", **options)
    return data.getvalue()


def test_parquet_that_expands_is_refused(refuse):
    long = (lambda: parquet_repeating("x" * 3_000_000, 200), UNPACKED)
    refuse({"long": long, "many": (lambda: parquet_repeating("x" * 900_000, 5000), UNPACKED)})


def test_the_header_of_word_vectors_claims_no_memory(refuse):
    entry = b"word " + bytes(40)
    many = (lambda: b"999999999999 4096\n" + entry, "breaks off at vector 1 ")
    wide = (lambda: b"5 999999999\n" + entry, "limit of 4,096")
    refuse({"many": many, "wide": wide}, "vectors")
