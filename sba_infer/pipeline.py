"""Texts to vectors and scores: a bundle's tokenizer joined to a back end."""

import sys
import warnings
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from sba_infer import _native, backends
from sba_infer.arrays import Bools, Floats, Ints
from sba_infer.backends.native import NativeBackend
from sba_infer.bundle import Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import TruncationWarning
from sba_infer.texts import BLOCK
from sba_infer.tokenizer import TokenIds


class Encoded(NamedTuple):
    """What the layers above a model get for some texts."""

    vectors: Floats
    lengths: Ints  # each text's count of tokens
    truncated: list[int]  # the positions of the texts that were cut at max_tokens


class Scores(NamedTuple):
    """Pearson's r of some pairs."""

    values: Floats
    valid: Bools  # whether both texts have tokens

    @classmethod
    def of(cls, u: Floats, v: Floats) -> "Scores":
        values = _native.pearson(u, v)
        if np.count_nonzero(values) == len(values):  # a zero vector scores exactly 0
            return cls(values, values.astype(np.bool_))
        return cls(values, np.logical_and(u.any(axis=1), v.any(axis=1)))


class Pipeline:
    """A tokenizer joined to a back end. It takes texts that have been checked."""

    def __init__(self, bundle: Bundle, options: backends.LoadOptions) -> None:
        backend, precision = backends.choose(bundle, options.backend, options.precision)
        self.bundle, self.labels = bundle, bundle.labels
        self.threads = options.threads or usable_cpus()
        self.options = replace(options, backend=backend, precision=precision, threads=self.threads)
        # By its name, a ready-made model is also found where the package is installed elsewhere.
        self.path = bundle.name if bundle.ready_made else bundle.path.absolute()
        self.tokenizer = bundle.tokenizer()
        self.backend = backends.start(backend, bundle, self.options)

    def encode(self, texts: tuple[str, ...]) -> Encoded:
        backend = self.backend
        if type(backend) is NativeBackend:
            # One call, so that the GIL changes hands once and the ids never become Python objects.
            encoded = Encoded(*backend.core.encode_texts(self.tokenizer.core, self.threads, texts))
        elif 0 < (batch := getattr(backend, "batch", 0)) < len(texts):
            encoded = self._encode_overlapped(texts, batch)
        else:
            encoded = self._run(self.tokenizer.ids(texts, self.threads))
        if encoded.truncated:
            self._warn_of_truncation()
        return encoded

    def vector(self, text: str) -> Floats:
        """`encode` for one text, for which arrays would take a fifth of the time."""
        if type(backend := self.backend) is not NativeBackend:
            return cast(Floats, self.encode((text,)).vectors[0])
        vector, truncated = backend.core.encode_text(self.tokenizer.core, text)
        if truncated:
            self._warn_of_truncation()
        return vector

    def score_pair(self, a: str, b: str) -> tuple[float, bool]:
        """`score` for one pair: its value, and whether it is valid."""
        if type(backend := self.backend) is not NativeBackend:
            values, valids = self.score((a,), (b,))
            return values.item(), valids.item()
        value, valid, truncated = backend.core.score_pair(self.tokenizer.core, self.threads, a, b)
        if truncated:
            self._warn_of_truncation()
        return value, valid

    def ids(self, texts: tuple[str, ...]) -> TokenIds:
        tokens = self.tokenizer.ids(texts, self.threads)
        if tokens.truncated:
            self._warn_of_truncation()
        return tokens

    def score(self, a: tuple[str, ...], b: tuple[str, ...]) -> Scores:
        """Scores pairs row by row. A side with one text is paired with each of the other's."""
        pairs = len(b) if len(a) == 1 else len(a)
        if pairs <= BLOCK:
            return self._score_block(a, b)
        parts = (
            self._score_block(*(s if len(s) == 1 else s[first : first + BLOCK] for s in (a, b)))
            for first in range(0, pairs, BLOCK)
        )
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def _score_block(self, left: tuple[str, ...], right: tuple[str, ...]) -> Scores:
        vectors = self.encode(left + right).vectors
        return Scores.of(vectors[: len(left)], vectors[len(left) :])

    def _run(self, tokens: TokenIds) -> Encoded:
        vectors, _ = self.backend.encode(tokens.ids, tokens.lengths, False)
        return Encoded(vectors, tokens.lengths, tokens.truncated)

    def _encode_overlapped(self, texts: tuple[str, ...], batch: int) -> Encoded:
        """Tokenizes the next batch while a GPU runs this one. Both release the GIL."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        # Batches are chosen before their tokens are known. Bytes stand in for them: a token
        # takes about four in Chinese and in English alike.
        order = np.argsort([len(t.encode(errors="replace")) for t in texts], kind="stable")
        ordered = tuple(texts[row] for row in order.tolist())
        vectors = np.empty((len(texts), self.bundle.dimension), np.float32)
        lengths, truncated = np.empty(len(texts), np.int32), []
        with ThreadPoolExecutor(1, "sba-tokenizer") as pool:
            ahead = pool.submit(self.tokenizer.ids, ordered[:batch], self.threads)
            for first in range(0, len(texts), batch):
                tokens, rows = ahead.result(), order[first : first + batch]
                if following := ordered[first + batch : first + 2 * batch]:
                    ahead = pool.submit(self.tokenizer.ids, following, self.threads)
                vectors[rows], lengths[rows], cut = self._run(tokens)
                truncated += rows[cut].tolist()
        return Encoded(vectors, lengths, sorted(truncated))

    def _warn_of_truncation(self) -> None:
        level, most = 1, self.tokenizer.max_tokens
        while sys._getframe(level).f_globals.get("__package__") == "sba_infer":  # blame the caller
            level += 1
        # Python remembers each distinct warning, so the words stay the same from call to call.
        warnings.warn(
            f"A text has more than {most} tokens, and only its first {most} are read. "
            "To read more, train with a larger --max-tokens.",
            TruncationWarning,
            stacklevel=level + 1,
        )
