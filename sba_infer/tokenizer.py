"""The one tokenizer, which training and serving share. The work is done in native/."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sba_infer import _native
from sba_infer.arrays import Floats, Ints, Tensors
from sba_infer.texts import check_text

CONTINUES = "##"  # starts a token that continues a word
LARGEST_MAX_TOKENS = 4096
NEWEST_RULES = 3


@dataclass(frozen=True)
class Vocabulary:
    """Id 0 is padding, the next `buckets` ids spell unknown characters, and `tokens` follow."""

    tokens: tuple[str, ...] = ()
    buckets: int = 1021
    max_tokens: int = 128
    stop_words: tuple[str, ...] = ()
    user_words: tuple[str, ...] = ()
    drop_unknown: bool = False  # remove a word that is no token, as the paper does
    rules: int = 1  # the version of the tokenizing rules that the model was trained with

    def __post_init__(self) -> None:
        for name in ("tokens", "stop_words", "user_words"):  # JSON gives lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def check_rules(self) -> None:
        """Raises ValueError if a stored vocabulary has values that no training gives."""
        if not set(map(type, (*self.tokens, *self.stop_words, *self.user_words))) <= {str}:
            raise ValueError("its words must be texts")
        limits = {"rules": NEWEST_RULES, "max_tokens": LARGEST_MAX_TOKENS, "buckets": 1 << 20}
        for name, most in limits.items():
            if type(value := getattr(self, name)) is not int or not 1 <= value <= most:
                raise ValueError(f"its {name} must be a whole number from 1 to {most}")

    def record(self) -> dict[str, Any]:
        """Returns the stored form. It omits rules 1, which keeps those models' fingerprints."""
        return {k: v for k, v in vars(self).items() if (k, v) != ("rules", 1)}

    @property
    def first_id(self) -> int:
        return 1 + self.buckets

    @property
    def size(self) -> int:
        return self.first_id + len(self.tokens)


class TokenIds(NamedTuple):
    ids: Ints  # of all texts, one after another
    lengths: Ints
    truncated: list[int]  # the positions of the texts that were cut at max_tokens


class Segmenter:
    """pkuseg's word segmentation, decoded natively."""

    def __init__(self, decoder: _native.Segmenter, user_words: _native.UserDictionary) -> None:
        self._cut = decoder.cut
        self._user_words = user_words

    def cut(self, text: str) -> list[str]:
        """Returns pkuseg's words for the raw text, with the user's dictionary if there is one."""
        return self._cut(check_text(text), self._user_words)


class Tokenizer:
    def __init__(
        self, vocabulary: Vocabulary, normalization: Tensors, segmenter: Tensors | None
    ) -> None:
        normalizer = _native.Normalizer(normalization)
        decoder = None if segmenter is None else _native.Segmenter(segmenter)
        # The tokens are not kept: 200,000 strs would cost each process 17 MB.
        self.size, self.max_tokens = vocabulary.size, vocabulary.max_tokens
        self.segmenter: Segmenter | None = None
        if decoder:
            user_words = _native.UserDictionary(normalizer, vocabulary.user_words)
            self.segmenter = Segmenter(decoder, user_words)
        self.core = _native.Tokenizer(
            normalizer,
            decoder,
            vocabulary.tokens,
            vocabulary.stop_words,
            vocabulary.user_words,
            vocabulary.buckets,
            vocabulary.max_tokens,
            vocabulary.drop_unknown,
            vocabulary.rules,
        )

    def ids(self, texts: tuple[str, ...], threads: int = 1) -> TokenIds:
        return TokenIds(*self.core.ids(texts, threads))

    def known_shares(self, texts: tuple[str, ...], threads: int = 1) -> Floats:
        """Returns each text's share of letters and Chinese characters that are in known words."""
        return self.core.known_shares(texts, threads)

    def words(self, text: str) -> list[str]:
        """Returns the normalised words, less stop words, before they are spelled in tokens."""
        return self.core.words(text)

    def tokens(self, text: str) -> list[str]:
        return self.core.tokens(text)

    def spell(self, word: str) -> list[int]:
        """Returns the ids of one of `words`."""
        return self.core.spell(word, True)

    def pieces(self, word: str) -> list[int]:
        """Returns the ids that a normalised word would get if it were not in the vocabulary."""
        return self.core.spell(word, False)
