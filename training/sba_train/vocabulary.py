"""Choosing the tokens, from the training texts."""

import string
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.normalization import has_chinese

LONGEST_WORD = 32
MOST_PIECES = 2000
WORDS_PER_PIECE = 5  # a piece must help to spell this many different words
MOST_UNSEEN_USER_WORDS = 10_000  # a larger dictionary would swell the model with untrained rows


def build_vocabulary(
    texts: Sequence[str],
    blank: Vocabulary,
    min_count: int,
    make_tokenizer: Callable[[Vocabulary], Tokenizer],
) -> Vocabulary:
    """Frequent words, and the pieces and characters that spell the rest, most used first."""
    cut = make_tokenizer(blank).words
    words = Counter(word for text in texts for word in cut(text))

    tokens = {w for w, count in words.items() if count >= min_count and len(w) <= LONGEST_WORD}
    user_words = {word for entry in blank.user_words for word in cut(entry)}
    few = len(user_words - words.keys()) <= MOST_UNSEEN_USER_WORDS
    tokens |= user_words if few else user_words & words.keys()
    tokens |= _characters(words) | _pieces(words)

    # The native back end keeps a table for the first ids, so the order matters for speed.
    draft = replace(blank, tokens=tuple(sorted(tokens)))
    uses = np.bincount(make_tokenizer(draft).ids(tuple(texts)).ids, minlength=draft.size)
    order = np.argsort(-uses[draft.first_id :], kind="stable")
    return replace(draft, tokens=tuple(draft.tokens[i] for i in order))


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
