"""A loaded bundle: text in, vectors and scores out."""

import operator
import sys
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sba_infer import _native, backends, pipeline
from sba_infer.arrays import Floats
from sba_infer.bundle import Bundle, StrPath, as_path
from sba_infer.cpus import usable_cpus
from sba_infer.errors import FormatError, InputError, InputTypeError, TruncationWarning
from sba_infer.texts import BLOCK, blocks, check_block, check_text
from sba_infer.tokenizer import Segmenter, TokenIds, Tokenizer

Texts = Iterable[str]
Bools = NDArray[np.bool_]


def load(
    path: StrPath,
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    device: int = 0,
    engine_dir: StrPath | None = None,
) -> "Model":
    """Opens a bundle or, by the name "base-1", the ready-made model.

    A back end that is asked for by name runs or raises; none falls back.
    `threads=None` means every CPU that the process may use. `device` and `engine_dir` concern
    the GPU back ends alone.
    """
    threads = None if threads is None else whole_number(threads, "threads", 1)
    device = whole_number(device, "device", 0)
    engines = None if engine_dir is None else as_path(engine_dir, "engine_dir").absolute()
    bundle = Bundle(path)
    while True:
        try:
            return Model(bundle, backend, precision, threads, device, engines)
        except FormatError:
            # An export may have swapped a new bundle in between two of our reads.
            stale, bundle = bundle, Bundle(path)
            if bundle.config == stale.config:
                raise


class Model:
    """Made by `load`. Threads may share it, and it pickles as its path and options."""

    def __init__(
        self,
        bundle: Bundle,
        backend: str,
        precision: str,
        threads: int | None,
        device: int,
        engine_dir: Path | None,
    ) -> None:
        self.backend, self.precision = backends.choose(bundle, backend, precision)
        self.threshold = bundle.threshold
        self.dimension = bundle.dimension
        self.fingerprint = bundle.fingerprint
        self._bundle = bundle
        self._labels = bundle.labels
        # By its name, a ready-made model is also found where the package is installed elsewhere.
        self._path = bundle.name if bundle.ready_made else bundle.path.absolute()
        self._options = (self.backend, self.precision, threads, device, engine_dir)
        self._threads = threads or usable_cpus()
        settings = backends.Settings(self.precision, self._threads, device, engine_dir)
        parts = (bundle.tokenizer(), backends.start(self.backend, bundle, settings))
        self._parts: tuple[Tokenizer, backends.Backend] | None = parts
        self._pipeline = pipeline.join(*parts, self._threads)
        self._max_tokens = parts[0].max_tokens

    def encode(self, texts: str | Texts) -> Floats:
        """Centred vectors of unit length: (dimension,) for a str, and (n, dimension) for many.

        A text with no tokens has the zero vector. A classifier's vectors are its probabilities.
        """
        if isinstance(texts, str):
            vector: Floats = self._encode((check_text(texts),))[0]
            return vector
        if type(texts) is list and len(texts) <= BLOCK:
            return self._encode(check_block(tuple(texts)))
        self._open()
        vectors, done = np.empty((0, self.dimension), np.float32), 0
        for block in map(self._encode, blocks(texts)):
            if not done:  # the output is made once, if its size is known
                rows = max(len(block), operator.length_hint(texts))
                vectors = np.empty((rows, self.dimension), np.float32)
            if done + len(block) > len(vectors):  # in place, so that the peak stays near its size
                vectors.resize((done + len(block), self.dimension), refcheck=False)
            vectors[done : done + len(block)] = block
            done += len(block)
        vectors.resize((done, self.dimension), refcheck=False)
        return vectors

    @overload
    def score(self, a: str, b: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def score(self, a: Texts, b: Texts) -> Floats: ...
    def score(self, a: Texts, b: Texts) -> float | Floats:
        """Pearson's r: of two texts, of two lists row by row, or of one text with each of many."""
        scores, _ = self._compare(a, b)
        return float(scores[0]) if _one_pair(a, b) else scores

    @overload
    def match(self, a: str, b: str) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def match(self, a: Texts, b: Texts) -> Bools: ...
    def match(self, a: Texts, b: Texts) -> bool | Bools:
        """Whether the score reaches `threshold`. A text with no tokens matches nothing."""
        matches = self._matches(*self._compare(a, b))
        return bool(matches[0]) if _one_pair(a, b) else matches

    @overload
    def probability(self, a: str, b: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def probability(self, a: Texts, b: Texts) -> Floats: ...
    def probability(self, a: Texts, b: Texts) -> float | Floats:
        """The chance of a match among pairs like the validation data's."""
        chances = self._chances(*self._compare(a, b))
        return float(chances[0]) if _one_pair(a, b) else chances

    def similarity(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """Pearson's r of each vector in `u` with each in `v`: (n, m). A lone vector is a row."""
        scores: Floats = self._standardized(u, "u") @ self._standardized(v, "v").T
        return np.clip(scores, -1, 1, out=scores)

    @overload
    def classify(self, texts: str) -> tuple[str, float]: ...  # type: ignore[overload-overlap]
    @overload
    def classify(self, texts: Texts) -> list[tuple[str, float]]: ...
    def classify(self, texts: Texts) -> tuple[str, float] | list[tuple[str, float]]:
        """A classifier's label for each text, with its probability.

        A text with no tokens gets the first label, the most frequent one, with probability 0.
        """
        if not self._labels:
            raise InputError(
                "This model scores pairs and has no classes. Train one with --task classify."
            )
        chances = np.atleast_2d(self.encode(texts))
        best = zip(chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist(), strict=True)
        found = [(self._labels[number], chance) for number, chance in best]
        return found[0] if isinstance(texts, str) else found

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the network sees. One that starts with ## continues a word."""
        tokenizer, _ = self._open()
        self._ids(tokenizer, (check_text(text),))  # for its warning
        return tokenizer.tokens(text)

    def explain(self, text: str) -> list[tuple[str, float]]:
        """Each token with its attention weight. The weights add up to 1."""
        tokenizer, backend = self._open()
        ids, lengths, _ = self._ids(tokenizer, (check_text(text),))
        _, weights = backend.encode(ids, lengths, True)
        assert weights is not None
        return list(zip(tokenizer.tokens(text), weights.tolist(), strict=True))

    @property
    def segmenter(self) -> Segmenter | None:
        """The model's pkuseg decoder, or None if it was trained without one."""
        return self._open()[0].segmenter

    def close(self) -> None:
        """Frees the model's memory. It cannot be used afterwards."""
        parts, self._parts, self._pipeline = self._parts, None, _closed
        if parts:
            parts[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self._bundle.name}, {self.backend} {self.precision}>"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = (self._path, self._options, self.fingerprint)
        return load_again, arguments, {"threshold": self.threshold}

    def _open(self) -> tuple[Tokenizer, backends.Backend]:
        return self._parts or _closed()

    def _ids(self, tokenizer: Tokenizer, texts: tuple[str, ...]) -> TokenIds:
        tokens = tokenizer.ids(texts, self._threads)
        if tokens.truncated:
            _warn_of_cut(self._max_tokens)
        return tokens

    def _encode(self, texts: tuple[str, ...]) -> Floats:
        vectors, cut = self._pipeline(texts)
        if cut:
            _warn_of_cut(self._max_tokens)
        return vectors

    def _compare(self, a: Texts, b: Texts) -> tuple[Floats, Bools]:
        """Each pair's score, and whether both of its texts have tokens."""
        if self._labels:
            raise InputError("This model is a classifier and cannot score pairs. Use classify.")
        left, right = _side(a, "a"), _side(b, "b")
        if not (isinstance(a, str) or isinstance(b, str) or len(left) == len(right)):
            raise InputError(
                f"`a` has {len(left)} texts and `b` has {len(right)}: pairs need lists of the same "
                "length. To compare each with each, use similarity(encode(a), encode(b))."
            )
        pairs = len(right) if isinstance(a, str) else len(left)
        if pairs <= BLOCK:
            return self._compare_block(left, right)
        scores, scored = np.empty(pairs, np.float32), np.empty(pairs, np.bool_)
        for first in range(0, pairs, BLOCK):
            rows = slice(first, first + BLOCK)
            these = left if isinstance(a, str) else left[rows]
            those = right if isinstance(b, str) else right[rows]
            scores[rows], scored[rows] = self._compare_block(these, those)
        return scores, scored

    def _compare_block(self, left: tuple[str, ...], right: tuple[str, ...]) -> tuple[Floats, Bools]:
        vectors = self._encode(left + right)
        u, v = vectors[: len(left)], vectors[len(left) :]
        scores = _native.pearson(u, v)
        if np.count_nonzero(scores) == len(scores):  # a zero vector scores exactly 0
            return scores, scores.astype(np.bool_)
        return scores, np.logical_and(u.any(axis=1), v.any(axis=1))

    def _matches(self, scores: Floats, scored: Bools) -> Bools:
        # In 64 bits, as a caller would compare a float score.
        return (scores.astype(np.float64) >= self.threshold) & scored

    def _chances(self, scores: Floats, scored: Bools) -> Floats:
        logits = self._bundle.slope * scores + self._bundle.intercept
        chances: Floats = np.exp(-np.logaddexp(0, -logits)) * scored
        return chances

    def _standardized(self, vectors: ArrayLike, name: str) -> Floats:
        try:
            rows = np.atleast_2d(np.asarray(vectors, np.float32))
        except (TypeError, ValueError):
            raise InputTypeError(f"`{name}` must hold vectors, as encode() gives them.") from None
        if rows.ndim != 2 or rows.shape[1] != self.dimension:
            raise InputError(f"`{name}` has shape {rows.shape}, not (n, {self.dimension}).")
        centred: Floats = rows - rows.mean(axis=1, keepdims=True)
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
        return centred


def load_again(path: Path, options: tuple[Any, ...], fingerprint: str) -> Model:
    model = load(path, *options)
    if model.fingerprint != fingerprint:
        raise FormatError(
            f"{path} is no longer the model that was pickled: its fingerprint has changed. "
            "Restore that bundle, or load the new one."
        )
    return model


def _closed(*_: object) -> NoReturn:
    raise InputError("This model is closed. Load it again.")


def _one_pair(a: Texts, b: Texts) -> bool:
    return isinstance(a, str) and isinstance(b, str)


def _side(texts: Texts, name: str) -> tuple[str, ...]:
    if isinstance(texts, str):
        return (check_text(texts),)
    return tuple(chain.from_iterable(blocks(texts, name)))


def whole_number(value: int, name: str, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"`{name}` must be an int, not {type(value).__name__}.") from None
    if not least <= number <= 4096:
        raise InputError(f"`{name}` must be from {least} to 4096, not {number}.")
    return number


def _warn_of_cut(max_tokens: int) -> None:
    level = 1
    while sys._getframe(level).f_globals is globals():  # blame the caller's line, not ours
        level += 1
    # Python remembers each distinct warning, so the words stay the same from call to call.
    warnings.warn(
        f"A text has more than {max_tokens} tokens, and only its first {max_tokens} are read. "
        "To read more, train with a larger --max-tokens.",
        TruncationWarning,
        stacklevel=level + 1,
    )
