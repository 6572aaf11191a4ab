"""Choosing the tokens, from the training texts."""

import string
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.normalization import has_chinese

MIN_COUNT = 3
EARNS_ITS_ROW = 30  # a Chinese word that is seen less often does better as its characters
MOST_GROWTH = 0.06  # in the number of tokens, from spelling such words out
LONGEST_WORD = 32
MOST_PIECES = 2000
WORDS_PER_PIECE = 5  # a piece must help to spell this many different words
MOST_UNSEEN_WORDS = 20_000  # of a dictionary or of pretrained vectors; more would swell the model


def build_vocabulary(
    texts: Sequence[str],
    blank: Vocabulary,
    min_count: int | None,
    make_tokenizer: Callable[[Vocabulary], Tokenizer],
    pretrained: Collection[str] = (),
) -> Vocabulary:
    """Frequent words, and the pieces and characters that spell the rest, most used first.

    A word with a pretrained vector needs no training, so it is kept however rare it is.
    """
    cut = make_tokenizer(blank).words
    words = Counter(word for text in texts for word in cut(text))

    tokens = {word for word, count in words.items() if count >= (min_count or MIN_COUNT)}
    if min_count is None and not blank.drop_unknown:
        tokens -= _better_as_characters(words)
    if not blank.drop_unknown:
        tokens |= {*islice(pretrained, MOST_UNSEEN_WORDS), *(w for w in words if w in pretrained)}
    tokens = {word for word in tokens if len(word) <= LONGEST_WORD} | set(blank.tokens)
    user_words = {word for entry in blank.user_words for word in cut(entry)}
    few = len(user_words - words.keys()) <= MOST_UNSEEN_WORDS
    tokens |= user_words if few else user_words & words.keys()
    if not blank.drop_unknown:
        tokens |= _characters(words) | _pieces(words)

    # The native back end keeps a table for the first ids, so the order matters for speed.
    draft = replace(blank, tokens=tuple(sorted(tokens)))
    uses = np.bincount(make_tokenizer(draft).ids(tuple(texts)).ids, minlength=draft.size)
    order = np.argsort(-uses[draft.first_id :], kind="stable")
    return replace(draft, tokens=tuple(draft.tokens[i] for i in order))


def _better_as_characters(words: Counter[str]) -> set[str]:
    """The rarest Chinese words, for as long as spelling them out adds few tokens."""
    allowance, chosen = MOST_GROWTH * words.total(), set()
    for word, count in reversed(words.most_common()):
        if MIN_COUNT <= count < EARNS_ITS_ROW and len(word) > 1 and has_chinese(word):
            if (allowance := allowance - count * (len(word) - 1)) < 0:
                break
            chosen.add(word)
    return chosen


def _characters(words: Counter[str]) -> set[str]:
    """One that occurs just once is left to its bucket, which is how the buckets get trained."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for position, char in enumerate(word):
            counts[CONTINUES + char if position and not has_chinese(char) else char] += count
    inner = string.ascii_lowercase + string.digits + "'"
    return {
        *(char for char, count in counts.items() if count > 1),
        *(inner + string.punctuation),
        *(CONTINUES + char for char in inner),
    }


def _pieces(words: Counter[str]) -> set[str]:
    """The runs of letters that save the most tokens in spelling the different words."""
    counts = Counter(
        CONTINUES * (start > 0) + word[start:end]
        for word in words
        if word.isalpha() and len(word) <= LONGEST_WORD and not has_chinese(word)
        for start in range(len(word) - 1)
        for end in range(start + 2, min(start + 5, len(word)) + 1)
    )
    common = [piece for piece, count in counts.items() if count >= WORDS_PER_PIECE]
    common.sort(key=lambda piece: (counts[piece] * (1 - len(piece.lstrip("#"))), piece))
    return set(common[:MOST_PIECES])
