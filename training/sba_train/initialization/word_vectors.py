"""Word vectors from a word2vec, GloVe or fastText file, whatever its name."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.data.decoding import UNDECODABLE, TextFile
from sba_infer.data.source import Source, open_source
from sba_infer.errors import InputError, counted
from sba_infer.storage import StrPath
from sba_train.initialization import fasttext

log = logging.getLogger(__name__)

MOST_WORDS = 500_000  # such files are sorted by frequency, and some have millions
_MOST_NUMBERS = 4096
_LARGEST = 1e6  # real numbers are near 1; misread bytes are often astronomical
_LONGEST_WORD_BYTES = 10_000
_FORM = "a word2vec, GloVe or fastText file"
_HEADER = re.compile(r"\s*(\d{1,18})[ \t]+(\d{1,18})\s*", re.ASCII)
_ROW_OF_TEXT = re.compile(rb"\s*[^ \t]*([ \t]+-?\d[\d.e+-]*){2}")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_FIELD = re.compile(r"[^ \t\n]+")  # other white space, such as U+3000, can be a word

Entry = tuple[str, Floats]


def read_vectors(path: StrPath, words_of: Callable[[str], list[str]]) -> dict[str, Floats]:
    """By normalised word, in the file's order. Of "Apple" and "apple", the first is kept."""
    vectors: dict[str, Floats] = {}
    read = undecodable = 0
    with open_source(path, _FORM) as source:
        for entry, vector in islice(_entries(source), MOST_WORDS):
            read += 1
            if not np.abs(vector).max() < _LARGEST:
                raise _refused(source, f"vector {read:,} has a number that is huge or not finite")
            if UNDECODABLE in entry:  # word2vec cuts long words in the middle of a character
                undecodable += 1
                continue
            words = words_of(entry)
            if len(words) == 1:
                vectors.setdefault(words[0], vector)
            elif words and entry == "".join(words):  # such as a word that the segmenter would cut
                vectors.setdefault(entry, vector)
    if undecodable:
        log.warning("%s: left out %s with bad bytes", source.name, counted(undecodable, "word"))
    if not vectors:
        raise _refused(source, "it has no vector of a word")
    width = len(next(iter(vectors.values())))
    found = f"{counted(read, 'vector')} of {counted(width, 'number')}"
    log.info("%s: read %s, for %s", source.name, found, counted(len(vectors), "word"))
    return vectors


def _refused(source: Source, cause: str) -> InputError:
    return InputError(f"{source.name} is not {_FORM}: {cause}.")


def _check_width(source: Source, width: int) -> None:
    if width < 2:
        raise _refused(source, "it does not start with a header, or with a word and its numbers")
    if width > _MOST_NUMBERS:
        raise _refused(source, f"{width:,} numbers a word is over the limit of {_MOST_NUMBERS:,}")


def _entries(source: Source) -> Iterator[Entry]:
    if source.kind != "text":
        raise _refused(source, "it is a zip archive or a table. Unpack an archive first")
    start = source.start[:4096]
    if start.startswith(fasttext.MAGIC):
        _check_width(source, fasttext.width(start))
        return fasttext.entries(source)
    first, _, rest = start.partition(b"\n")
    header = _HEADER.fullmatch(first.decode("latin-1"))
    if header and _CONTROL.search(rest) and not _ROW_OF_TEXT.match(rest):
        return _binary(source, len(first) + 1, int(header[1]), int(header[2]))
    return _text(source)


def _binary(source: Source, start: int, count: int, width: int) -> Iterator[Entry]:
    """gensim's reader takes the header's word for how much memory to claim."""
    _check_width(source, width)
    data = next(source.chunks)
    for number in range(1, count + 1):
        if len(data) - start < _LONGEST_WORD_BYTES + 4 * width:
            data, start = data[start:] + next(source.chunks, b""), 0
        space = data.find(b" ", start, start + _LONGEST_WORD_BYTES)
        end = space + 1 + 4 * width
        if space < 0 or end > len(data):
            raise _refused(source, f"it breaks off at vector {number:,} of its header's {count:,}")
        try:
            word = data[start:space].lstrip(b"\n").decode()
        except UnicodeDecodeError:
            word = UNDECODABLE
        yield word, np.frombuffer(data[space + 1 : end], "<f4").copy()
        start = end
    if (data[start:] + next(source.chunks, b"")).strip():
        raise _refused(source, f"it has more than its header's {count:,} vectors of {width}")


def _text(source: Source) -> Iterator[Entry]:
    """gensim's reader stops at the words with spaces that GloVe's largest file has."""
    file = TextFile(source, None, has_option=False)
    stated = width = count = 0
    for number, line in enumerate(file.lines, 1):
        fields = _FIELD.findall(line.lstrip("\ufeff"))
        if not fields:
            continue
        if not width:
            header = _HEADER.fullmatch(line)
            stated, width = map(int, header.groups()) if header else (0, _numbers_at_end(fields))
            _check_width(source, width)
            if header:
                continue
        word, numbers = fields[:-width], fields[-width:]
        # A word may have spaces, or be one. A second part such as 0.25 is a number too many.
        has_word = bool(word) or (len(numbers) == width and line[0] in " \t")
        too_many = len(word) > 1 and "." in word[-1] and _is_number(word[-1])
        try:
            with np.errstate(over="ignore"):
                vector = np.array(numbers, np.float32)
        except ValueError:
            has_word = False
        if too_many or not has_word:
            raise _refused(source, f"line {number} is not a word and {width} numbers")
        count += 1
        yield " ".join(word), vector
    if stated and stated != count:  # `head` is the usual way to shorten such a file
        log.warning(
            "%s has %s, though its header says %s",
            file.name,
            counted(count, "vector"),
            f"{stated:,}",
        )


def _numbers_at_end(fields: list[str]) -> int:
    after_word = reversed(fields[1:])
    return next((n for n, field in enumerate(after_word) if not _is_number(field)), len(fields) - 1)


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
