"""The order of hits: by answers, by shared words, and by conflicts."""

import copy
import csv
import io
import json
import random
from pathlib import Path

import pytest

from sba_infer import Index
from sba_infer.errors import TruncationWarning
from sba_train.examples import faq

OPENING = (
    "Good morning, I am writing to you again about the matter that we spoke of last week. " * 9
)


def indexed(model, texts, answers=None):
    index = Index(model)
    index.add(texts, metadata=[{"answer": answer} for answer in answers or texts])
    index.answer_key = "answer" if answers else None
    return index


@pytest.mark.parametrize("has_answers", [False, True])
@pytest.mark.parametrize(
    ("entry", "query"),
    [
        ("Which bag fits the VC-{}?", "what bag goes in a vc{}"),
        ("What does error E{} mean?", "meaning of error code E{}"),
        ("空调显示F{}是什么故障", "空调出现f{}是什么意思"),
    ],
)
def test_among_similar_codes_the_right_one_is_first(base, entry, query, has_answers):
    codes = random.Random(0).sample(range(100, 1000), 120)
    texts = [entry.format(code) for code in codes]
    found = indexed(base, texts, texts * has_answers).search([query.format(c) for c in codes], 1)
    assert sum(hits[0].id == id for id, hits in enumerate(found)) >= 0.95 * len(codes)


def test_a_shared_code_outweighs_shared_words(base):
    texts = [f"洗衣机显示{code}是什么故障" for code in "E31 E13 E1 E3 F1 F3 F13 F31".split()]
    texts += [f"What does error E{code} mean?" for code in range(450, 458)]
    found = indexed(base, texts, texts).search(["E31是什么意思", "出现e13代码"])
    assert [hits[0].id for hits in found] == [0, 1]


def test_ranking_answers_beats_the_nearest_phrasing(base):
    rows = [row for row in faq() if row.language == "en"]
    index = indexed(base, [row.text for row in rows[::2]], [row.intent for row in rows[::2]])

    def right():
        found = index.search([row.text for row in rows[1::2]], 1)
        return sum(
            h[0].metadata["answer"] == r.intent for h, r in zip(found, rows[1::2], strict=True)
        )

    ranked = right()
    index.answer_key = None
    assert ranked > right()


def test_hits_keep_their_score_and_the_floor_and_do_not_depend_on_history(base, texts):
    (model := copy.copy(base)).checks = "none"
    texts = list(dict.fromkeys(texts))
    index = indexed(model, texts[:200], [n % 30 for n in range(200)])
    index.search("refund")
    index.remove(range(0, 200, 7))
    index.add(texts[200:210], metadata=[{"answer": n * 5} for n in range(10)])
    queries, entries = texts[150:260], list(index)
    fresh = indexed(model, [e.text for e in entries], [e.metadata["answer"] for e in entries])
    for query, hits in zip(queries, index.search(queries, 4, 0.4), strict=True):
        expected = [(hit.text, pytest.approx(hit.relevance, abs=1e-5)) for hit in hits]
        assert [(hit.text, hit.relevance) for hit in fresh.search(query, 4, 0.4)] == expected
        scores = model.score(query, [entry.text for entry in entries]).tolist()
        best = {}
        for entry, score in zip(entries, scores, strict=True):
            best[entry.metadata["answer"]] = max(score, best.get(entry.metadata["answer"], -1))
        assert len(hits) == min(4, sum(score >= 0.4 for score in best.values()))
        assert all(hit.score == best[hit.metadata["answer"]] for hit in hits)
        assert hits == sorted(hits, key=lambda hit: -hit.relevance)


def test_a_repeat_of_a_phrasing_finds_its_answer_however_unlike_the_others(base):
    texts = ["where is my parcel", "reset my password", "log in", "where is my parcel now"]
    index = indexed(base, texts, "aaab")
    assert [h[0].id for h in index.search(["where is my parcel", "WHERE IS MY PARCEL"])] == [0, 0]


def test_unrelated_questions_may_share_an_answer(base):
    yes = (
        "Do you ship to Norway?",
        "Can I pay by card?",
        "Is there a warranty?",
        "Are pets allowed?",
    )
    others = (
        "How much is shipping?",
        "Where do I enter my card number?",
        "How long is the warranty?",
    )
    index = indexed(base, [*yes, *others], ["Yes"] * 4 + [*"abc"])
    asked = "do you also ship to Norway", "may I pay with a card", "is there any warranty"
    assert [hits[0].id for hits in index.search(asked)] == [0, 1, 2]


def test_shared_words_bring_back_no_entry_that_a_filter_leaves_out(base):
    index = Index(base)
    rows = [{"answer": n, "shop": n % 2} for n in range(60)]
    index.add([f"spare parts for the X{n}" for n in range(60)], metadata=rows)
    hits = index.search("parts for X31", 3, group_by="answer", where={"shop": 0})
    assert [hit.metadata["shop"] for hit in hits] == [0, 0, 0]


@pytest.mark.parametrize("has_answers", [False, True])
def test_a_conflict_is_shown_and_strict_looks_past_any_number_of_them(base, has_answers):
    texts = [f"transfer {n} euros to my savings" for n in range(100, 1300)]
    texts.append("please move 50 euros into the savings account")
    index, query = indexed(base, texts, texts * has_answers), "transfer 50 euros to my savings"
    (hit,) = index.search(query, strict=True)
    assert (hit.id, hit.conflict, hit.truncated) == (1200, None, False)
    other = "transfer 7 euros to my savings"
    assert index.search(other, strict=True) == []
    for hit in index.search(other):
        assert hit.conflict == base.compare(other, hit.text).conflict
        assert hit.conflict.kind == "number"


def test_strict_tries_an_answers_other_phrasings(base):
    texts = ["transfer 500 euros to my savings", "please move 50 euros into the savings account"]
    index = indexed(base, texts, "aa")
    assert [hit.id for hit in index.search("transfer 50 euros to my savings", strict=True)] == [1]


def test_the_command_takes_strict_and_checks(sba, base):
    indexed(base, ["book a window table for 2 people tonight"]).save("index")
    search = "search", "base-2", "index", "book a window table for 6 people tonight"
    assert "number: 6" in sba(*search).stdout
    assert sba(*search, "--strict").stdout.startswith("No match")
    (hit,) = json.loads(sba(*search, "--strict", "--checks", "none", "--json").stdout)["hits"]
    assert hit["conflict"] is None


def test_a_cut_query_gets_the_right_entry_or_none_and_is_marked(sba, loaded_once):
    ends = "Please close my account.", "When does the shop open?", "The lamp arrived in pieces."
    faq = (
        f'question,answer\n"{OPENING}{ends[0]}",closed\n"{OPENING}{ends[1]}",at nine\nrefund,yes\n'
    )
    Path("faq.csv").write_text(faq, "utf-8")
    queries = [OPENING + ends[1], OPENING + ends[1].lower(), OPENING + ends[2], "refund"]
    Path("asked.csv").write_text("text\n" + "".join(f'"{q}"\n' for q in queries), "utf-8")
    sba("index", "base-2", "--data", "faq.csv", "--out", "index")
    printed = sba("search", "base-2", "index", "--data", "asked.csv").stdout
    rows = csv.DictReader(io.StringIO(printed), delimiter="\t")
    assert [(row["match_answer"], row["truncated"]) for row in rows] == [
        ("at nine", "yes"),
        ("at nine", "yes"),
        ("", "yes"),
        ("yes", "no"),
    ]


def test_a_hit_on_a_cut_entry_is_marked(base):
    with pytest.warns(TruncationWarning):
        index = indexed(base, [OPENING, "Good evening"])
    assert {hit.id: hit.truncated for hit in index.search("a letter")} == {0: True, 1: False}


def test_the_floor_follows_the_phrasings_of_answers_that_are_alike(base):
    things = "card", "new card", "bank card", "credit card"
    verbs = "activate", "order", "find", "replace", "use", "freeze"
    texts = [f"how do I {verb} my {thing}" for verb in verbs for thing in things]
    (model := copy.copy(base)).checks = "none"
    index = indexed(model, texts, [verb for verb in verbs for _ in things])
    few = indexed(model, texts[::4], verbs)
    assert indexed(model, texts).min_score + 0.1 < index.min_score > few.min_score
    assert index.search("how do I cancel my mortgage", min_score=index.min_score) == []
    assert index.search("how can I activate the card", min_score=index.min_score)
