import json
from operator import itemgetter

import numpy as np
import pytest

import sba_infer
from sba_infer.data import Pair
from sba_infer.evaluation.pairs import evaluate_pairs


def test_the_chosen_threshold_reproduces_its_figures(sba, bundle, model, write, noisy):
    result = sba("evaluate", bundle, "--data", write(noisy), "--json", "--min-precision", 0.8)
    choice = json.loads(result.stdout)["choice"]
    assert choice["precision"] >= 0.8
    assert choice["command"].startswith("sba-export --threshold")
    assert choice["command"] in result.stderr
    model.threshold = float(choice["command"].split()[-1])
    figures = evaluate_pairs(model, noisy, 0).figures
    for name in ("threshold", "precision", "recall"):
        assert figures[name] == choice[name]


AMOUNTS = [
    ("transfer 100 euros to my savings", "transfer 1000 euros to my savings", 0),
    ("book a table for 2 people", "book a table for 4 people", 1),
    ("where is my parcel", "where is my package", 1),
    ("I forgot my password", "I have lost my password", 1),
    ("I forgot my password", "is it raining", 0),
]


def test_conflicts_decide_and_are_shown(sba, write):
    command = "evaluate", "base-2", "--data", write(AMOUNTS)
    found = json.loads(sba(*command, "--json").stdout)
    assert (found["precision"], found["recall"]) == (1, 2 / 3)
    assert found["conflicts"] == {"number": {"rightly": 1, "wrongly": 1}}
    assert [row["conflict"]["kind"] for row in found["refused_matches"]] == ["number"]
    assert "number: 2" in sba(*command).stdout
    found = json.loads(sba(*command, "--json", "--checks", "none").stdout)
    assert (found["precision"], found["recall"], found["conflicts"]) == (3 / 4, 1, {})


def test_a_pair_that_conflicts_matches_at_no_threshold():
    model = sba_infer.load("base-2")
    model.threshold = 1  # so that `compare` checks none of them
    found = evaluate_pairs(model, AMOUNTS, 0, 1).as_json()
    assert (found["choice"]["reached"], found["choice"]["recall"]) == (True, 2 / 3)
    for row in found["thresholds"]:
        model.threshold = row["threshold"]
        figures = evaluate_pairs(model, AMOUNTS, 0).figures
        assert row == {name: figures[name] for name in row}


def test_a_ready_made_model_is_not_told_to_export_a_checkpoint(sba, write):
    shown = sba("evaluate", "base-2", "--data", write(AMOUNTS), "--min-precision", 0.9).stdout
    assert "model.threshold = 0." in shown
    assert "sba-export" not in shown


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
def test_the_worst_mistakes_come_first(sba, bundle, model, write, noisy, count):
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
    rows = [Pair("", "a", 0), Pair("", "b", 1), Pair("a", "a", 1)]
    found = evaluate_pairs(model, rows, 5, 0.1).as_json()
    assert (found["precision"], found["recall"]) == (1, 0.5)
    assert (found["choice"]["precision"], found["choice"]["recall"]) == (1, 0.5)
    assert found["false_matches"] == found["missed_matches"] == []


def test_graded_mistakes_are_the_pairs_out_of_order(model, pairs):
    by_score = {model.score(a, b): (a, b) for a, b, _ in pairs[:60]}
    ordered = [by_score[score] for score in sorted(by_score)]
    grades = np.linspace(0, 5, len(ordered)).round().tolist()

    def mistakes():
        rows = [Pair(*pair, grade) for pair, grade in zip(ordered, grades, strict=True)]
        found = evaluate_pairs(model, rows, 5).as_json()
        fields = itemgetter("text1", "text2", "label", "predicted")
        return [list(map(fields, found[key])) for key in ("false_matches", "missed_matches")]

    assert mistakes() == [[], []]
    grades[0], grades[-1] = 5, 0
    assert mistakes() == [[(*ordered[-1], 0, 5)], [(*ordered[0], 5, 0)]]
