"""A loaded bundle: text in, vectors and scores out."""

import operator
import sys
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sba_infer import _native, backends
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.native import NativeBackend
from sba_infer.bundle import Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import (
    FormatError,
    InputError,
    InputTypeError,
    TruncationWarning,
    kind_of,
    require,
)
from sba_infer.storage import StrPath, as_path, read_consistently
from sba_infer.texts import BLOCK, blocks, check_block, check_text
from sba_infer.tokenizer import Segmenter, TokenIds

Texts = Iterable[str]
Bools = NDArray[np.bool_]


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

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def matches(self, threshold: float) -> Bools:
        # In 64 bits, as a caller would compare a float score.
        return (self.values.astype(np.float64) >= threshold) & self.valid

    def probabilities(self, bundle: Bundle) -> Floats:
        logits = bundle.slope * self.values + bundle.intercept
        probabilities: Floats = np.exp(-np.logaddexp(0, -logits)) * self.valid
        return probabilities


class Pipeline:
    """A tokenizer joined to a back end. It takes checked texts, and is not public."""

    def __init__(self, bundle: Bundle, backend: str, settings: backends.BackendOptions) -> None:
        self.bundle, self.settings = bundle, settings
        self.labels, self.threads = bundle.labels, settings.threads
        # By its name, a ready-made model is also found where the package is installed elsewhere.
        self.path = bundle.name if bundle.ready_made else bundle.path.absolute()
        self.tokenizer = bundle.tokenizer()
        self.backend = backends.start(backend, bundle, settings)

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

    def ids(self, texts: tuple[str, ...]) -> TokenIds:
        tokens = self.tokenizer.ids(texts, self.threads)
        if tokens.truncated:
            self._warn_of_truncation()
        return tokens

    def score(self, a: Texts, b: Texts) -> Scores:
        """Of two lists row by row, or of one text with each of many. It checks the texts."""
        if self.labels:
            raise InputError("This model is a classifier and cannot score pairs. Use classify.")
        left, right = _side(a, "a"), _side(b, "b")
        if not (isinstance(a, str) or isinstance(b, str) or len(left) == len(right)):
            raise InputError(
                f"`a` has {len(left)} texts and `b` has {len(right)}: pairs need lists of the same "
                "length. To compare each with each, use similarity(encode(a), encode(b))."
            )
        pairs = len(right) if isinstance(a, str) else len(left)
        if pairs <= BLOCK:
            return self._score_block(left, right)
        return Scores.joined(
            self._score_block(
                left if isinstance(a, str) else left[first : first + BLOCK],
                right if isinstance(b, str) else right[first : first + BLOCK],
            )
            for first in range(0, pairs, BLOCK)
        )

    def _score_block(self, left: tuple[str, ...], right: tuple[str, ...]) -> Scores:
        vectors = self.encode(left + right).vectors
        return Scores.of(vectors[: len(left)], vectors[len(left) :])

    def _run(self, tokens: TokenIds) -> Encoded:
        vectors, _ = self.backend.encode(tokens.ids, tokens.lengths, False)
        return Encoded(vectors, tokens.lengths, tokens.truncated)

    def _encode_overlapped(self, texts: tuple[str, ...], batch: int) -> Encoded:
        """Tokenizes the next batch while a GPU runs this one. Both release the GIL."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        order, ordered = np.arange(len(texts)), texts
        if getattr(self.backend, "pads", True):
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
        while sys._getframe(level).f_globals is globals():  # blame the caller's line, not ours
            level += 1
        # Python remembers each distinct warning, so the words stay the same from call to call.
        warnings.warn(
            f"A text has more than {most} tokens, and only its first {most} are read. "
            "To read more, train with a larger --max-tokens.",
            TruncationWarning,
            stacklevel=level + 1,
        )


def pipeline_of(model: "Model") -> Pipeline:
    """A function, because each member of Model without an underscore is a promise to users."""
    if model._pipeline is None:
        raise InputError("This model is closed. Load it again.")
    return model._pipeline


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
    return read_consistently(
        lambda: Bundle(path),
        lambda bundle: Model(bundle, backend, precision, threads, device, engines),
    )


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
        self._threshold = bundle.threshold
        self.dimension = bundle.dimension
        self.fingerprint = bundle.fingerprint
        settings = backends.BackendOptions(
            self.precision, threads or usable_cpus(), device, engine_dir
        )
        pipeline = Pipeline(bundle, self.backend, settings)
        self._pipeline: Pipeline | None = pipeline
        self._name = bundle.name
        self._source = (pipeline.path, (self.backend, self.precision, threads, device, engine_dir))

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
        encode = pipeline_of(self).encode
        if isinstance(texts, str):
            vector: Floats = encode((check_text(texts),)).vectors[0]
            return vector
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
        scores = pipeline_of(self).score(a, b).values
        return float(scores[0]) if _one_pair(a, b) else scores

    @overload
    def match(self, a: str, b: str) -> bool: ...  # type: ignore[overload-overlap]
    @overload
    def match(self, a: Texts, b: Texts) -> Bools: ...
    def match(self, a: Texts, b: Texts) -> bool | Bools:
        """Whether the score reaches `threshold`. A text with no tokens matches nothing."""
        matches = pipeline_of(self).score(a, b).matches(self._threshold)
        return bool(matches[0]) if _one_pair(a, b) else matches

    @overload
    def probability(self, a: str, b: str) -> float: ...  # type: ignore[overload-overlap]
    @overload
    def probability(self, a: Texts, b: Texts) -> Floats: ...
    def probability(self, a: Texts, b: Texts) -> float | Floats:
        """The chance of a match among pairs like the validation data's."""
        pipeline = pipeline_of(self)
        chances = pipeline.score(a, b).probabilities(pipeline.bundle)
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
        if not (labels := pipeline_of(self).labels):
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
        ids, lengths, _ = pipeline_of(self).ids(_side(texts, "texts"))
        padded = np.zeros((len(lengths), lengths.max(initial=1)), np.int32)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = ids
        return padded, lengths

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the network sees. One that starts with ## continues a word."""
        pipeline = pipeline_of(self)
        pipeline.ids((check_text(text),))  # for its warning
        return pipeline.tokenizer.tokens(text)

    def explain(self, text: str) -> list[tuple[str, float]]:
        """Each token with its attention weight. The weights add up to 1."""
        pipeline = pipeline_of(self)
        ids, lengths, _ = pipeline.ids((check_text(text),))
        _, weights = pipeline.backend.encode(ids, lengths, True)
        assert weights is not None
        return list(zip(pipeline.tokenizer.tokens(text), weights.tolist(), strict=True))

    @property
    def segmenter(self) -> Segmenter | None:
        """The model's pkuseg decoder, or None if it was trained without one."""
        return pipeline_of(self).tokenizer.segmenter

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
        return load_again, (*self._source, self.fingerprint), {"threshold": self._threshold}

    def __setstate__(self, state: dict[str, float]) -> None:
        self._threshold = state["threshold"]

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
