"""Any text, vocabulary and normalisation tables. Run: .ci/sanitize fuzz tokenizer"""

import sys

import atheris

from fuzz.choices import SEED, damaged, text
from sba_infer import _native
from sba_infer.bundle import NORMALIZATION, SEGMENTER
from sba_infer.tokenizer import NEWEST_RULES

TABLES = SEED.tensors(NORMALIZATION)
NORMALIZER = _native.Normalizer(TABLES)
DECODER = _native.Segmenter(SEED.tensors(SEGMENTER))


@atheris.instrument_func
def run(data: bytes) -> None:
    choices = atheris.FuzzedDataProvider(data)
    normalizer = NORMALIZER
    if choices.ConsumeUInt(1) in range(70, 74):  # seldom, since making one takes long
        try:
            normalizer = _native.Normalizer(damaged(choices, TABLES))
        except ValueError:
            return
    tokens, stop_words, user_words = (
        tuple(text(choices, 5) for _ in range(choices.ConsumeIntInRange(0, 8))) for _ in range(3)
    )
    buckets, most = choices.ConsumeIntInRange(1, 9), choices.ConsumeIntInRange(1, 300)
    decoder, drops = DECODER if choices.ConsumeBool() else None, choices.ConsumeBool()
    rules = choices.ConsumeIntInRange(1, NEWEST_RULES)
    buckets += 511 * (rules >= 3)  # which need an id for each byte, in two places
    tokenizer = _native.Tokenizer(
        normalizer, decoder, tokens, stop_words, user_words, buckets, most, drops, rules
    )
    texts = (text(choices), text(choices))
    ids, lengths, truncated = tokenizer.ids(texts, 1)
    assert lengths.tolist() == [len(tokenizer.tokens(each)) for each in texts]
    assert lengths.sum() == len(ids)
    assert all(lengths <= most)
    assert all(lengths[truncated] == most)
    assert all(0 <= share <= 1 for share in tokenizer.known_shares(texts))
    for each in texts:
        assert all(tokenizer.words(each))
    assert all(
        0 < i <= buckets + len(tokens) for i in [*ids, *tokenizer.spell(texts[0][:99], True)]
    )


atheris.Setup(sys.argv, run)
atheris.Fuzz()
