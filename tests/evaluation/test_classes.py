import json

import numpy as np
import pytest
from sklearn import metrics

from sba_infer.evaluation.metrics import classification_figures

HEADER = ("text", "label")
ROWS = [
    ("tea 0.9", "tea"),
    ("tea 0.6", "milk"),
    ("milk 0.8", "milk"),
    ("milk 0.7", "tea"),
    ("tea 0.95", "juice"),
]


def test_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    predicted, actual = (random.choice(list(names), 200).tolist() for names in ("abcd", "bcde"))
    found = classification_figures(predicted, actual)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"))
    expected = metrics.precision_recall_fscore_support(actual, predicted, zero_division=np.nan)
    table = np.array([list(row.values()) for row in found["classes"].values()], float)
    np.testing.assert_allclose(table.T, expected)


def test_a_classifier_is_measured_by_class(sba, classifier, write):
    result = sba("evaluate", classifier, "--data", write(ROWS, HEADER), "--mistakes", 2, "--json")
    assert json.loads(result.stdout) == {
        "texts": 5,
        "accuracy": 0.4,
        "macro_f1": pytest.approx(0.3),
        "classes": {
            "juice": {"precision": None, "recall": 0, "f1": 0, "count": 1},
            "milk": {"precision": 0.5, "recall": 0.5, "f1": 0.5, "count": 2},
            "tea": {"precision": 1 / 3, "recall": 0.5, "f1": 0.4, "count": 2},
        },
        "mistakes": [
            {"text": "tea 0.95", "label": "juice", "predicted": "tea", "probability": 0.95},
            {"text": "milk 0.7", "label": "tea", "predicted": "milk", "probability": 0.7},
        ],
    }
    assert 'never saw count as errors, in 1 text, such as "juice".' in result.stderr


def test_the_tables_for_people(sba, classifier, write):
    shown = sba("evaluate", classifier, "--data", write(ROWS, HEADER)).stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {"macro_f1 0.3000", "tea 0.3333 0.5000 0.4000 2", "0.6000 tea milk tea 0.6"} < {*lines}


def test_a_classifier_has_no_threshold(sba, classifier):
    result = sba("evaluate", classifier, "--data", "absent.csv", "--min-precision", 0.9, status=1)
    assert "no threshold" in result.stderr
