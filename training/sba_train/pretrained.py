"""Word vectors from a word2vec, GloVe or fastText file, whatever its name."""

import gzip
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors

from sba_infer.arrays import Floats
from sba_infer.errors import InputError

MOST_WORDS = 500_000  # such files are sorted by frequency, and some have millions
_FASTTEXT = (793712314).to_bytes(4, "little")
_GZIP = b"\x1f\x8b"


def read_vectors(path: Path, words_of: Callable[[str], list[str]]) -> dict[str, Floats]:
    """By normalised word, in the file's order. Of "Apple" and "apple", the first is kept."""
    try:
        loaded = _load(path)
    except (
        AssertionError,
        EOFError,
        NotImplementedError,
        TypeError,
        ValueError,
        gzip.BadGzipFile,
    ) as error:
        cause = str(error)[:100] or type(error).__name__
        raise InputError(f"{path} is not a word2vec, GloVe or fastText file: {cause}") from error
    if not np.isfinite(loaded.vectors).all():
        raise InputError(f"{path} has vectors that are not finite.")
    vectors: dict[str, Floats] = {}
    for entry, vector in zip(loaded.index_to_key[:MOST_WORDS], loaded.vectors, strict=False):
        words = words_of(entry or "")
        if len(words) == 1:
            vectors.setdefault(words[0], vector)
        elif words and entry == "".join(words):  # such as a word that the segmenter would cut
            vectors.setdefault(entry, vector)
    return vectors


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        compressed = file.read(2) == _GZIP
    # gensim goes by a file's suffix, and takes some paths for URLs, so it gets a name of ours.
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "vectors"
        if compressed:
            with gzip.open(path) as source, plain.open("wb") as target:
                shutil.copyfileobj(source, target)
        else:
            plain.symlink_to(path.resolve())
        with plain.open("rb") as file:
            first, second = file.readline(1 << 20), file.readline(1 << 20)
        if first.startswith(_FASTTEXT):
            return load_facebook_vectors(str(plain))
        header = first.split()
        if has_header := len(header) == 2 and all(field.isdigit() for field in header):
            size = int(header[1])
            if len(numbers := second.split()[-size:]) < size or not all(map(_is_number, numbers)):
                return KeyedVectors.load_word2vec_format(
                    str(plain), binary=True, limit=MOST_WORDS, unicode_errors="replace"
                )
        return _load_text(plain, has_header)


def _load_text(path: Path, has_header: bool) -> Any:
    """gensim's own reader stops at the words with spaces that GloVe's largest file has."""
    words, rows, size = [], [], 0
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(file, 1):
            fields = line.rstrip().replace("\t", " ").split(" ")
            if number == 1:
                size = int(fields[1]) if has_header else len(fields) - 1
            if fields == [""] or (number == 1 and has_header):
                continue
            if not 0 < size < len(fields) or not _is_number(fields[-size]):
                raise ValueError(f"line {number} is not a word and its numbers")
            words.append(" ".join(fields[:-size]))
            rows.append(np.array(fields[-size:], np.float32))
            if len(words) == MOST_WORDS:
                break
    if not words:
        raise ValueError("it has no vectors")
    loaded = KeyedVectors(size)
    loaded.index_to_key, loaded.vectors = words, np.stack(rows)
    return loaded


def _is_number(field: str | bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
