"""Choosing the tokens, from the training texts' words."""

import string
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.dataset.ragged import Ragged
from sba_train.normalization import has_chinese

MIN_COUNT = 3
CHINESE_MIN_COUNT = 30  # a rarer Chinese word does better as its characters
MOST_GROWTH = 0.06  # in the number of tokens, from spelling such words out
LEAST_SAVED = 30  # tokens, for a word to join a trained model, which can already spell it
LONGEST_WORD = 32
MOST_PIECES = 2000
WORDS_PER_PIECE = 5  # a piece must help to spell this many different words
MOST_UNSEEN_WORDS = 20_000  # of a dictionary or of pretrained vectors; more would swell the model

MakeTokenizer = Callable[[Vocabulary], Tokenizer]


def word_counts(texts: Iterable[str], blank: Vocabulary, make: MakeTokenizer) -> Counter[str]:
    """Of each text's words, up to the first one beyond `max_tokens`."""
    cut = make(replace(blank, max_tokens=blank.max_tokens + 1)).words
    return Counter(word for text in texts for word in cut(text))


def new_vocabulary(
    words: Counter[str],
    blank: Vocabulary,
    min_count: int | None,
    make: MakeTokenizer,
    pretrained: Collection[str] = (),
) -> Vocabulary:
    """Frequent words, and the pieces and characters that spell the rest.

    A word with a pretrained vector needs no training, so it is kept however rare it is.
    """
    tokens = {word for word, count in words.items() if count >= (min_count or MIN_COUNT)}
    if not blank.drop_unknown:
        if min_count is None:
            tokens -= _better_as_characters(words)
        tokens |= {*islice(pretrained, MOST_UNSEEN_WORDS), *(w for w in words if w in pretrained)}
        tokens |= characters(words) | pieces(words)
    return with_tokens(blank, tokens, words, make)


def extended_vocabulary(
    words: Counter[str], trained: Vocabulary, min_count: int | None, make: MakeTokenizer
) -> Vocabulary:
    """A trained model's tokens, and the new characters and frequent words."""
    tokens = {word for word, count in words.items() if count >= (min_count or MIN_COUNT)}
    if not trained.drop_unknown:
        if min_count is None:
            spell = make(trained).spell
            # A number keeps its digits, which is how the model tells it from its neighbours.
            tokens = {
                word
                for word in tokens
                if words[word] * (len(spell(word)) - 1) >= LEAST_SAVED and not word.isdigit()
            }
        tokens |= characters(words)
    return with_tokens(trained, tokens, words, make)


def with_tokens(
    vocabulary: Vocabulary, tokens: Iterable[str], words: Counter[str], make: MakeTokenizer
) -> Vocabulary:
    """Adds the tokens and the user's words, and puts the most used first.

    The native back end keeps a table for the first ids, so the order matters for speed.
    """
    cut = make(replace(vocabulary, tokens=())).words
    user_words = {word for entry in vocabulary.user_words for word in cut(entry)}
    if len(user_words - words.keys()) > MOST_UNSEEN_WORDS:
        user_words &= words.keys()
    added = sorted({token for token in tokens if len(token) <= LONGEST_WORD} | user_words)
    draft = replace(vocabulary, tokens=tuple(dict.fromkeys((*vocabulary.tokens, *added))))
    spelled = Ragged.of(map(make(draft).spell, words))
    uses = np.bincount(spelled.values, np.repeat([*words.values()], spelled.lengths), draft.size)
    order = np.argsort(-uses[draft.first_id :], kind="stable")
    return replace(draft, tokens=tuple(draft.tokens[i] for i in order))


def _better_as_characters(words: Counter[str]) -> set[str]:
    """The rarest Chinese words, for as long as spelling them out adds few tokens."""
    allowance, chosen = MOST_GROWTH * words.total(), set()
    for word, count in reversed(words.most_common()):
        if MIN_COUNT <= count < CHINESE_MIN_COUNT and len(word) > 1 and has_chinese(word):
            if (allowance := allowance - count * (len(word) - 1)) < 0:
                break
            chosen.add(word)
    return chosen


def characters(words: Counter[str]) -> set[str]:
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


def pieces(words: Counter[str]) -> set[str]:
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


def bare(token: str) -> str:
    """Without the mark of a token that continues a word."""
    return token.removeprefix(CONTINUES) or token
