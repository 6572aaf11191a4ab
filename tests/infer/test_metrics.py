import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from sba_infer.evaluation.metrics import measure


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 1)), max_size=40))
def test_the_figures_are_those_of_scikit_learn_and_scipy(rows):
    scores, labels = np.array([*rows, (4, 1), (-4, 0)], float).T
    matches = scores >= 1
    assert measure(scores, matches, labels) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, matches),
            "precision": metrics.precision_score(labels, matches),
            "recall": metrics.recall_score(labels, matches),
            "f1": metrics.f1_score(labels, matches),
            "auc": metrics.roc_auc_score(labels, scores),
            "pearson": stats.pearsonr(scores, labels)[0],
            "spearman": stats.spearmanr(scores, labels)[0],
        }
    )


def test_what_one_class_leaves_undefined_is_none():
    figures = measure(np.array([0.1, 0.2]), np.array([False, False]), np.zeros(2))
    assert {name: value for name, value in figures.items() if value is not None} == {"accuracy": 1}


def test_graded_labels_give_only_correlations():
    scores = np.array([0.1, 0.2, 0.9])
    figures = measure(scores, scores > 0.5, np.array([0, 2.5, 5]))
    assert [name for name, value in figures.items() if value is not None] == ["pearson", "spearman"]
    assert figures["spearman"] == pytest.approx(1)
