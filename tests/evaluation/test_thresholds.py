import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sba_infer.evaluation.thresholds import Choice, choose_threshold, precision_recall


def choose(scores, labels, wanted, scored=None):
    scored = np.ones(len(scores), bool) if scored is None else np.array(scored)
    curve = precision_recall(np.float32(scores), scored, np.array(labels) == 1)
    return choose_threshold(curve, wanted)


def test_the_best_recall_may_lie_beyond_a_dip_in_precision():
    choice = choose([0.9, 0.8, 0.7, 0.6, 0.5, 0.4], [1, 0, 1, 1, 0, 0], 0.75)
    assert choice == Choice(0.75, True, threshold=0.55, precision=0.75, recall=1, matches=4)


def test_tied_scores_stay_together():
    assert choose([0.9, 0.7, 0.7], [1, 1, 0], 1) == Choice(1, True, 0.8, 1, 0.5, 1)


def test_an_unreached_precision_gives_the_best_there_is():
    assert choose([0.9, 0.7, 0.5], [0, 1, 0], 0.9) == Choice(0.9, False, 0.6, 0.5, 1, 2)


def test_a_pair_without_tokens_is_never_found():
    choice = choose([0.5, 0, -0.5], [1, 1, 1], 1, scored=[True, False, True])
    assert choice == Choice(1, True, -0.75, 1, 2 / 3, 2)


def test_the_threshold_separates_neighbouring_floats():
    high = np.float32(0.7)
    low = np.nextafter(high, np.float32(0))
    assert float(low) < choose([high, low], [1, 0], 1).threshold < float(high)


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.booleans(), st.booleans()), min_size=1, max_size=30),
    st.sampled_from([0.1, 0.5, 0.75, 1]),
)
def test_the_choice_is_the_best_of_all_thresholds(rows, wanted):
    steps, truth, scored = map(np.array, zip(*rows, strict=True))
    assume(truth.any() and scored.any())
    scores = np.float32(steps / 5).astype(float)

    def figures(threshold):
        matches = (scores >= threshold) & scored
        return (matches & truth).sum() / truth.sum(), truth[matches].mean()

    every = [figures(score) for score in scores[scored]]
    enough = [(recall, precision) for recall, precision in every if precision >= wanted]
    best = max(enough) if enough else max(every, key=lambda both: both[::-1])
    choice = choose(scores, truth, wanted, scored)
    assert choice.reached == bool(enough)
    assert -1 <= choice.threshold <= 1
    assert (choice.recall, choice.precision) == figures(choice.threshold) == pytest.approx(best)
