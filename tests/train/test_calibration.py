import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sba_infer.evaluation.metrics import measure
from sba_train.calibration import best_threshold, platt_scaling


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 1)), max_size=30),
    st.sampled_from(["f1", "accuracy"]),
)
def test_no_other_threshold_is_better(rows, objective):
    tenths, labels = np.array([*rows, (0, 1), (1, 0)], float).T
    scores = tenths / 10

    def merit(threshold):
        return measure(scores, scores >= threshold, labels)[objective]

    assert merit(best_threshold(scores, labels, objective)) == max(map(merit, [*scores, 1]))


def test_the_threshold_lies_midway_in_a_gap():
    assert best_threshold(np.array([0.2, 0.8]), np.array([0, 1]), "f1") == pytest.approx(0.5)


def test_calibration_finds_the_curve_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.uniform(-1, 1, 50_000)
    labels = (rng.random(50_000) < 1 / (1 + np.exp(3 - 6 * scores))).astype(float)
    assert platt_scaling(scores, labels) == pytest.approx((6, -3), abs=0.15)


@pytest.mark.parametrize("scores", [[0.1, 0.9], [0.9, 0.1], [0.5, 0.5]])
def test_two_pairs_give_a_finite_curve_that_never_falls(scores):
    slope, intercept = platt_scaling(np.array(scores), np.array([0.0, 1.0]))
    assert 0 <= slope < 10
    assert abs(intercept) < 10
