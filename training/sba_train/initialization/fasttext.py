"""The word vectors of a fastText model (.bin), which gensim works out from its n-grams."""

import mmap
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sba_infer.arrays import Floats
from sba_infer.data.source import Source

MAGIC = (793712314).to_bytes(4, "little")
# Width, buckets, longest n-gram; entries, words, labels; pruned n-grams.
_HEADER = struct.Struct("<8xi28xi4xi12x3i8xq")
_MATRIX = struct.Struct("<?2q")  # whether it is quantised; rows, width
_LONGEST_NGRAM = 64


def width(start: bytes) -> int:
    return int.from_bytes(start[8:12], "little")


def entries(source: Source) -> Iterator[tuple[str, Floats]]:
    from gensim.models.fasttext import load_facebook_vectors  # slow, and only for this format

    # gensim goes by a file's suffix, and takes some paths for URLs, so it gets a name of ours.
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "vectors"
        if source.file:
            plain.symlink_to(Path(source.file.name).resolve())
        else:
            with plain.open("wb") as copy:
                copy.writelines(source.chunks)
        with source.reporting_damage("fastText model"), plain.open("rb") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                _check(data)
            loaded = load_facebook_vectors(str(plain))
    # Copies, so that the rows that are not kept can be freed.
    return (
        (word, row.copy()) for word, row in zip(loaded.index_to_key, loaded.vectors, strict=True)
    )


def _check(data: mmap.mmap) -> None:
    """gensim never returns from a cut vocabulary, and claims whatever memory a header asks for."""
    numbers, buckets, longest, count, words, labels, pruned = _HEADER.unpack_from(data)
    if labels or pruned > 0:
        raise ValueError("it may be a classifier or quantised, and then its .vec file is needed")
    end = _HEADER.size
    for _ in range(count):
        if (end := data.find(b"\0", end)) < 0:
            raise ValueError("its vocabulary breaks off")
        end += 10  # the NUL, a count and a kind
    rows = words + buckets
    if (
        _MATRIX.unpack_from(data, end) != (False, rows, numbers)
        or not (0 < words == count and buckets >= 0 and longest <= _LONGEST_NGRAM)
        or end + _MATRIX.size + 4 * rows * numbers > len(data)
    ):
        raise ValueError("its header does not fit its contents")
