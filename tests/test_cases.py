"""Faults that users know from other tools, where no other test has the kind."""

import numpy as np
import pytest

import sba_infer
from sba_infer.backends import PRECISIONS

EMPTY = ["", " ", "\u200b"]


@pytest.mark.parametrize("precision", PRECISIONS["native"])
def test_odd_texts_are_finite_and_unmoved_by_the_longest_at_every_precision(bundle, precision):
    model = sba_infer.load(bundle, precision=precision)
    odd, longest = [*EMPTY, "🦜", "\ud800", "a\0b", "hi"], "order " * 128
    vectors = model.encode([longest, *odd, longest])[1:-1]
    assert np.isfinite(vectors).all()
    assert np.array_equal(vectors, [model.encode(text) for text in odd])
    assert not model.score(EMPTY, "hi").any()
    assert model.score(odd, odd[::-1]).tolist() == model.score(odd[::-1], odd).tolist()
    assert model.score(odd[3:], odd[3:]).tolist() == [1] * 4


@pytest.mark.slow
def test_a_child_forked_after_several_blocks_on_two_threads_has_the_same_vectors(python, bundle):
    code = """if True:
        import os, signal, sys, sba_infer
        model = sba_infer.load(sys.argv[1], threads=2)
        texts = [f"order {n}" for n in range(5000)]
        expected = model.encode(texts).tobytes()
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(model.encode(texts).tobytes() != expected)
        print(os.waitpid(child, 0)[1])
    """
    assert python(code, bundle) == "0"
