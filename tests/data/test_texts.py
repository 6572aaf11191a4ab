import pytest

from sba_infer.data import ReadOptions, read_classes, read_every_text, read_texts
from sba_infer.errors import InputError


@pytest.mark.parametrize(
    "lines",
    [
        ["hello"],
        ["hello, world", "good, thanks", "a,b"],
        ["你好，请问,怎么退款", "好的，谢谢,再见"],
        ["I paid 1,000", "I paid 2,500", "I paid 3,000"],
        ["Yes, I do", "No, thanks"],
        ['"open', "middle", 'shut"', '"whole"'],
        ["[urgent] refund", "{name} has paid"],
        ["[1] see above", "more"],
        ["1", "2", "3", "NA"],
        ["0", "1", "1"],
        ["label", "text", "id"],
        ["one\ttwo", "three", "four"],
        ["'=1", "", "after a gap"],
        ["", "second"],
    ],
)
def test_plain_lines_are_read_as_they_are(saved, lines):
    assert list(read_texts(saved("\n".join(lines) + "\n\n \n"))) == lines


@pytest.mark.parametrize(
    "content",
    [
        'text\n"pay, now"\n""\n退款\n',
        "问题\npay, now\n\n退款\n",
        'id,text,label\n7,"pay, now",1\n8,,0\n\n9,退款,1\n',
        ',text\n0,"pay, now"\n1,\n2,退款\n',
        "1\tpay, now\n2\t\n3\t退款\n",
        '17,"pay, now"\n4,\n9,退款\n',
        '"pay, now"\n\n退款\n',
        'May\n\ntext\n"pay, now"\n\n退款\n',
        '# Exported\n# by Li\ntext\n"pay, now"\n\n退款\n',
        'sep=,\ntext\n"pay, now"\n\n退款\n',
        'question,answer\n"pay, now",x\n,z\n退款,w\n',
        '用户,时间,内容\nLi,2024-01-02,"pay, now"\nWu,2024-01-03,\nLi,2024-01-04,退款\n',
        '["pay, now", null, "退款"]',
        '"pay, now"\n""\n"\\u9000\\u6b3e"\n',
        '{"text": "pay, now"}\n{"text": null}\n{"text": "退款"}\n',
        '{"id": 1, "text": "pay, now"}\n{"id": 2, "text": ""}\n{"id": 3, "text": "退款"}\n',
    ],
)
def test_an_empty_cell_keeps_its_place(saved, content):
    assert list(read_texts(saved(content))) == ["pay, now", "", "退款"]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("title,body\na,b\n", '"title", "body"'),
        ("a,b,1\nc,d,0\n", r'1 \("a"\), 2 \("b"\)'),
        ("a\tb\n", r'1 \("a"\), 2 \("b"\)'),
    ],
)
def test_several_text_columns_need_the_columns_option(saved, content, names):
    with pytest.raises(InputError, match=f"several text columns: {names}.*--columns"):
        list(read_texts(saved(content)))
    assert next(read_texts("data", ReadOptions(columns="2"))) == "b"


def test_naming_a_single_column_makes_its_first_line_a_header(saved):
    assert list(read_texts(saved("Asked\na, b\n"), ReadOptions(columns="asked"))) == ["a, b"]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a\nb\n\nc\nd\n", None),
        ("id,q1,q2,label\n1,a,b,yes\n2,c,d,maybe\n", None),
        ("1\ta\tb\t371\n0\tc\td\t92\n", None),
        ("category,review\nx,a\nx,b\ny,c\ny,d\n", None),
        ("q1,q2,note,label\na,b,x,1\nc,d,y,0\n", "q1,q2,label"),
    ],
)
def test_every_text_comes_from_any_kind_of_file(saved, content, columns):
    assert list(read_every_text(saved(content), ReadOptions(columns))) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("label,review\n1,好吃\n1,cold\n01,late\n", ["1", "1", "01"]),
        ("好吃,1\ncold,0\nlate,0\n", ["1", "0", "0"]),
        ("food\t好吃\nfood\tcold\ntime\tlate\n", ["food", "food", "time"]),
        ("问题,所属业务\n好吃,甲\ncold,乙\nlate,丙\n", ["甲", "乙", "丙"]),
        ("id,question,answer\n1,好吃,Thanks\n2,cold,Oh\n3,late,Oh\n", ["Thanks", "Oh", "Oh"]),
        ("question,answer,group\n好吃,x,7\ncold,y,8\nlate,z,8\n", ["7", "8", "8"]),
        ("好吃,review\ncold,spam\nlate,review\n", ["review", "spam", "review"]),
        ("客户问题,所属类别\n好吃,甲\ncold,乙\nlate,丙\n", ["甲", "乙", "丙"]),
        ("标准问,相似问\n味道,好吃\n味道,cold\n时间,late\n", ["味道", "味道", "时间"]),
    ],
)
def test_classes_keep_their_labels_as_written(saved, content, labels):
    expected = list(zip(["好吃", "cold", "late"], labels, strict=True))
    assert list(read_classes(saved(content))) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb,\n", "line 3: the label is empty"),
        ("text,label\na,x\n,y\n", 'line 3: label "y" has no text'),
        ("good,food\nslow,time\n", "could have its label in any.*--columns"),
    ],
)
def test_a_doubtful_class_file_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        list(read_classes(saved(content)))


def test_one_column_as_a_spreadsheet_saves_it_loses_its_quoting(saved):
    content = 'hello\r\n"a, b"\r\n"say ""x"""\r\n"two\nlines"\r\n'
    assert list(read_texts(saved(content))) == ["hello", "a, b", 'say "x"', "two\nlines"]


def test_a_text_over_a_megabyte_is_a_bad_row(saved):
    path = saved("a\n" + "款" * 333_334 + "\nb\n")
    for reader in (read_texts, read_every_text):
        with pytest.raises(InputError, match="line 2: a text is over the limit of 1 MB"):
            list(reader(path))
        assert list(reader(path, ReadOptions(skip_bad_rows=True))) == ["a", "b"]


@pytest.mark.parametrize("header", ["Q,A", "问,答", "question,answer"])
def test_an_faq_gives_its_questions_under_any_usual_header(saved, header):
    path = saved(f"{header}\nHow do I pay?,By card\nWhere is my parcel,On its way\n")
    assert list(read_texts(path)) == ["How do I pay?", "Where is my parcel"]


@pytest.mark.parametrize(
    "header", ["Question*,Answer*", "问题（必填）,答案（选填，不超过500字）", "问题【必填】,回答"]
)
def test_a_templates_notes_do_not_hide_its_header(saved, header):
    assert list(read_texts(saved(f"{header}\nlost my key,Call\nlate,Wait\n"))) == [
        "lost my key",
        "late",
    ]


@pytest.mark.parametrize("content", ['0\nlate\n"lost, I fear"\n', ',0\n0,late\n1,"lost, I fear"\n'])
def test_the_numbers_that_pandas_gives_nameless_columns_are_a_header(saved, content):
    assert list(read_texts(saved(content, "data.csv"))) == ["late", "lost, I fear"]


def test_a_table_with_no_known_names_is_not_read_as_lines(saved):
    for content, name in (
        ('Late,"Hi, help"\nLost,Bye\n', "data"),
        ("Late,Hi\nLost,Bye\n", "a.csv"),
    ):
        with pytest.raises(InputError, match=r"several text columns.*--columns.*--format lines"):
            list(read_texts(saved(content, name)))
    for lines in (["hello, world", "good, thanks"], ["question (about my bill)", 'I said, "go"']):
        assert list(read_texts(saved("\n".join(lines), "a.csv"))) == lines


@pytest.mark.parametrize(
    ("format", "content", "expected"),
    [
        ("lines", "text\na,1\n<html>\n", ["text", "a,1", "<html>"]),
        ("lines", '"a"\n"b"\n', ['"a"', '"b"']),
        ("csv", '"a"\n"b\nc"\n', ["a", "b\nc"]),
        ("tsv", "1,a\n2,c\n", ["1,a", "2,c"]),
        ("jsonl", "12\n1.50\n", ["12", "1.50"]),
        ("markdown", "# Is it free\nNever\n", ["Is it free"]),
    ],
)
def test_the_format_option_settles_it(saved, format, content, expected):
    assert list(read_texts(saved(content), ReadOptions(format=format))) == expected


def test_ratings_are_not_taken_for_the_texts(saved):
    path = saved("Complaint,Review\nMy key is bent,poor\nIt was cold,poor\nI lost a coat,good\n")
    with pytest.raises(InputError, match='several text columns: "Complaint", "Review"'):
        list(read_texts(path))
    assert next(read_classes(path)) == ("My key is bent", "poor")
    assert list(read_texts(saved("shop,review\nCafe,The soup was cold\n"))) == ["The soup was cold"]
