import json

import numpy as np
import pytest

from sba_infer.data import Pair
from sba_infer.evaluation import evaluate_pairs


@pytest.mark.slow
def test_the_printed_command_reproduces_the_figures(sba, bundle, checkpoint, write, noisy):
    arguments = ("--data", write(noisy), "--json")
    result = sba("evaluate", bundle, *arguments, "--min-precision", 0.8)
    choice = json.loads(result.stdout)["choice"]
    assert choice["precision"] >= 0.8
    assert "validation data" in result.stderr
    assert (
        choice["command"] in sba("evaluate", bundle, *arguments[:2], "--min-precision", 0.8).stdout
    )

    sba("export", checkpoint, "--out", "new.sba", *choice["command"].split()[1:])
    figures = json.loads(sba("evaluate", "new.sba", *arguments).stdout)
    for name in ("threshold", "precision", "recall"):
        assert figures[name] == choice[name]


def test_an_unreached_precision_offers_no_command(sba, bundle, write):
    data = write([("my order", "my order", 0), ("my order", "my order", 1)])
    shown = sba("evaluate", bundle, "--data", data, "--min-precision", 0.95).stdout
    assert "No threshold reaches precision 0.95" in shown
    assert "is 0.5000, with recall 1.0000" in shown
    assert "sba-export" not in shown


@pytest.mark.parametrize(
    ("label", "wanted", "message"),
    [
        (1, "95", "at most 1"),
        (1, "nan", "at most 1"),
        (3, "0.9", "graded"),
        (0, "0.9", "labelled 1"),
    ],
)
def test_a_precision_that_makes_no_sense_is_refused(sba, bundle, write, label, wanted, message):
    data = write([("my order", "my parcel", label), ("e", "f", label), ("pay", "refund", 0)])
    result = sba("evaluate", bundle, "--data", data, "--min-precision", wanted, status=1)
    assert message in result.stderr


@pytest.mark.parametrize("count", [0, 3, 1000])
def test_the_worst_mistakes_come_first(sba, bundle, model, write, noisy, monkeypatch, count):
    monkeypatch.setattr("sba_infer.evaluation.pairs.BLOCK", 7)
    result = sba("evaluate", bundle, "--data", write(noisy), "--mistakes", count, "--json")
    found = json.loads(result.stdout)
    wrong = sorted(
        (model.score(a, b), a, b, label) for a, b, label in noisy if model.match(a, b) != label
    )
    for key, label, order in (("false_matches", 0, -1), ("missed_matches", 1, 1)):
        expected = [row for row in wrong[::order] if row[3] == label]
        assert len(expected) > 3
        listed = [(r["score"], r["text1"], r["text2"], r["label"]) for r in found[key]]
        assert listed == expected[:count]


def test_an_empty_text_matches_at_no_threshold(model):
    model.threshold = -1
    found = evaluate_pairs(model, [Pair("", "a", 0), Pair("", "b", 1), Pair("a", "a", 1)], 5, 0.1)
    assert (found.figures["precision"], found.figures["recall"]) == (1, 0.5)
    assert (found.choice.precision, found.choice.recall) == (1, 0.5)
    assert found.false_matches == found.missed_matches == []


def test_graded_mistakes_are_the_pairs_out_of_order(model, pairs):
    by_score = {model.score(a, b): (a, b) for a, b, _ in pairs[:60]}
    ordered = [by_score[score] for score in sorted(by_score)]
    grades = np.linspace(0, 5, len(ordered)).round().tolist()

    def evaluated():
        return evaluate_pairs(model, [Pair(*p, g) for p, g in zip(ordered, grades, strict=True)], 5)

    assert evaluated().false_matches == evaluated().missed_matches == []
    grades[0], grades[-1] = 5, 0
    (too_high,), (too_low,) = evaluated().false_matches, evaluated().missed_matches
    assert (too_high[:2], too_high.label, too_high.predicted) == (ordered[-1], 0, 5)
    assert (too_low[:2], too_low.label, too_low.predicted) == (ordered[0], 5, 0)
