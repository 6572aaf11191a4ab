"""From texts to batches: noise, and the sparse optimizer."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sba_train.dataset import noise
from sba_train.loop import BETA2, RowwiseAdam, _buckets


@pytest.mark.parametrize(
    ("number", "chinese", "english"),
    [
        (7, "七", "seven"),
        (12, "十二", "twelve"),
        (110, "一百一十", "one hundred ten"),
        (305, "三百零五", "three hundred five"),
        (3000, "三千", "three thousand"),
        (120_045, "十二万零四十五", "one hundred twenty thousand forty-five"),
    ],
)
def test_numerals(number, chinese, english):
    assert (noise.chinese_numeral(number), noise.english_numeral(number)) == (chinese, english)


def test_only_whole_numbers_are_written_out():
    text = "v2 costs 1.5 at 10:30 for 3 of us"
    assert noise.numbers_in_words(text, Random(0)) == "v2 costs 1.5 at 10:30 for three of us"


@given(st.text(), st.integers())
def test_noise_takes_any_text(text, seed):
    assert noise.add_noise(f"{text} 退款 refund", str.split, Random(seed)).strip()


@pytest.mark.slow
def test_sparse_updates_are_those_of_dense_adam_without_momentum():
    torch.manual_seed(0)
    sparse, dense = (torch.nn.Embedding(20, 1, sparse=flag) for flag in (True, False))
    dense.load_state_dict(sparse.state_dict())
    ours = RowwiseAdam(sparse.parameters())
    ours.param_groups[0]["lr"] = 0.01
    theirs = torch.optim.Adam(dense.parameters(), lr=0.01, betas=(0.0, BETA2))
    for ids in torch.randint(20, (200, 3)):
        for table, optimizer in ((sparse, ours), (dense, theirs)):
            optimizer.zero_grad()
            (table(ids) - 3).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(sparse.weight, dense.weight, atol=1e-4, rtol=0)


@given(st.lists(st.integers(0, 128), min_size=1, max_size=300).map(np.array))
def test_buckets_hold_each_row_once_and_whole(lengths):
    buckets = _buckets(np.argsort(lengths), lengths)
    assert sorted(np.concatenate([rows for rows, _ in buckets])) == list(range(len(lengths)))
    assert all(max(lengths[rows].max(), 1) == width for rows, width in buckets)


def test_noise_types_words_in_pinyin():
    rng = Random(0)
    found = {noise.add_noise("密码 修改", str.split, rng) for _ in range(200)}
    assert {"mima 修改", "密码 xiugai", "mima xiugai"} < found
