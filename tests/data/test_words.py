import pytest

from sba_infer.errors import InputError
from sba_train.dataset.word_lists import read_words

WORDS = ["花呗", "借呗"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            'text\r\n#\n"\n,\n\n 的 \n[\n""\n1,000',
            ["text", "#", '"', ",", "的", "[", '""', "1,000"],
        ),
        ('[\n"\n]\n', ["[", '"', "]"]),
        ("花呗\tnz\n借呗\nApple Pay\tnz\n", [*WORDS, "Apple Pay"]),
        ("花呗 5 n\n借呗 3\n余额宝 nz\nC++ 3\n", [*WORDS, "余额宝", "C++"]),
        ("iPhone 15\nvitamin c\n华为 pro\n", ["iPhone 15", "vitamin c", "华为 pro"]),
        ('的\n","\n""""\n', ["的", ",", '"']),
        ("a,an, the\n", ["a", "an", "the"]),
    ],
)
def test_entries_are_kept_whole(saved, content, words):
    assert read_words(saved(content)) == words


@pytest.mark.parametrize(
    "content",
    [
        "词语,词频,词性\n花呗,5,nz\n借呗,,\n",
        "花呗;nz\r借呗;n\r",
        '"花呗"\t"nz"\n"借呗"\t"n"\n',
        "Stop words\n花呗\n借呗\n",
        "花呗、借呗",
        '[\n"花呗",\n"借呗"]',
        '{"zh": ["花呗"], "more": ["借呗"]}',
        *("花呗\r\n借呗\r\n".encode(name) for name in ("gbk", "utf-16", "utf-16-be", "utf-8-sig")),
    ],
)
def test_a_list_is_read_however_it_was_saved(saved, content):
    assert read_words(saved(content)) == WORDS


@pytest.mark.parametrize("header", [[], [["词语", "词频"]]])
def test_a_list_may_be_a_workbook(tmp_path, header):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [*header, ["花呗", 5], ["借呗", 3]]:
        book.active.append(row)
    book.save(tmp_path / "words")
    assert read_words(tmp_path / "words") == WORDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("我们\n因为\n".encode() + b"\xff\n", "line 3: some bytes are not UTF-8. Save"),
        ("возврат\nзаказ\n".encode("cp1251"), r"usual encoding\. Save it as UTF-8\.$"),
        ("\n \n", "data is empty"),
        ('["a",\n\n"b"', "line 3: this is not valid JSON"),
        ("['a', 'b']", "line 1: this is not valid JSON"),
        ('{"花呗": 5}', "not a list of words"),
        ("花呗,产品\n借呗,产品\n", "line 1: this may be several words"),
    ],
)
def test_a_doubtful_list_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_words(saved(content))
