"""Hugging Face's tokenizers must give the ids of rules 3, whatever the text."""

import functools
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from sba_export import export, samples, tokenizer_json
from sba_infer import SbaError
from sba_infer.bundle import NORMALIZATION, TOKENIZER, Bundle
from sba_infer.tokenizer import Tokenizer, Vocabulary
from tests import made_up

TABLES, LARGE = Bundle("base-2").tensors(NORMALIZATION), Bundle("base-2").vocabulary()
# These tokens are twice there, look like bytes or marks, or cannot match. Most letters are missing.
ODD = Vocabulary(
    (
        "a",
        "##a",
        "a",
        "##",
        "###",
        "##中",
        "中",
        "中a",
        "中文",
        "[PAD]",
        "ġ",
        "##ġ",
        "'",
        "n't",
        "1",
    ),
    buckets=512,
    max_tokens=9,
    rules=3,
)
FOLDED = [chr(code) for code in TABLES["folds"][:, 0] if not 0xD800 <= code < 0xE000]
SCRAPS = st.one_of(
    st.characters(exclude_categories=["Cs"]),
    st.sampled_from(FOLDED),
    st.sampled_from(LARGE.tokens),
    st.sampled_from(
        [*"an't'sdm 019中文#Ġ▁\0\x01\r\n\u0301\u0600\u200d\ufe0f", "n't", "'ll", "[PAD]"]
    ),
    st.builds(
        str.__mul__, st.sampled_from(["a", "什么", "1", "𐐀", "o'", " "]), st.integers(30, 700)
    ),
)


@functools.cache
def both(vocabulary):
    stated = tokenizer_json.contents(vocabulary, TABLES)
    return Tokenizer(vocabulary, TABLES, None), tokenizer_json.opened(stated)


def differing(pair, texts):
    ours, theirs = pair
    return [text for text in texts if theirs.encode(text).ids != ours.ids((text,)).ids.tolist()]


@pytest.mark.parametrize("vocabulary", [LARGE, ODD], ids=["large", "odd"])
def test_generated_texts_get_our_ids(vocabulary):
    pair = both(vocabulary)

    @settings(max_examples=300)
    @given(st.lists(SCRAPS, max_size=12).map("".join))
    def check(text):
        assert not differing(pair, [text])

    check()


def test_every_folded_character_and_each_edge_of_a_kind_gets_our_ids():
    edges = [code + step for code in TABLES["ranges"][:, 0].tolist() for step in (0, 1)]
    chars = FOLDED + [chr(c) for c in edges if c <= sys.maxunicode and not 0xD800 <= c < 0xE000]
    texts = ["a".join(chars[first : first + 8]) for first in range(0, len(chars), 8)]
    assert not differing(both(LARGE), texts)


def test_the_public_texts_get_our_ids(public_data):
    """It reads SBA_TEST_LINES lines of each file, which are 100 unless that is set."""
    most = int(os.environ.get("SBA_TEST_LINES", 100))
    for path in filter(Path.is_file, public_data.rglob("*")):
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()[:most]
        assert not differing(both(LARGE), {cell for line in lines for cell in line.split("\t")})


def test_the_library_can_save_it_again():
    ours, _ = both(ODD)
    read = tokenizers.Tokenizer.from_str(tokenizer_json.contents(ODD, TABLES).decode())
    again = tokenizer_json.opened(read.to_str().encode())
    assert again.get_vocab_size() == ODD.size
    assert not differing((ours, again), ["a aa ## 中文中 中a [PAD] ġġ n't"])


@pytest.fixture
def exported(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)

    def run(vocabulary):
        made_up.untrained(vocabulary=vocabulary, embedding=4, hidden=4).save(tmp_path / "model.pt")
        return export(tmp_path / "model.pt")

    return run


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rules": 2}, "has tokenizing rules 2"),
        ({"user_words": ("c++",)}, "has a user dictionary"),
        ({"stop_words": ("a",), "drop_unknown": True}, "removes stop words and removes unknown"),
    ],
)
def test_export_says_why_a_model_can_have_none(exported, caplog, change, cause):
    caplog.set_level("INFO", "sba_export")
    assert (exported(ODD) / TOKENIZER).is_file()
    assert not (exported(replace(ODD, **change)) / TOKENIZER).exists()
    assert f"No tokenizer.json: the model {cause}" in caplog.text


def test_one_that_gives_other_ids_is_not_published(exported, monkeypatch, tmp_path):
    monkeypatch.setattr(tokenizer_json, "LETTER", tokenizer_json.DIGIT)
    with pytest.raises(SbaError, match=r"Nothing was exported: tokenizer\.json"):
        exported(ODD)
    assert not (tmp_path / "model.sba").exists()
