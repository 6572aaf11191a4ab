"""The inputs that back ends are compared on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend
from sba_infer.cpus import usable_cpus
from sba_infer.texts import blocks
from sba_infer.tokenizer import Tokenizer
from sba_train.dataset.inputs import texts_of
from sba_train.dataset.ragged import Ragged
from sba_train.examples import faq, faq_pairs


@dataclass
class Sample:
    """Tokenized texts, in which rows 0 and 1 are a pair, then rows 2 and 3, and so on."""

    names: list[str]  # of the rows, for the report
    calls: list[tuple[Ints, Ints]]  # ids and lengths

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(self.names + other.names, self.calls + other.calls)

    def cut_at(self, most: int) -> "Sample":
        cut = (Ragged(*call).cut_at(most) for call in self.calls)
        return Sample(self.names, [(c.values.astype("i4"), c.lengths.astype("i4")) for c in cut])

    def through(self, backend: Backend) -> tuple[Floats, Floats]:
        """Returns every row's vector, and every token's attention."""
        results = [backend.encode(ids, lengths, True) for ids, lengths in self.calls]
        vectors, attention = map(np.concatenate, zip(*results, strict=True))
        return vectors, attention


def standard(tokenizer: Tokenizer) -> Sample:
    # Every seventh of the pairs, whose labels alternate, gives matches and non-matches.
    return real_texts(tokenizer, texts_of(faq_pairs(faq())[::7])) + odd_shapes(tokenizer)


def real_texts(tokenizer: Tokenizer, texts: Iterable[str]) -> Sample:
    sample = Sample([], [])
    for block in blocks(texts):
        sample.names += block
        sample.calls.append(tokenizer.ids(block, usable_cpus())[:2])
    return sample


def odd_shapes(tokenizer: Tokenizer) -> Sample:
    """Returns texts of random tokens, from none to the most that a text has."""
    rng = np.random.default_rng(0)
    size, most = tokenizer.size, tokenizer.max_tokens
    sample = Sample([], [])
    for shape in ([1], [0], [most], [3, most, 0, 1, 17, most - 1], range(37)):
        lengths = np.minimum(np.array(shape, np.int32), most)
        sample.names += [f"({length} random tokens)" for length in lengths]
        sample.calls.append((rng.integers(1, size, lengths.sum(), np.int32), lengths))
    return sample
