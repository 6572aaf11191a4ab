import gzip
import io
import os
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sba_infer.data import (
    ReadOptions,
    decoding,
    read_classes,
    read_every_text,
    read_pairs,
    read_texts,
    source,
)
from sba_infer.errors import InputError

CONTENT = "上不了网,网络连不上,1\r\npay,退款 🦜,0\r\n"
PAIRS = [("上不了网", "网络连不上", 1), ("pay", "退款 🦜", 0)]


def read(path, **options):
    return list(read_pairs(path, ReadOptions(**options), labels="binary"))


@pytest.mark.parametrize("mark", ["\ufeff", "\ufeff\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "gb18030"])
def test_a_byte_order_mark_names_the_encoding(saved, encoding, mark):
    assert read(saved((mark + CONTENT).encode(encoding))) == PAIRS


def test_chinese_far_down_decides_the_encoding(saved):
    assert (
        read(saved(("a" * 200 + ",b,1\n").encode() * 1000 + CONTENT.encode("gb18030")))[-2:]
        == PAIRS
    )


def test_a_stray_nul_does_not_make_a_file_utf16(saved):
    assert list(read_texts(saved("refund\0\ncancel it\0\n "))) == ["refund\0", "cancel it\0"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("crème brûlée", "cp1252"),
        ("I don’t – “it’s” late", "cp1252"),
        ("我要一個人", "big5"),
        ("請問如何開發票", "big5"),
        ("請問如何開發票", "utf-16-be"),
        ("返金はいつですか", "cp932"),
    ],
)
def test_usual_encodings_are_found_without_a_mark(saved, text, encoding):
    assert read(saved(f"{text},b,1\n".encode(encoding))) == [(text, "b", 1)]


def test_another_encoding_must_be_named(saved):
    path = saved("Как вернуть заказ,b,1\n".encode(encoding := "cp1251"))
    with pytest.raises(InputError, match="name its encoding with --encoding"):
        read(path)
    assert read(path, encoding=encoding) == [("Как вернуть заказ", "b", 1)]


@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_character_may_lie_across_the_end_of_the_sample(saved, monkeypatch, encoding, shift):
    for module in (source, decoding):
        monkeypatch.setattr(module, "START_BYTES", 300 + shift)
    texts = ["请问我的订单什么时候可以发货"] * 40
    assert list(read_texts(saved("\n".join(texts).encode(encoding)))) == texts


def test_valid_utf8_is_utf8(saved):
    for text in ("café", "«été»", "да", "5 µm ± 2°", "Zoë Dângé-Neçmêrï"):
        assert read(saved(f"{text},b,1\n")) == [(text, "b", 1)]


def test_a_byte_order_mark_outranks_the_option(saved):
    assert read(saved("\ufeff" + CONTENT), encoding="gbk") == PAIRS


@pytest.mark.parametrize("encoding", ["klingon", "hex", "idna"])
def test_an_unknown_encoding_is_refused(saved, encoding):
    with pytest.raises(InputError, match="is not known"):
        read(saved(CONTENT), encoding=encoding)


@pytest.mark.parametrize("content", [CONTENT, "\ufeff" + CONTENT, "café,it’s,1\nb,c,0\n"])
def test_damaged_bytes_are_a_bad_row(saved, content):
    whole = read(saved(content))
    path = saved(content.encode() + b"a\xe4\xb8,b,1\n")
    with pytest.raises(InputError, match="line 3: some bytes are not UTF-8"):
        read(path)
    assert read(path, skip_bad_rows=True) == whole


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_and_standard_input_may_be_gzip(saved, monkeypatch, pack):
    data = pack(CONTENT.encode("gb18030"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert read("-") == read(saved(data)) == PAIRS


@pytest.mark.posix
def test_a_pipe_is_read_by_its_path():
    reading, writing = os.pipe()
    os.write(writing, CONTENT.encode())
    os.close(writing)
    assert read(f"/dev/fd/{reading}") == PAIRS
    os.close(reading)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data is empty"),
        ("\ufeff \r\n\n", "data is empty"),
        ("[]", "data is empty"),
        ("text1,text2,label\n,,\n", "data has a header but no rows"),
        (gzip.compress(CONTENT.encode())[:-6], "data is a damaged gzip file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "data is an old Excel file"),
        (b"PK\x03\x04 cut", "data is a damaged Excel workbook"),
        (b"PK\x05\x06" + bytes(18), r"not an .xlsx workbook.*\.ods, save it as \.xlsx"),
        ("\ufeff<html xmlns:x='excel'><table><tr><td>a,b,1", "data is a web page or XML"),
        ("```csv\na,b,1\n```\n", "data is a Markdown code block"),
        ("version https://git-lfs.github.com/spec/v1\nsize 5\n", "git lfs pull"),
        (bytes(range(256)) * 4, "data is not text"),
    ],
)
def test_a_file_without_rows_is_refused_by_name(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_missing_file_or_a_folder_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        read(tmp_path / "nowhere")
    with pytest.raises(InputError, match=f"{tmp_path.name} is a folder"):
        read(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        ("", "{0},b,1\n", ""),
        ('"a",b,1\n', "{0},b,1\n", ""),
        ("", '["{0}", "b", 1]\n', ""),
    ],
)
def test_memory_does_not_grow_with_the_file(saved, start, row, end):
    def peak(count):
        path = saved(start + row.format("word " * 2000) * count + end)
        tracemalloc.start()
        try:
            assert sum(1 for _ in read_pairs(path, labels="binary")) == count + start.count("\n")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(600) < peak(200) + 500_000


PIECES = [*'\n\n\r\t,,;"""\'[]{}: \0=01a', "text", "label", "q1", "q2", "是", "null", '"text"']


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.binary(), st.booleans())
def test_any_file_is_read_or_refused(saved, content, skip):
    path, options = saved(content), ReadOptions(skip_bad_rows=skip)
    for reader in (
        lambda: read_pairs(path, options, labels="binary"),
        lambda: read_pairs(path, options, labels="ignored"),
        lambda: read_texts(path, options),
        lambda: read_every_text(path, options),
        lambda: read_classes(path, options),
    ):
        message = ""
        try:
            list(reader())
        except InputError as error:
            message = str(error)
        assert not message or (message.startswith("data") and message.isprintable())
