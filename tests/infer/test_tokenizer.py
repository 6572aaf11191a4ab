import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sba_infer.bundle import NORMALIZATION, Bundle
from sba_infer.tokenizer import Tokenizer, Vocabulary

TABLES = Bundle("base-1").tensors(NORMALIZATION)


def tokenizer(tokens=(), **settings):
    return Tokenizer(Vocabulary(tuple(tokens), **settings), TABLES, None)


BLANK = tokenizer(max_tokens=4096)
PORTABLE = tokenizer(max_tokens=4096, rules=3)


def ids(model, text):
    return model.pipeline.tokenizer.ids((text,)).ids.tolist()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Where's my ORDER?", "where 's my order ?"),
        ("can’t  don't do n't it 's", "ca n't do n't do n't it 's"),
        ("O'Neil's 'quoted' dogs'", "o'neil 's ' quoted ' dogs '"),
        ("vip123 1.5元 -300%", "vip 123 1 . 5 元 - 300 %"),
        ("“还款”\t還款", '" 还 款 " 还 款'),
        ("Straße ℡ ﬁne", "strasse tel fine"),
        ("re\u00adfund a\0b", "refund a b"),
        ("cafe\u0301 नमस्ते", "café नमस्ते"),
        ("❤\ufe0f\ud800", "❤ \ufffd"),
        (" \u200b\ufeff\u3000", ""),
    ],
)
def test_words(text, words):
    assert BLANK.words(text) == words.split()
    assert PORTABLE.words(text) == unicodedata.normalize("NFD", words).split()


@settings(max_examples=300)
@given(
    st.text(
        st.characters(categories=["Lu", "Ll", "Nd", "No"], max_codepoint=0x24F)
        | st.characters(min_codepoint=0x300, max_codepoint=0x33F)
        | st.sampled_from("각가각ｶﾞか\u3099ｱệǖΩ①㈱ெொ"),
    ).filter(lambda text: "ŉ" not in text)  # its apostrophe becomes the plain one
)
def test_normalisation_is_nfkc_with_case_folding(text):
    expected = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    assert "".join(BLANK.words(text)) == expected


def test_normalising_twice_changes_nothing():
    changed = [chr(code) for code in TABLES["folds"][:, 0]]
    for words in map(BLANK.words, changed):
        assert BLANK.words(" ".join(words)) == words


@settings(max_examples=50)
@given(st.lists(st.text(st.characters(exclude_categories=())), max_size=80), st.integers(1, 3))
@pytest.mark.parametrize("portable", [False, True])
def test_ids_agree_with_tokens_in_any_batch(model, portable, texts, threads):
    ours = PORTABLE if portable else model.pipeline.tokenizer
    found = ours.ids(tuple(texts), threads)
    assert found.lengths.tolist() == [len(ours.tokens(text)) for text in texts]
    assert found.ids.tolist() == [i for text in texts for i in ours.ids((text,)).ids]
    assert all(0 < i < ours.size for i in found.ids)


def test_an_unknown_word_is_spelled_with_the_longest_pieces():
    known = tokenizer(["re", "refund", "##s", "##able", "##a", "4", "48", "##8", "##2", "##82"])
    assert known.tokens("refund refundables") == ["refund", "refund", "##able", "##s"]
    assert known.tokens("48 482") == ["48", "4", "##8", "##2"]
    assert known.pieces("48") == known.ids(("482",)).ids[:2].tolist()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("🦜", "🦔"),
        ("zxqv", "wkjp"),
        ("犇", "猋"),
        ("order 48213", "order 48231"),
        ("借1000元", "借10000元"),
        ("1.5", "15"),
        ("7 3", "73"),
        ("-5", "5"),
        ("可以借款", "不可以借款"),
        ("can pay", "can't pay"),
        ("résumé", "resume"),
    ],
)
def test_nothing_collapses(model, a, b):
    assert model.tokenize(a) != model.tokenize(b)
    assert ids(model, a) != ids(model, b)
    assert model.score(a, b) < 1
    assert PORTABLE.ids((a,)).ids.tolist() != PORTABLE.ids((b,)).ids.tolist()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("ＶＩＰ１２３", "vip123"),
        ("還款", "还款"),
        ("\ufeff退\u200b款", "退款"),
        ("can't", "can’t"),
    ],
)
def test_spelling_variants_have_the_same_tokens(model, a, b):
    assert model.tokenize(a) == model.tokenize(b)
    assert model.score(a, b) == 1


def test_user_words_are_tokens_after_normalisation(model):
    assert model.tokenize("電動车在上海")[0] == "电动"
    assert model.tokenize("ｃ++ C") == ["c++", "c"]
    assert model.pipeline.tokenizer.words("CEO") == ["ceo"]


@pytest.mark.parametrize("rules", [2, 3])
def test_stop_words_go_only_when_asked(rules):
    text = "The order isn't 的 theirs"
    assert tokenizer(rules=rules).words(text) == ["the", "order", "is", "n't", "的", "theirs"]
    stopping = tokenizer(stop_words=("THE", "的", "isn’t", "Café"), rules=rules)
    assert stopping.words(f"{text} café") == ["order", "theirs"]


@pytest.mark.parametrize("unit", ["a ", "款", "7", "x"])
@pytest.mark.parametrize(("count", "cut"), [(7, False), (8, False), (9, True), (100_000, True)])
def test_a_text_is_cut_at_max_tokens(unit, count, cut):
    for rules in (2, 3):
        short = tokenizer(["款"], max_tokens=8, rules=rules)
        found = short.ids(("", unit * count))
        assert found.lengths.tolist() == [0, min(count, 8)]
        assert found.truncated == [1] * cut
        assert short.tokens(unit * count) == BLANK.tokens(unit * count)[:8]


WORDS = ("退款", "退款单", "订单", "单号", "card", "cart", "from", "form", "c++", "the")


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("退款单号订单", "退 款 单 号 订 单", "退款单 号 订单"),
        ("退 款\r\n单 a 订\u3000单", "退 款 单 a 订 单", "退款单 a 订单"),
        ("退a款", "退 a 款", "退 a 款"),
        ("crad", "c ##r ##a ##d", "card ##ra"),
        ("form teh 2134", "form t ##e ##h 2 ##1 ##3 ##4", "form t ##e ##h 2 ##1 ##3 ##4"),
    ],
)
def test_newer_rules_leave_older_models_alone(text, old, new):
    for rules, expected in ((1, old), (2, new)):
        assert tokenizer((*WORDS, "1234"), rules=rules).tokens(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("退 款\r\n单 a 订\u3000单", "退款单 a 订单"),
        ("crad 12345", "c ##r ##a ##d 1234 ##5"),
        ("shouldn't've", "s ##h ##o ##u ##l ##d n ##' ##t ' ##v ##e"),
        ("Café cafe\u0301", "café café"),
        ("🦜订单犇", "🦜 <0x9F> <0xA6> <0x9C> 订单 犇 <0x8A> <0x87>"),
    ],
)
def test_rules_3_spell_by_pieces_and_bytes(text, tokens):
    assert tokenizer((*WORDS, "1234", "cafe\u0301"), rules=3).tokens(text) == tokens.split()


@given(st.lists(st.sampled_from(["", " ", "\n", " \u200b "]), min_size=9, max_size=9))
def test_spaces_between_chinese_characters_change_nothing(model, gaps):
    text = "电动车在线退款订单"
    spaced = "".join(char + gap for char, gap in zip(text, gaps, strict=True))
    assert ids(model, spaced) == ids(model, text)


def test_a_words_typos_differ_from_it_and_from_each_other():
    found = tokenizer(WORDS, rules=2).ids(("card", "acrd", "crad", "cadr"))
    spellings = np.split(found.ids, found.lengths.cumsum()[:-1])
    assert len({spelling[0] for spelling in spellings}) == 1
    assert len(set(map(tuple, spellings))) == 4


def test_the_known_share_counts_letters_and_chinese_alone():
    texts = ("", "12 !?", "card", "card game", "crad", "订单 go", "犇")
    assert tokenizer(WORDS, rules=2).known_shares(texts).tolist() == [1, 1, 1, 0.5, 1, 0.75, 0]
