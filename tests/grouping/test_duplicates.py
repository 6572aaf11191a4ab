"""De-duplication of texts in memory."""

import copy
import random
import sys

import pytest

from sba_infer import conflicts, deduplicate
from sba_infer.errors import TruncationWarning
from sba_infer.grouping import duplicates, kept

FOODS = (
    "apples bread butter carrots cheese chicken coffee eggs flour garlic grapes honey lemons milk "
    "mushrooms noodles olives onions peaches pepper potatoes rice salmon salt sugar tea"
).split()
QUESTIONS = ["Where is my parcel?", "Cancel my order.", "Is there a warranty?", "Send an invoice."]
TEXTS = [
    f"{opening} {verb} {thing}{end}"
    for opening in ("how do I", "can I", "I want to")
    for verb in ("cancel", "change", "track", "pay for")
    for thing in ("my order", "the order", "my booking", "a transfer", "my subscription")
    for end in ("?", " today")
]


def pairs(result):
    return [row[:2] for row in result.dropped]


def one_at_a_time(model, texts, threshold):
    kept, dropped = [], []
    for position, text in enumerate(texts):
        scores = model.score(text, texts).tolist()
        earlier = [(scores[k], -k) for k in kept if text and texts[k]]
        score, original = max(earlier, default=(-2, 0))
        if score >= threshold:
            dropped.append((position, -original, score))
        else:
            kept.append(position)
    return kept, dropped


@pytest.mark.parametrize("threshold", [-1, 0.6, 0.85, 1])
def test_blocks_give_what_comparing_one_at_a_time_gives(base, threshold, monkeypatch):
    monkeypatch.setattr(duplicates, "_STEP", 16)
    given = [*random.Random(0).sample(TEXTS, 60), "ORDER 123", "ＯＲＤＥＲ １２３"]
    given[5:5] = given[40:40] = [""]
    result = deduplicate(base, iter(given), threshold, checks="none")
    assert result == one_at_a_time(base, given, threshold)
    assert result.dropped


def test_a_repeat_of_a_dropped_text_names_the_kept_one(base):
    assert pairs(deduplicate(base, ["Refund", "refund", "x", "refund"])) == [(1, 0), (3, 0)]


def test_a_duplicate_says_which_list_its_original_is_in(base):
    kept, (first, second) = deduplicate(base, ["b c", "refund", "B C"], against=["x", "Refund"])
    assert (kept, first, second) == ([0], (1, 1, 1.0), (2, 0, 1.0))
    assert (first.in_against, second.in_against) == (True, False)


def test_the_approximate_search_checks_each_drop_by_its_true_score(base, monkeypatch):
    pytest.importorskip("faiss")
    for module, name, value in ((kept, "_FEW", 4), (kept, "_PROBES", 1), (duplicates, "_STEP", 8)):
        monkeypatch.setattr(module, name, value)
    exact, found = (deduplicate(base, TEXTS, 0.9, None, "none", exact) for exact in (True, False))
    assert len(found.dropped) > 0.7 * len(exact.dropped) > 0
    for position, original, score in found.dropped:
        assert base.score(TEXTS[position], TEXTS[original]) == score >= 0.9
        assert original in found.kept


def test_without_faiss_the_default_is_exact_and_says_so(base, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setattr(duplicates, "_MANY", 10)
    assert deduplicate(base, TEXTS[:50]) == deduplicate(base, TEXTS[:50], exact=True)
    assert "FAISS would search this many texts faster" in caplog.text
    with pytest.raises(RuntimeError, match="'faiss' extra"):
        deduplicate(base, TEXTS[:5], exact=False)


def test_texts_with_no_tokens_are_all_kept(base):
    assert deduplicate(base, ["", "refund", "", " ", "\u200b"], -1).kept == [0, 1, 2, 3, 4]
    assert deduplicate(base, []) == ([], [])


def test_the_default_threshold_is_above_the_models_and_follows_it(base):
    model, counts = copy.copy(base), []
    for model.threshold in (0.2, 0.9):
        dropped = deduplicate(model, TEXTS, checks="none").dropped
        assert min(score for _, _, score in dropped) > max(0.85, model.threshold + 0.04)
        counts.append(len(dropped))
    assert counts[0] > counts[1]


def test_every_check_is_on_whatever_the_model_has_switched_off(base):
    model = copy.copy(base)
    model.checks = "none"
    texts = ["send $1000 to my landlord", "send $100 to my landlord", "send money to my landlord"]
    assert deduplicate(model, texts, 0.5).dropped == []
    assert len(deduplicate(model, texts, 0.5, checks="none").dropped) == 2


@pytest.fixture
def checked(monkeypatch):
    """Counts the pairs that are checked for a conflict."""
    counts, decide = [], conflicts.decide

    def counting(a, b, *rest, **options):
        counts.append(len(b))
        return decide(a, b, *rest, **options)

    monkeypatch.setattr(conflicts, "decide", counting)
    return counts


def test_texts_that_differ_in_a_number_are_kept_without_being_compared(base, checked):
    texts = [f"where is order {number}" for number in range(600)] + ["Where is order 3?"]
    assert pairs(deduplicate(base, texts, 0.5)) == [(600, 3)]
    assert sum(checked) == 1


def test_a_duplicate_is_found_among_equally_near_texts_that_conflict(base, checked, monkeypatch):
    monkeypatch.setattr(duplicates, "_STEP", 16)
    texts = ["this part is the same " * 30 + f"and then I bought {food}" for food in FOODS]
    with pytest.warns(TruncationWarning):  # so all of them score 1 with each other
        found = deduplicate(base, texts + [f"{text.upper()}!" for text in texts])
    assert pairs(found) == [(len(texts) + n, n) for n in range(len(texts))]
    assert sum(checked) <= (2 * kept.CANDIDATES + 1) * 2 * len(texts)


@pytest.mark.parametrize(
    "form",
    [
        "{} Many thanks for your help, and have a lovely day. Written on a small screen.",
        "Dear support team, I hope that this message finds you well. {}",
        "{}\n此致敬礼！本邮件由系统自动发送，请勿直接回复，祝您生活愉快。",
    ],
)
def test_a_shared_opening_or_signature_makes_no_duplicates_and_hides_none(base, form):
    texts = [form.format(text) for text in (*QUESTIONS, "where is my parcel ?")]
    threshold = float(base.score(texts[1], texts[2:4]).min())  # by their scores alone, duplicates
    assert pairs(deduplicate(base, texts, threshold)) == [(4, 0)]
    assert deduplicate(base, texts[1:3], threshold).dropped == []


def test_texts_are_told_apart_past_the_tokens_that_the_model_reads(base):
    start = "this part is the same " * 30
    given = [start + "refund", start + "invoice", start, start + "Refund"]
    with pytest.warns(TruncationWarning):
        assert deduplicate(base, given).dropped == [(3, 0, 1.0)]


def test_texts_in_a_script_that_the_model_lacks_are_told_apart(base):
    texts = ["πού είναι το δέμα μου", "πού είναι το τιμολόγιο μου", "Πού είναι το δέμα μου"]
    assert pairs(deduplicate(base, texts, 0.5)) == [(2, 0)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["refund"], TypeError, "not one str"),
        ([["a"], None, "a"], TypeError, "`against` must be a list"),
        ([["a", None]], TypeError, "position 1"),
        ([["a"], 90], ValueError, "from -1 to 1"),
        ([["a"], None, None, "numbers"], ValueError, "no check 'numbers'"),
    ],
)
def test_bad_arguments_are_named(base, arguments, error, message):
    with pytest.raises(error, match=message):
        deduplicate(base, *arguments)
