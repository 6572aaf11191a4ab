"""What holds for any two texts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sba_infer.conflicts import KINDS, Conflict, decide, keys

PIECES = (
    "from to and not by is May I a the open closed Paris Leeds C + # - . , : / $ % ' 's n't 1 3 10 "
    "007 000 twenty half million kg pm pro <b> </b> http://x.y 👍 ⭐ 不 没 一 两 十 万 点 "
    "半 米 元 北京 上海 到 和 开 关 李 明 的 \u0301 \u200b \ud800 \0 \n"
).split(" ")
texts = st.lists(st.sampled_from([*PIECES, *" " * 40]) | st.characters(), max_size=24).map("".join)


@st.composite
def near_copies(draw):
    start, end, x, y = (draw(texts) for _ in range(4))
    return start + x[:4] + end, start + y[:4] + end


def conflicts(a, b, strict=False, threads=1):
    return decide(a, b, np.ones(max(len(a), len(b))), 0, KINDS, strict, threads)[1]


@settings(max_examples=150)
@given(near_copies() | st.tuples(texts, texts), st.booleans())
def test_the_check_is_symmetric_and_quotes_the_texts(pair, strict):
    a, b = pair
    there, back, itself = conflicts([a, b, a], [b, a, a], strict)
    assert itself is None
    assert back == (there and Conflict(there.kind, there.b, there.a))
    if there:
        assert there.a in a
        assert there.b in b
        assert there.a or there.b


@settings(max_examples=150)
@given(near_copies())
def test_texts_with_other_keys_conflict_in_the_strict_form(pair):
    first, second = keys(pair, KINDS)
    assert first == second or conflicts(pair[:1], pair[1:], strict=True)[0]


@settings(max_examples=150)
@given(near_copies())
def test_a_conflict_is_one_in_the_strict_form_too(pair):
    assert conflicts(pair[:1], pair[1:], strict=True)[0] or not conflicts(pair[:1], pair[1:])[0]


def test_neither_the_batch_nor_the_threads_change_an_answer():
    a = [f"send {n % 7} crates from Leeds to York" for n in range(1000)]
    b = [
        f"send {n % 5} crates from {'Leeds to York' if n % 3 else 'York to Leeds'}"
        for n in range(1000)
    ]
    alone = [conflicts([x], [y])[0] for x, y in zip(a, b, strict=True)]
    assert {found and found.kind for found in alone} == {None, "number", "swap"}
    assert conflicts(a, b, threads=3) == alone
    assert conflicts(a[:1], b) == conflicts(a[:1] * 1000, b)


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["word ", "1,", "9", "<a ", "不", "一", "+", "not to ", "-"])
def test_the_end_of_a_megabyte_is_read(filler):
    """A step that were quadratic would not end."""
    start = filler * (1_000_000 // len(filler.encode()))
    (found,) = conflicts([f"{start}. Ship it to Leeds"], [f"{start}. Ship it to Oslo"], strict=True)
    assert found == Conflict("name", "Leeds", "Oslo")
