"""Fuzzes the readers of data files, word lists and word vectors, with atheris.

    python fuzz/tables.py text|excel|words|vectors [libFuzzer's options, as -max_total_time=60]

A file must be read, or refused with one printable line that names it. Parquet is left to pyarrow.
"""

import gc
import inspect
import io
import json
import logging
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import atheris
import openpyxl

from sba_infer import data as tables
from sba_infer.data.supervision import read_supervision
from sba_infer.errors import InputError
from sba_train.dataset.word_lists import read_words
from sba_train.initialization.word_vectors import read_vectors

MODULES = ("sba_infer.data.", "sba_train.initialization.")
NAMES = ["text1", "text2", "label"]
ROWS = [["退款", 'say "hi", Li', 1], ["a\nb", "'=1", 0]]
SHEET = "xl/worksheets/sheet1.xml"
ROW_READERS = [
    lambda path, options: list(tables.read_pairs(path, options, labels="binary")),
    lambda path, options: list(tables.read_pairs(path, options, labels="ignored")),
    lambda path, options: list(tables.read_texts(path, options)),
    lambda path, options: list(tables.read_every_text(path, options)),
    lambda path, options: list(tables.read_classes(path, options)),
    lambda path, options: read_supervision(path, options, may_be_texts=True),
]
OPTIONS = [
    tables.ReadOptions(columns, encoding, skip)
    for columns, encoding in [(None, None)] * 3 + [("1,2,3", None), ("text1", None), (None, "gbk")]
    for skip in (False, True)
]


def workbook_parts():
    book = openpyxl.Workbook()
    for row in [["May"], NAMES, *ROWS, ["=A1", 2.5, True]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(data := io.BytesIO())
    with zipfile.ZipFile(data) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


PARTS = workbook_parts()


def as_workbook(sheet):
    """The sheet's XML is what changes: a changed archive would only fail its checksums."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in (PARTS | {SHEET: sheet}).items():
            archive.writestr(name, content)
    return data.getvalue()


def text_seeds():
    records = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
    documents = [
        records,
        {"code": 0, "data": {"list": records}},
        {"columns": NAMES, "data": ROWS},
        {"text1": {"0": "a"}, "text2": {"0": "b"}},
        {"text": ["a", None], "label": [1, 0]},
    ]
    seeds = [json.dumps(document).encode() for document in documents]
    seeds.append("\n".join(map(json.dumps, records)).encode())
    for format in ("csv", "tsv"):
        tables.write_table(data := io.BytesIO(), format, NAMES, ROWS)
        seeds.append(data.getvalue())
    others = ["sep=;\n# May\n\n1;怎么退货;b;是\n2;c;d;否\n", ',问题\n0,"a, b"\n\n', '"a, b"\nc\n']
    return seeds + [text.encode(name) for text in others for name in ("gbk", "utf-16-le")]


def vector_seeds():
    # Version 12, two numbers a word, skip-gram, one bucket; then one word and the two matrices.
    model = struct.pack(
        "<14id3i2q", 793712314, 12, 2, *[1] * 5, 2, 1, 1, 3, 6, 1, 0, 1, 1, 0, 1, -1
    )
    model += b"a\0" + struct.pack("<qb?2q4f?2q2f", 1, 0, 0, 2, 2, *[0.5] * 4, 0, 1, 2, 1, 1)
    binary = b"2 2\na " + struct.pack("<2f", 1, 2) + b"\nb " + struct.pack("<2f", 3, 4)
    return [model, binary, "2 2\n退 0.5 1\nb c -1 2e-3\n".encode(), b"a\t1\t2\r\n"]


WORD_SEEDS = ["花呗 5 nz\n借呗\tn\n", 'word,n\n"a",3\n', '{"zh": ["的"]}', "a,b、c"]
TARGETS = {
    "text": (text_seeds(), bytes, ROW_READERS),
    "excel": ([PARTS[SHEET]], as_workbook, ROW_READERS),
    "words": ([s.encode() for s in WORD_SEEDS], bytes, [lambda path, _: read_words(path)]),
    "vectors": (vector_seeds(), bytes, [lambda path, _: read_vectors(path, str.split)]),
}


def main():
    seeds, as_file, readers = TARGETS[sys.argv.pop(1)]
    logging.disable()
    # atheris.instrument_imports does not reach the modules of an editable install.
    for function in filter(inspect.isfunction, gc.get_objects()):
        if (function.__module__ or "").startswith(MODULES):
            atheris.instrument_func(function)

    def one(data):
        reader, options = data[:2].ljust(2, b"\0")
        path.write_bytes(as_file(data[2:]))
        message = str(path)
        try:
            readers[reader % len(readers)](path, OPTIONS[options % len(OPTIONS)])
        except InputError as error:
            message = str(error)
        assert str(path) in message
        assert message.isprintable()

    with tempfile.TemporaryDirectory() as folder:
        path, corpus = Path(folder) / "data", Path(folder) / "corpus"
        corpus.mkdir()
        for number, seed in enumerate(seeds):
            for reader in range(len(readers)):
                (corpus / f"{number}-{reader}").write_bytes(bytes([reader, 0]) + seed)
        atheris.Setup([sys.argv[0], "-timeout=10", *sys.argv[1:], str(corpus)], one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
