from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Normalizer:
    def __init__(self, tables: Mapping[str, NDArray[Any]], /) -> None: ...

class UserDictionary:
    def __init__(self, normalizer: Normalizer, words: tuple[str, ...], /) -> None: ...

class Lexicon:
    def __init__(self, tables: Mapping[str, NDArray[Any]], /) -> None: ...
    def find(
        self,
        a: tuple[str, ...],
        b: tuple[str, ...],
        near: NDArray[np.bool_],
        kinds: int,
        strict: bool,
        threads: int,
        /,
    ) -> list[tuple[int, int, str, str]]: ...
    def keys(self, texts: tuple[str, ...], threads: int, /) -> NDArray[np.uint64]: ...

class Ranker:
    def __init__(
        self, texts: tuple[str, ...], vectors: NDArray[np.float32], answers: NDArray[np.int32], /
    ) -> None: ...
    def rank(
        self,
        texts: tuple[str, ...],
        queries: NDArray[np.float32],
        vectors: NDArray[np.float32],
        rounded: NDArray[np.int8],
        deleted: NDArray[np.intp],
        top_k: int,
        min_score: float,
        every_phrasing: bool,
        threads: int,
        instruction_set: str,
        /,
    ) -> list[list[tuple[int, float, float]]]: ...

class Segmenter:
    def __init__(self, tables: Mapping[str, NDArray[Any]], /) -> None: ...
    def cut(self, text: str, user_words: UserDictionary, /) -> list[str]: ...

class Tokenizer:
    def __init__(
        self,
        normalizer: Normalizer,
        segmenter: Segmenter | None,
        tokens: tuple[str, ...],
        stop_words: tuple[str, ...],
        user_words: tuple[str, ...],
        buckets: int,
        max_tokens: int,
        drop_unknown: bool,
        rules: int,
    ) -> None: ...
    def ids(
        self, texts: tuple[str, ...], threads: int, /
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], list[int]]: ...
    def known_shares(self, texts: tuple[str, ...], threads: int, /) -> NDArray[np.float32]: ...
    def words(self, text: str, /) -> list[str]: ...
    def tokens(self, text: str, /) -> list[str]: ...
    def spell(self, word: str, whole: bool, /) -> list[int]: ...

class Encoder:
    def __init__(
        self,
        weights: Mapping[str, NDArray[Any]],
        instruction_set: str,
        precision: str,
        table_bytes: int,
        /,
    ) -> None: ...
    def encode_text(
        self, tokenizer: Tokenizer, text: str, /
    ) -> tuple[NDArray[np.float32], bool]: ...
    def score_pair(
        self, tokenizer: Tokenizer, threads: int, a: str, b: str, /
    ) -> tuple[float, bool, bool]: ...
    def encode_texts(
        self, tokenizer: Tokenizer, threads: int, texts: tuple[str, ...], /
    ) -> tuple[NDArray[np.float32], NDArray[np.int32], list[int]]: ...
    def encode(
        self,
        ids: NDArray[np.int32],
        lengths: NDArray[np.int32],
        threads: int,
        with_attention: bool,
        /,
    ) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]: ...

def instruction_sets() -> list[str]: ...
def nearest(
    queries: NDArray[np.float32],
    vectors: NDArray[np.float32],
    rounded: NDArray[np.int8],
    deleted: NDArray[np.intp],
    groups: NDArray[np.int32],
    top_k: int,
    min_score: float,
    threads: int,
    instruction_set: str,
    /,
) -> list[list[tuple[int, float]]]: ...
def round_to_bytes(vectors: NDArray[np.float32], out: NDArray[np.int8], /) -> None: ...
def pearson(u: NDArray[np.float32], v: NDArray[np.float32], /) -> NDArray[np.float32]: ...
