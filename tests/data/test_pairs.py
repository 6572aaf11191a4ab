import logging

import numpy as np
import pytest

from sba_infer.data import ReadOptions, parse_label, read_pairs
from sba_infer.data.supervision import read_supervision
from sba_infer.errors import InputError

PAIRS = [("怎么退货", "如何退货", 1.0), ("pay now", "NA", 0.0), ("my card", "the card", 1.0)]


def read(path, labels="binary", **options):
    return list(read_pairs(path, ReadOptions(**options), labels=labels))


def written(template, pairs=PAIRS):
    return "".join(
        template.format(a=a, b=b, y=int(y), n=n, n1=n + 1, big=7919 * (n + 3) % 1000 + 10) + "\n"
        for n, (a, b, y) in enumerate(pairs)
    )


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{a},{b},{y}"),
        ("", "{y}\t{a}\t{b}"),
        ("", "{a};{b};{y},0"),
        ("", "{a} | {b} | {y}"),
        ("", "{a}，{b}，{y}"),
        ("", '"{a}", "{b}", "{y}"'),
        ("", "{a},{b},{y},"),
        ("", "{n1}\t{a}\t{b}\t{y}"),
        ("", "{y}\t{a}\t{b}\t{big}"),
        ("May,,\n,,\n", "{a},{b},{y}"),
        ("# a\n# b, c\n", "{a},{b},{y}"),
        ("text1,text2,label\n", "{a},{b},{y}"),
        ("text1,text2,label\n", "{a},{b},{y},"),
        ("text1,text2,label,\n", "{a},{b},{y}"),
        ("LABEL, Sentence B, Sentence A\n", "{y}, {b}, {a}"),
        ("序号,句子1,句子2,是否相似\n", "{big},{a},{b},{y}"),
        (",q1,q2,is_duplicate,comment\n", "{n},{a},{b},{y},checked by Li"),
        ("left,right,label\n", "{a},{b},{y}"),
        ("text1,text2,verdict\n", "{a},{b},{y}"),
        (",0,1,2\n", "{n},{a},{b},{y}"),
        ("sep=^\n", "{a}^{b}^{y}"),
        ("source,target,label\n", "{a},{b},{y}"),
        (",句子1,句子2,標籤\n", "{big},{a},{b},{y}"),
        ("sep=;\ntext1;text2;label\n", "{a};{b};{y}"),
        ("Pairs, May\nRows,3\n\nTexts,,Result\ntext1,text2,label\n", "{a},{b},{y}"),
    ],
)
def test_usual_layouts_give_the_same_pairs(saved, header, template):
    path = saved(header + written(template))
    assert read(path) == read(path, "graded") == PAIRS
    assert read(path, "ignored") == [(a, b, None) for a, b, _ in PAIRS]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (",q1,q2\n17,a,b\n3,c,d\n9,e,g\n", "matching pairs"),
        ("".join(f"{7 * n + 9},a{n} x,b{n} x\n" for n in range(30)), "matching pairs"),
        ("".join(f"a,b,{n // 250 * n / 100}\n" for n in range(400)), "graded pairs"),
        ("".join(f"a,b,{n // 250}\n" for n in range(400)), "labelled pairs"),
        ("label,review,Remarks\n1,hot,seen\n0,cold,checked\n", "groups"),
    ],
    ids=["shuffled index", "ids", "sorted grades", "sorted labels", "notes"],
)
def test_ids_are_no_grades_and_sorting_hides_none(saved, content, kind):
    assert read_supervision(saved(content), ReadOptions(), may_be_texts=False).kind == kind


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_any_line_end_is_read(saved, end):
    assert read(saved(written("{a},{b},{y}").replace("\n", end).rstrip())) == PAIRS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text1,text2,label\n1,0,1\n0,1,0\n", [("1", "0", 1), ("0", "1", 0)]),
        ("NA,null,0\nNone,nan,0\n", [("NA", "null", 0), ("None", "nan", 0)]),
        ("question,answer,0\nhi,hello,1\n", [("question", "answer", 0), ("hi", "hello", 1)]),
        ("还款,还钱,相似\n还款,借钱,不相似\n", [("还款", "还钱", 1), ("还款", "借钱", 0)]),
        ("a,b,1\nc,d,1\ne,f,1\n", [("a", "b", 1), ("c", "d", 1), ("e", "f", 1)]),
        ("a\u2028b,c\x0cd,1\n", [("a\u2028b", "c\x0cd", 1)]),
    ],
)
def test_texts_that_look_like_something_else_stay_texts(saved, content, expected):
    assert read(saved(content)) == expected


@pytest.mark.parametrize("bad", ["maybe", "0.5", ""])
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("header", ["", "text1,text2,label\n"])
@pytest.mark.parametrize("template", ["{a},{b},{y}", "{y},{a},{b}", "{n1},{a},{b},{y}"])
def test_a_bad_label_is_reported_with_its_line(saved, template, header, position, bad):
    names = template.format(a="text1", b="text2", y="label", n1="id") + "\n" if header else ""
    lines = written(template).splitlines(keepends=True)
    lines[position] = written(template.replace("{y}", bad)).splitlines(keepends=True)[position]
    path = saved(names + "".join(lines))
    line = position + 1 + bool(header)
    with pytest.raises(InputError, match=f'data, line {line}: label "{bad}" is not 0 or 1'):
        read(path)
    assert read(path, skip_bad_rows=True) == PAIRS[:position] + PAIRS[position + 1 :]


def test_an_error_escapes_control_characters(saved):
    with pytest.raises(InputError) as caught:
        read(saved("q1,q2,label\nc,d,\x1b[2J\n"))
    assert str(caught.value) == (
        'data, line 2: label "\\x1b[2J" is not 0 or 1. Fix the row, or pass --skip-bad-rows.'
    )


def test_the_log_says_how_the_file_was_read_and_what_was_skipped(saved, caplog):
    caplog.set_level(logging.INFO, "sba_infer.data")
    read(saved("May\nq1;q2;label\na;b;1\nc;d\ne;f;?\n"), skip_bad_rows=True)
    assert [(record.levelname, record.message) for record in caplog.records] == [
        (
            "INFO",
            "data: separated by semicolons, UTF-8, header in line 2; "
            'texts in columns "q1" and "q2", label in "label"',
        ),
        ("WARNING", 'data: skipped 2 bad rows (line 4: "c;d" has 2 cells, not 3)'),
    ]


def test_skipping_every_row_is_an_error(saved):
    with pytest.raises(InputError, match="only bad rows"):
        read(saved("text1,text2,label\na,b,7\n"), skip_bad_rows=True)


def test_graded_labels_are_any_finite_number(saved):
    assert [p.label for p in read(saved("a;b;4,75\nc;d;-2\ne;f;yes\n"), "graded")] == [4.75, -2, 1]
    with pytest.raises(InputError, match='line 2: label "1e999" is not a number'):
        read(saved("q1,q2,score\nc,d,1e999\n"), "graded")


@pytest.mark.parametrize(
    "content", ["a b,c\n", "text1,text2\na b,c\n", "1\ta b\tc\n", "user_query,faqQuestion\na b,c\n"]
)
def test_ignored_labels_may_be_absent(saved, content):
    assert read(saved(content), "ignored") == [("a b", "c", None)]


def test_an_empty_text_is_kept_with_a_warning(saved, caplog):
    assert read(saved("a,b,1\nc,,0\n")) == [("a", "b", 1), ("c", "", 0)]
    assert "kept 1 empty text" in caplog.text


@pytest.mark.parametrize(
    ("content", "labels", "message"),
    [
        ("a,b,c,1\nd,e,g,0\n", "binary", r'several text columns: 1 \("a"\), 2 .*--columns'),
        ("query,doc,comment,label\na,b,c,1\n", "binary", "several text columns"),
        ("a,b,1,0\nc,d,0,1\n", "binary", "label in any of the columns 3 .* 4 .*--columns"),
        ("1,a,b\n2,c,d\n3,e,g\n", "graded", "no label column"),
        ("text1,text2,note\na,b,c\n", "binary", "no label column"),
        ("text1,note,label\na,b,1\n", "binary", "too few text columns"),
        ("a,1\nb,0\n", "ignored", "too few text columns"),
        ("text1,text2\na,b\n", "binary", "Each row needs two texts and a label"),
        ("foo,bar,baz\na,b,1\nc,d,0\n", "binary", "line 1: .*if this is a header"),
        ("foo,bar,baz\na,b,1\nc,d,0\n", "ignored", "a header of unknown names in line 1"),
        ("x7,a,b,1\nx9,c,d,0\n", "binary", r'several text columns: 1 \("x7"\), 2 .*--columns'),
        ("May\na,b,1\nc,d,0\n", "binary", 'line 1: "May" has 1 cell, not 3'),
        ("q1,q2,year\na,b,2020\nc,d,2021\ne,g,2020\n", "graded", "no label column"),
        ("q1,q2\na,b\nq1,q2\nc,d\n", "ignored", "line 3: the header is repeated"),
        ("a,b,1\nq1,q2,label\nc,d,0\n", "binary", 'line 2: label "label"'),
        ("q1,q2\na,b\nc, d,e\n", "ignored", "line 3: .* has 3 cells, not 2"),
        ("a,b,1\nTotal,,1\n", "binary", "line 2: this is a row of totals"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(saved, content, labels, message):
    with pytest.raises(InputError, match=message):
        read(saved(content), labels)


@pytest.mark.parametrize("columns", ["Baz,foo,bar", "baz， FOO，2"])
def test_columns_are_chosen_by_name_or_number(saved, columns):
    path = saved("foo,bar,baz\na,1,b\n")
    assert read(path, columns=columns) == [("b", "a", 1)]
    assert read(path, "ignored", columns=columns) == [("b", "a", None)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("q1,nope,label", 'no column "nope". Its columns are "q1", "q2", "label"'),
        ("0,1,2", 'no column "0"'),
        ("1,2", "must name two texts and a label"),
        ("1,q1,3", "twice"),
        ("1,,3", "empty name"),
    ],
)
def test_a_wrong_columns_option_is_explained(saved, columns, message):
    with pytest.raises(InputError, match=message):
        read(saved("q1,q2,label\na,b,1\n"), columns=columns)


@pytest.mark.parametrize(
    ("label", "values"),
    [
        (
            1.0,
            [
                1,
                1.0,
                True,
                np.True_,
                np.int8(1),
                np.float32(1),
                " 1 ",
                "1,0",
                "１",
                "Yes",
                "是",
                "相关",
            ],
        ),
        (
            0.0,
            [
                0,
                -0.0,
                False,
                np.False_,
                "0.0e0",
                "FALSE",
                "not_duplicate",
                "否",
                "不相似",
                "not_equivalent",
            ],
        ),
        (None, [2, -1, 0.5, float("nan"), None, "", "maybe", "1,000", "1_0", b"1", [1], 10**400]),
    ],
)
def test_labels_in_their_usual_spellings(label, values):
    assert [parse_label(value) for value in values] == [label] * len(values)


@pytest.mark.parametrize("separator", ",;\t")
def test_quoted_cells_hold_separators_quotes_and_line_breaks(saved, separator):
    content = '"a,b","say ""hi""",1\n"two\r\n\r\nlines",c,0\nd,e,?\n'.replace(",", separator)
    expected = [(f"a{separator}b", 'say "hi"', 1), ("two\n\nlines", "c", 0)]
    assert read(saved(content), skip_bad_rows=True) == expected
    with pytest.raises(InputError, match="line 5: label"):
        read("data")


def test_a_tab_file_without_quoting_keeps_every_quote(saved):
    rows = [('"Go," he said', "go", 1), ('"open', 'shut"', 0), ('"whole"', '5" disk', 1)]
    rows += [('"starts', "x", 0), ('ends"', "y", 1)]
    assert read(saved("".join(f"{a}\t{b}\t{y}\n" for a, b, y in rows))) == rows


def test_an_unclosed_quote_is_named_and_every_line_that_it_takes_is_counted(saved, caplog):
    path = saved('q1,q2,label\na,b,1\n"c,d,0\ne,g,1\n"h, i",j,0\nk,l,1\n')
    with pytest.raises(InputError, match="line 3: a quote is not closed"):
        read(path)
    assert read(path, skip_bad_rows=True) == [("a", "b", 1), ("k", "l", 1)]
    assert "skipped 3 bad rows" in caplog.text


def test_a_quoted_cell_may_be_longer_than_the_csv_modules_default(saved):
    assert read(saved(f'"{"x, " * 50_000}x",b,1\n'))[0].a == "x, " * 50_000 + "x"
