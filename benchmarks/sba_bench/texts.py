"""The texts that are timed, and their division into rounds."""

import random
from collections.abc import Iterable

from sba_bench.timing import chunks
from sba_infer.bundle import Bundle
from sba_infer.errors import InputError
from sba_train.examples import varied_texts
from sba_train.normalization import has_chinese

Batch = list[str]

LEAST_ROUNDS, MOST_ROUNDS = 4, 10  # the first is the warm-up
TEXTS_PER_ROUND = 2048  # enough that a turn hardly feels the caches that the last one left


def example_texts(bundle: Bundle, batch: int, count: int = 7680) -> list[str]:
    """In the languages that the model knows, since others would be spelled letter by letter."""
    tokens = set(bundle.vocabulary().tokens)
    chinese = ("zh",) if any(map(has_chinese, tokens)) else ()
    english = ("en",) if not chinese or {"can", "how", "the", "what"} <= tokens else ()
    return varied_texts(max(count, LEAST_ROUNDS * batch), chinese + english)


def shuffled(texts: Iterable[str]) -> list[str]:
    """The distinct texts in random order, since files are often sorted by something."""
    distinct = list(dict.fromkeys(texts))
    random.Random(0).shuffle(distinct)
    return distinct


def in_rounds(texts: list[str], batch: int) -> list[list[Batch]]:
    """Equal rounds of full batches, in which no text comes twice."""
    batches = chunks(texts[: MOST_ROUNDS * max(batch, TEXTS_PER_ROUND)], batch)
    if len(batches) < LEAST_ROUNDS:
        raise InputError(
            f"At --batch {batch} the benchmark needs {LEAST_ROUNDS * batch:,} distinct "
            f"texts, and there are {len(texts):,}. Give it more, or a smaller batch."
        )
    return chunks(batches, max(1, len(batches) // MOST_ROUNDS))[:MOST_ROUNDS]
