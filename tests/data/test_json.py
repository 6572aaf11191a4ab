import json

import pytest

from sba_infer.data import ReadOptions, read_pairs, read_texts
from sba_infer.data.supervision import read_supervision
from sba_infer.errors import InputError

NAMES = ["text1", "text2", "label"]
PAIRS = [("怎么退货", 'say "hi"', 1), ("300", "NA", 0)]
RECORDS = [dict(zip(NAMES, pair, strict=True)) for pair in PAIRS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in NAMES}


def read(path, **options):
    return list(read_pairs(path, ReadOptions(**options), labels="binary"))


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
def test_usual_json_shapes_give_the_same_pairs(saved, document):
    for indent in (None, 2):
        assert read(saved(json.dumps(document, indent=indent))) == PAIRS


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


def test_many_empty_values_do_not_make_a_file_empty(saved):
    path = saved('{"text": null}\n' * 300 + '{"text": "late"}')
    assert list(read_texts(path)) == [""] * 300 + ["late"]


def test_json_numbers_are_texts_as_written(saved):
    assert read(saved('{"q1": 1.50, "q2": 300, "label": true}')) == [("1.50", "300", 1)]


@pytest.mark.parametrize("position", [0, 2])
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
        ('[\n["a", "b", 1],\n["c", "d"]]', "row 2: this row has another shape"),
        ('[\n["a", "b", 1]\n]\n[]', "line 4: this is not valid JSON"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), "several lists of rows"),
        ('{"text1": ["a", "b"], "text2": ["c"]}', "different lengths"),
    ],
)
def test_a_broken_json_document_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


INTENTS = {"refund": ["money back", "repay me"], "parcel": ["where is it"], "question": ["may I"]}


def groups(path, **options):
    kind, rows = read_supervision(path, ReadOptions(**options), may_be_texts=False)
    return kind, [row[:2] for row in rows]


def test_lists_under_intents_are_groups(saved):
    expected = [(text, intent) for intent, texts in INTENTS.items() for text in texts]
    assert groups(saved(json.dumps(INTENTS))) == ("groups", expected)
    even = {name: [f"{name} one", f"{name} two"] for name in ("late", "lost", "wrong")}
    assert groups(saved(json.dumps(even)))[1][2] == ("lost one", "lost")


@pytest.mark.parametrize("keys", [("late", "lost"), ("late", "question", "lost")])
def test_lists_of_one_length_may_be_columns_or_intents(saved, keys):
    path = saved(json.dumps({key: [f"{key} one", f"{key} two"] for key in keys}))
    with pytest.raises(InputError, match=r"could be columns or intents.*--columns text,intent"):
        groups(path)
    assert groups(path, columns="text,intent")[1][:2] == [
        ("late one", "late"),
        ("late two", "late"),
    ]
    assert groups(path, columns="late,lost")[1][0] == ("late one", "lost one")


def test_questions_as_keys_are_an_faq(saved, fields):
    path = saved(json.dumps({"Is it free?": "Never", "几点开门": "九点", "Summary": "No"}))
    assert fields(path)[1] == {"question": "几点开门", "answer": "九点"}


@pytest.mark.parametrize(
    "document",
    [{"A-7": "late", "A-9": "lost"}, {"q1": {"text": "late"}, "q2": {"text": "lost"}}],
)
def test_other_keys_are_the_ids(saved, records, document):
    found = records(saved(json.dumps(document)))
    assert (found.ids(), found.texts) == (("id", [*document]), [["late"], ["lost"]])


@pytest.mark.parametrize("first", ['{"code": 500} what is that', '["urgent"] my card', '{"half'])
def test_lines_that_start_like_json_are_lines(saved, first):
    lines = [first, "where is my parcel", "cancel it"]
    assert list(read_texts(saved("\n".join(lines)))) == lines


def test_yaml_takes_the_shapes_of_json(saved):
    path = saved("yes:\n- sure\n- 007\nno:\n- never\n", "intents.yml")
    assert groups(path) == ("groups", [("sure", "yes"), ("007", "yes"), ("never", "no")])
