import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sba_infer.conflicts import KINDS
from sba_infer.evaluation.metrics import measure
from sba_train.calibration import ScoredPairs, platt_scaling


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(0, 1), st.integers(2, 3)), max_size=30),
    st.sampled_from(["f1", "accuracy"]),
)
def test_no_other_threshold_is_better(rows, objective):
    tenths, labels, counts = np.array([*rows, (0, 1, 2), (1, 0, 2)]).T
    scores, others = tenths / 10, [f"send {count} boxes" for count in counts]

    def merit(threshold):
        return measure(scores, (scores >= threshold) & (counts == 2), labels)[objective]

    pairs = ScoredPairs(["send 2 boxes"] * len(others), others, scores, labels)
    assert merit(pairs.best_threshold(objective, ("number",))) == max(map(merit, [*scores, 1]))


def test_the_threshold_lies_midway_in_a_gap():
    pairs = ScoredPairs(["a", "b"], ["c", "d"], np.array([0.2, 0.8]), np.array([0, 1]))
    assert pairs.best_threshold("f1", ()) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("firsts", "label", "stays"),
    [((2, 3, 4), 0, True), ((2, 3, 4), 1, False), ((2, 2, 2), 1, True)],
    ids=["it helps", "it hurts", "one odd text"],
)
def test_a_check_stays_on_unless_it_does_harm(firsts, label, stays):
    a = [f"a table for {n}" for n in (*firsts, 4, 4)]
    b = [*(f"a table for {n}" for n in (6, 7, 8)), "a table for 4 please", "is it raining"]
    pairs = ScoredPairs(a, b, np.array([0.9, 0.9, 0.9, 0.8, 0.1]), np.array([label] * 3 + [1, 0]))
    assert set(KINDS) - set(pairs.harmless_checks("f1")) == (set() if stays else {"number"})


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
