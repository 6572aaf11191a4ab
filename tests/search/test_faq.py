"""An FAQ as people keep it: phrasings, answers that come once, filters, and the floor."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from sba_infer import Index, SbaError
from sba_train.examples import faq

REFUND, SECOND, THIRD = "How do I get a refund?", "I want my money back", "refund please"
PARCEL, TRACK = "Where is my parcel?", "track my order"
FORMS = {
    "a row each": "question,answer\n{0},Write\n{1},Write\n{2},Write\n{3},Wait\n{4},Wait\n",
    "JSON list": '[{{"question": "{0}", "paraphrases": ["{1}", "{2}"], "answer": "Write"}},\n'
    '{{"question": "{3}", "paraphrases": ["{4}"], "answer": "Wait"}}]',
}


@pytest.fixture
def build(sba, base, loaded_once):
    def run(content, *options):
        Path("faq").write_text(content.format(REFUND, SECOND, THIRD, PARCEL, TRACK), "utf-8")
        sba("index", "base-2", "--data", "faq", "--out", "index", *options)
        return Index.load("index", base)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_python_and_the_command_give_the_same_hits_and_each_answer_once(sba, build, form):
    index = build(FORMS[form])
    for query in (THIRD, "where did the package go"):
        found = sba("search", "base-2", "index", query, "--min-score", -1, "--json").stdout
        hits = index.search(query)
        assert json.loads(found)["hits"] == [hit.as_json() for hit in hits]
        assert sorted(hit.metadata["answer"] for hit in hits) == ["Wait", "Write"]


def test_a_row_without_its_answer_is_named(build, caplog):
    build("question,answer\n{0},Write\n{3},\n")
    assert '"answer" is empty in 1 row, such as line 3' in caplog.text


def test_phrasings_share_their_rows_id_and_go_with_it(sba, build, base):
    index = build("id,question,variants,answer\n7,{0},{1}|{2},a\n9,{3},{4},b\n")
    assert index.search(THIRD)[0][:2] == (7, THIRD)
    assert [hit.id for hit in index.search(THIRD)] == [7, 9]
    assert index.get(7) == (7, REFUND, {"question": REFUND, "answer": "a"})
    sba("index", "base-2", "--data", "index/entries.jsonl", "--out", "again")
    assert Path("again/index.json").read_bytes() == Path("index/index.json").read_bytes()
    index.add("new words", 9)
    assert [entry.text for entry in pickle.loads(pickle.dumps(index))][2:] == [THIRD, "new words"]
    index.remove(7)
    assert list(index) == index.get([9]) == [(9, "new words", None)]
    with pytest.raises(SbaError, match="no id 7"):
        index.get(7)


@pytest.fixture
def shop(base):
    index = Index(base)
    values = [
        ("a", "en", 1),
        ("a", "en", True),
        ("", "en", 1.0),
        ("b", "fr", None),
        ("", "zh", "1"),
    ]
    rows = [dict(zip(("answer", "lang", "n"), row, strict=True)) for row in values]
    index.add([REFUND, SECOND, THIRD, PARCEL, TRACK, "no metadata"], metadata=[*rows, None])
    return index


def ids(hits):
    return sorted(hit.id for hit in hits)


def test_grouping_keeps_the_best_of_each_value_and_every_entry_without_one(shop):
    assert ids(shop.search(SECOND, 9, group_by="answer")) == [1, 2, 3, 4, 5]
    shop.remove(1)
    shop.add(["refund"] * 40, metadata=[{"answer": "a"}] * 40)
    assert len(shop.search("refund", 5, group_by="answer")) == 5


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"lang": "en"}, [0, 1, 2]),
        ({"lang": ["fr", "zh", "de"]}, [3, 4]),
        ({"lang": "en", "answer": ""}, [2]),
        ({"n": 1}, [0, 2]),
        ({"n": None}, [3]),
        ({"lang": []}, []),
        ({"n": range(3)}, [0, 2]),
        ({"n": [np.int64(1)]}, [0, 2]),
    ],
)
def test_where_filters_before_the_best_are_taken(shop, where, expected):
    assert ids(shop.search(PARCEL, len(expected) or 1, where=where)) == expected


def test_where_finds_a_value_in_a_list(shop):
    shop.add(["late", "lost"], metadata=[{"lang": ["en", "fr"]}, {"lang": ["zh"]}])
    assert ids(shop.search(PARCEL, where={"lang": "fr"})) == [3, 6]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": {"language": "en"}}, ValueError, '"language", which .* lacks. It has "answer"'),
        ({"group_by": "reply"}, ValueError, '"reply"'),
        ({"where": "lang=en"}, TypeError, "must be a dict"),
        ({"where": {"lang": {"$in": ["en"]}}}, TypeError, "a value or a list"),
        ({"group_by": ["answer"]}, TypeError, "must name a key"),
    ],
)
def test_a_bad_filter_is_named(shop, options, error, message):
    with pytest.raises(error, match=message):
        shop.search("refund", **options)


@pytest.mark.parametrize(
    ("language", "strangers"),
    [
        ("en", ["who won the cup in 1998", "is a whale a fish", "sing me a song", "boil an egg"]),
        ("zh", ["太阳有多大", "唱首歌给我听", "鲸鱼是鱼吗", "鸡蛋煮几分钟"]),
    ],
)
def test_the_floor_turns_strangers_away_and_lets_the_faqs_own_through(base, language, strangers):
    texts = [row.text for row in faq() if row.language == language]
    index = Index(base)
    index.add(texts[::2])
    assert not any(index.search(strangers, min_score=index.min_score))
    assert sum(map(bool, index.search(texts[1::2], min_score=index.min_score))) > 0.4 * len(texts)


def test_the_floor_follows_the_entries_until_it_is_assigned(base, texts, tmp_path):
    index = Index(base)
    index.add(texts[0])
    small = index.min_score
    index.add(texts[1:])
    assert 0.4 < small < index.min_score
    index.save(tmp_path / "index")
    stored = json.loads((tmp_path / "index/index.json").read_text("utf-8"))["min_score"]
    assert stored == Index.load(tmp_path / "index", base).min_score == index.min_score
    index.min_score = 0.25
    index.save(tmp_path / "index")
    for each in (Index.load(tmp_path / "index", base), pickle.loads(pickle.dumps(index))):
        each.remove(range(1, len(texts)))
        assert each.min_score == 0.25
        each.min_score = None
        assert each.min_score == small
    with pytest.raises(ValueError, match="from -1 to 1"):
        index.min_score = 80


def test_a_search_is_measured_by_the_column_that_names_its_answers(sba, build):
    index = build("id,question,variants,answer,topic\n7,{0},{1},Write,shop\n9,{3},{4},Wait,shop\n")
    queries = [(SECOND, 0), (PARCEL, 1), (TRACK, 0), ("is a whale a fish", 1)]
    Path("off").write_text(f"boil an egg\n{REFUND}\n")
    for name, labels in (("answer", ["Write", "Wait"]), ("faq", [7, 9]), ("q2", [REFUND, PARCEL])):
        rows = "".join(f"{query},{labels[n]},shop\n" for query, n in queries)
        Path("test").write_text(f"query,{name},topic\n{rows}")
        options = "--index", "index", "--data", "test", "--off-topic", "off"
        options += ("--columns", f"query,{name}") if name == "faq" else ()
        found = json.loads(sba("evaluate", "base-2", *options, "--json").stdout)
        shares = [found[key] for key in ("right", "wrong", "unanswered", "off_topic_answered")]
        assert (shares, found["top_5"], found["min_score"]) == (
            [0.5, 0.25, 0.25, 0.5],
            1,
            index.min_score,
        )
        assert found["confused"] == [
            {"label": str(labels[0]), "predicted": str(labels[1]), "queries": 1}
        ]
        assert [row["query"] for row in found["misses"]] == [TRACK]
    assert "the index's" in sba("evaluate", "base-2", *options, "--report", "out.html").stdout
    Path("test").write_text("query,answer\nrefund,Unheard of\n")
    assert "no column that names" in sba("evaluate", "base-2", *options, status=1).stderr


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("query,faq_id,topic\n{3},7,shop\n", (1, None, 0)),
        ("faq_id,query,id\n9,{3},7\n7,{0},9\n", (2, None, 1)),
        ("原话,对应\n{4},{3}\n{1},{0}\n", (2, None, 1)),
        ("query,answer\n{3},Wait\nis a whale a fish,\n", (1, 1, 1)),
        ("question,variants,answer\n{0},{1}|{2},Write\n", (3, None, 1)),
        ("query,expected\n{0},repay me\n", (1, None, 1)),
    ],
    ids=[
        "not the topic",
        "not the row's id",
        "unknown names",
        "no answer",
        "an FAQ",
        "same answer",
    ],
)
def test_queries_are_taken_as_people_list_them(sba, build, content, expected):
    build("id,question,answer,topic\n7,{0},Write,shop\n8,repay me,Write,shop\n9,{3},Wait,shop\n")
    Path("test").write_text(content.format(REFUND, SECOND, THIRD, PARCEL, TRACK), "utf-8")
    options = "--index", "index", "--data", "test", "--json"
    found = json.loads(sba("evaluate", "base-2", *options).stdout)
    assert (found["queries"], found.get("off_topic") or None, found["top_1"]) == expected


def test_notes_are_no_off_topic_queries_and_grades_no_matches(sba, build):
    build("question\n{0}\n{3}\n")
    Path("off").write_text("query,note\nboil an egg,seen in the logs\n")
    options = "evaluate", "base-2", "--index", "index", "--data", "test", "--off-topic", "off"
    Path("test").write_text(f"q1,q2\n{SECOND},{REFUND}\n")
    assert json.loads(sba(*options, "--json").stdout)["off_topic"] == 1
    Path("test").write_text(f"q1,q2,score\n{SECOND},{REFUND},4.5\n{SECOND},{PARCEL},0.2\n")
    assert '"4.5" is not 0 or 1' in sba(*options, status=1).stderr


def test_of_labelled_pairs_only_the_matches_are_queries(sba, build):
    build("question\n{0}\n{3}\n")
    Path("test").write_text(f"q1,q2,label\n{SECOND},{REFUND},1\n{SECOND},{PARCEL},0\n")
    found = json.loads(
        sba("evaluate", "base-2", "--index", "index", "--data", "test", "--json").stdout
    )
    assert (found["queries"], found["top_1"]) == (1, 1)


@pytest.mark.parametrize(
    ("content", "pairs"),
    [(FORMS["a row each"], 6), (FORMS["JSON list"], 6), ("text1,text2\n{0},{1}\n{3},{4}\n", 4)],
)
def test_a_model_is_measured_on_groups_and_on_matches_alone(sba, content, pairs):
    Path("test").write_text(content.format(REFUND, SECOND, THIRD, PARCEL, TRACK), "utf-8")
    found = json.loads(sba("evaluate", "base-2", "--data", "test", "--json").stdout)
    assert found["pairs"] == pairs
    assert found["auc"] > 0.7
