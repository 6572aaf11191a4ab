"""A loaded bundle: text in, vectors and scores out."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from sba_infer import conflicts
from sba_infer.arrays import Bools, Floats, Ints
from sba_infer.backends import LoadOptions
from sba_infer.bundle import Bundle
from sba_infer.conflicts import Conflict
from sba_infer.errors import FormatError, InputError, InputTypeError, kind_of, require
from sba_infer.pipeline import Pipeline, Scores
from sba_infer.storage import StrPath, as_path, read_consistently
from sba_infer.texts import BLOCK, blocks, check_block, check_text
from sba_infer.tokenizer import Segmenter

Texts = Iterable[str]
S = TypeVar("S")
M = TypeVar("M")
C = TypeVar("C")


class Comparison(NamedTuple, Generic[S, M, C]):
    """What `compare` finds. For lists of texts, each field has an element for each pair."""

    score: S
    probability: S
    match: M
    conflict: C


OnePair = Comparison[float, bool, Conflict | None]
ManyPairs = Comparison[Floats, Bools, list[Conflict | None]]


def load(
    path: StrPath,
    backend: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    device: int = 0,
    engine_dir: StrPath | None = None,
) -> "Model":
    """Opens a bundle or, by its name, a ready-made model such as "base-2".

    A back end that is asked for by name runs or raises; none falls back.
    `threads=None` means every CPU that the process may use. `device` and `engine_dir` concern
    the GPU back ends alone.
    """
    options = LoadOptions(
        backend=backend,
        precision=precision,
        threads=0 if threads is None else whole_number(threads, "threads", 1),
        device=whole_number(device, "device", 0),
        engine_dir=None if engine_dir is None else as_path(engine_dir, "engine_dir"),
    )
    return open_model(path, options)


def open_model(path: StrPath, options: LoadOptions) -> "Model":
    """`load`, for callers that hold its options together."""
    options = replace(options, engine_dir=options.engine_dir and options.engine_dir.absolute())
    return read_consistently(lambda: Bundle(path), lambda bundle: Model(bundle, options))


class Model:
    """Made by `load`. Threads may share it, and it pickles as its path and options."""

    def __init__(self, bundle: Bundle, options: LoadOptions) -> None:
        pipeline = Pipeline(bundle, options)
        self._pipeline: Pipeline | None = pipeline
        self.path, self.options = pipeline.path, options  # with which it can be loaded again
        self.backend, self.precision = pipeline.options.backend, pipeline.options.precision
        self.dimension, self.fingerprint = bundle.dimension, bundle.fingerprint
        self._name, self._threshold = bundle.name, bundle.threshold
        self._checks = bundle.checks if options.checks is None else options.checks

    @property
    def pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise InputError("This model is closed. Load it again.")
        return self._pipeline

    @property
    def checks(self) -> tuple[str, ...]:
        """The kinds of conflict that rule a match out. With none, the score alone decides."""
        return self._checks

    @checks.setter
    def checks(self, kinds: str | Iterable[str]) -> None:
        self._checks = conflicts.parse_checks(kinds)

    @property
    def threshold(self) -> float:
        """The score from which a pair is a match. It may be assigned."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        if not hasattr(value, "__float__") or isinstance(value, str | bytes):
            raise InputTypeError(f"`threshold` must be a number, as in 0.8, not {kind_of(value)}.")
        self._threshold = float(value)
        if not -1 <= self._threshold <= 1:
            matching = "every" if self._threshold < 0 else "no"
            message = f"Scores are from -1 to 1, so {matching} pair matches at threshold {value}."
            warnings.warn(message, stacklevel=2)

    def encode(
        self,
        texts: str | Texts,
        *,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        normalize_embeddings: bool = True,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: object = None,
    ) -> Floats:
        """Centred vectors of unit length: (dimension,) for a str, and (n, dimension) for many.

        A text with no tokens has the zero vector. A classifier's vectors are its probabilities.
        The keywords are sentence-transformers'. Only `show_progress_bar` and `convert_to_tensor`
        change anything, and `device` says where that tensor goes.
        """
        if convert_to_tensor:
            vectors = self.encode(texts, show_progress_bar=show_progress_bar)
            return cast(Floats, require("torch", "train").as_tensor(vectors, device=device))
        if show_progress_bar and not isinstance(texts, str):
            from tqdm import tqdm  # slow to import

            total = operator.length_hint(texts) or None
            texts = iter(tqdm(chain.from_iterable(blocks(texts)), total=total, unit=" texts"))
        if isinstance(texts, str):
            return self.pipeline.vector(check_text(texts))
        encode = self.pipeline.encode
        if type(texts) is list and len(texts) <= BLOCK:
            return encode(check_block(tuple(texts))).vectors
        vectors, done = np.empty((0, self.dimension), np.float32), 0
        for block, _, _ in map(encode, blocks(texts)):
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
        left, right = self._pairs(a, b)
        if _one_pair(a, b):
            return self.pipeline.score_pair(left[0], right[0])[0]
        return self.pipeline.score(left, right).values

    @overload
    def match(self, a: str, b: str) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def match(self, a: Texts, b: Texts) -> Bools: ...
    def match(self, a: Texts, b: Texts) -> bool | Bools:
        """Whether the score reaches `threshold`, with no conflict."""
        return self.compare(a, b).match

    @overload
    def probability(self, a: str, b: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def probability(self, a: Texts, b: Texts) -> Floats: ...
    def probability(self, a: Texts, b: Texts) -> float | Floats:
        """The chance of a match among pairs like the validation data's. A conflict makes it 0."""
        return self.compare(a, b).probability

    @overload
    def compare(self, a: str, b: str) -> OnePair: ...  # type: ignore[overload-overlap]
    @overload
    def compare(self, a: Texts, b: Texts) -> ManyPairs: ...
    def compare(self, a: Texts, b: Texts) -> OnePair | ManyPairs:
        """The score, the probability, the decision and the conflict, of pairs as in `score`.

        Only a pair that reaches `threshold` is checked for a conflict. A text with no tokens
        matches nothing.
        """
        left, right = self._pairs(a, b)
        if not _one_pair(a, b):
            return self.compare_scored(left, right, self.pipeline.score(left, right))
        score, valid = self.pipeline.score_pair(left[0], right[0])
        near = [score if valid else np.nan]
        matches, (conflict,) = conflicts.decide(left, right, near, self._threshold, self._checks)
        chance = float(self._calibrated(np.float32(score))) if valid and not conflict else 0.0
        return Comparison(score, chance, matches.item(), conflict)

    def compare_scored(self, a: Sequence[str], b: Sequence[str], scores: Scores) -> ManyPairs:
        """`compare`, for callers that have encoded the texts themselves."""
        pipeline = self.pipeline
        near = np.where(scores.valid, scores.values, np.nan)
        matches, found = conflicts.decide(
            a, b, near, self._threshold, self._checks, threads=pipeline.threads
        )
        chances = self._calibrated(scores.values) * scores.valid
        if any(found):
            chances[[row for row, conflict in enumerate(found) if conflict]] = 0
        return Comparison(scores.values, chances, matches, found)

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
        if not (labels := self.pipeline.labels):
            raise InputError(
                "This model scores pairs and has no classes. Train one with --task classify."
            )
        chances = np.atleast_2d(self.encode(texts))
        best = zip(chances.argmax(axis=1).tolist(), chances.max(axis=1).tolist(), strict=True)
        found = [(labels[number], chance) for number, chance in best]
        return found[0] if isinstance(texts, str) else found

    def embed_documents(self, texts: Texts) -> list[list[float]]:
        """`encode`, in lists of floats, as LangChain expects."""
        return cast(list[list[float]], np.atleast_2d(self.encode(texts)).tolist())

    def embed_query(self, text: str) -> list[float]:
        return cast(list[float], self.encode(check_text(text)).tolist())

    def rank(
        self, query: str, documents: Texts, top_k: int | None = None, return_documents: bool = False
    ) -> list[dict[str, Any]]:
        """Each document's `corpus_id` and `score`, best first, as CrossEncoder.rank gives them."""
        if isinstance(documents, str):
            raise InputTypeError("`documents` must be a list of texts, not one str.")
        if not (texts := _side(documents, "documents")):
            raise InputError("`documents` is empty, so there is nothing to rank.")
        scores = self.score(check_text(query, "The query"), texts)
        most = None if top_k is None else whole_number(top_k, "top_k", 1, None)
        return [
            {"corpus_id": row, "score": float(scores[row])}
            | ({"text": texts[row]} if return_documents else {})
            for row in np.argsort(-scores, kind="stable")[:most].tolist()
        ]

    def token_ids(self, texts: str | Texts) -> tuple[Ints, Ints]:
        """The ONNX graph's inputs: `ids`, a row a text with 0 on the right, and `lengths`."""
        ids, lengths, _ = self.pipeline.ids(_side(texts, "texts"))
        padded = np.zeros((len(lengths), lengths.max(initial=1)), np.int32)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = ids
        return padded, lengths

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the network sees. One that starts with ## continues a word."""
        pipeline = self.pipeline
        pipeline.ids((check_text(text),))  # for its warning
        return pipeline.tokenizer.tokens(text)

    def explain(self, text: str) -> list[tuple[str, float]]:
        """Each token with its attention weight. The weights add up to 1."""
        pipeline = self.pipeline
        ids, lengths, _ = pipeline.ids((check_text(text),))
        _, weights = pipeline.backend.encode(ids, lengths, True)
        assert weights is not None
        return list(zip(pipeline.tokenizer.tokens(text), weights.tolist(), strict=True))

    @property
    def segmenter(self) -> Segmenter | None:
        """The model's pkuseg decoder, or None if it was trained without one."""
        return self.pipeline.tokenizer.segmenter

    def close(self) -> None:
        """Frees the model's memory. It cannot be used afterwards."""
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            pipeline.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {self._name}, {self.backend} {self.precision}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = replace(self.options, backend=self.backend, precision=self.precision)
        assigned = {"_threshold": self._threshold, "_checks": self._checks}
        return load_again, (self.path, options, self.fingerprint), assigned

    def _calibrated(self, scores: Floats | np.float32) -> Any:
        bundle = self.pipeline.bundle
        slope, intercept = np.float32(bundle.slope), np.float32(bundle.intercept)
        return np.exp(-np.logaddexp(0, -(slope * scores + intercept)))

    def _pairs(self, a: Texts, b: Texts) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if self.pipeline.labels:
            raise InputError("This model is a classifier and cannot score pairs. Use classify.")
        left, right = _side(a, "a"), _side(b, "b")
        if not (isinstance(a, str) or isinstance(b, str) or len(left) == len(right)):
            raise InputError(
                f"`a` has {len(left)} texts and `b` has {len(right)}: pairs need lists of the same "
                "length. To compare each with each, use similarity(encode(a), encode(b))."
            )
        return left, right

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


def load_again(path: Path, options: LoadOptions, fingerprint: str) -> Model:
    model = open_model(path, options)
    if model.fingerprint != fingerprint:
        raise FormatError(
            f"{path} is no longer the model that was pickled: its fingerprint has changed. "
            "Restore that bundle, or load the new one."
        )
    return model


def _one_pair(a: Texts, b: Texts) -> bool:
    return isinstance(a, str) and isinstance(b, str)


def _side(texts: Texts, name: str) -> tuple[str, ...]:
    if isinstance(texts, str):
        return (check_text(texts),)
    return tuple(chain.from_iterable(blocks(texts, name)))


def whole_number(value: int, name: str, least: int, most: int | None = 4096) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"`{name}` must be an int, not {type(value).__name__}.") from None
    if not least <= number <= (most or number):
        bounds = f"from {least} to {most}" if most else f"at least {least}"
        raise InputError(f"`{name}` must be {bounds}, not {number}.")
    return number
