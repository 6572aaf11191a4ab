"""A baseline's network in sorted batches, and the search for its best form and batch size."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from sba_bench.speed.contenders import Contender, Tokens
from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.padding import padded_batches

Network = Callable[[Ints, Ints], Floats]  # from padded ids and lengths to vectors
Tokenize = Callable[[Batch], Tokens]
Padded = list[tuple[Ints, Ints, Any]]  # each batch's ids, lengths and positions among the texts

CHANNEL, LENGTHS = "the padding channel", "sequence_lens"
PLAIN = "a plain LSTM"  # the one form that cannot take padding
TRIAL_TEXTS = 256


class Encoder(NamedTuple):
    form: str
    network: Network
    size: int

    def pad(self, ids: Ints, lengths: Ints) -> Padded:
        if len(lengths) == 1 and len(ids):
            return [(ids[None], lengths, None)]
        if self.form != PLAIN:
            return [batch[:3] for batch in padded_batches(ids, lengths, self.size)]
        return [
            (batch.ids, batch.lengths, np.flatnonzero(chosen)[batch.rows])
            for chosen in (lengths == length for length in np.unique(lengths))
            for batch in padded_batches(ids[chosen.repeat(lengths)], lengths[chosen], self.size)
        ]

    def run(self, batches: Padded) -> Floats:
        if batches[0][2] is None:
            return self.network(*batches[0][:2])
        found = np.concatenate([self.network(ids, lengths) for ids, lengths, _ in batches])
        vectors = np.empty_like(found)
        vectors[np.concatenate([rows for _, _, rows in batches])] = found
        return vectors

    def stage(self, tokenize: Tokenize) -> Stage:
        """Its sorting and padding are left out of the encoder's time, which can only favour it."""
        return Stage(self.run, prepare=lambda texts: self.pad(*tokenize(texts)))


class Baseline(NamedTuple):
    detail: str
    tokenize: Tokenize
    forms: Mapping[str, Network]
    sizes: Iterable[int] = (8, 16, 32, 64, 128, 256)  # of the batches that the network gets

    def contender(self, name: str, precision: str, threads: int, warm_up: list[Batch]) -> Contender:
        """The baseline in the form and batch size that are the fastest on the warm-up."""
        detail, tokenize, forms, sizes = self
        once = cache(lambda texts: tokenize(list(texts)))  # pkuseg is too slow to run for each
        best = tuned(forms, sizes, lambda texts: once(tuple(texts)), warm_up)
        kind = "equal-length" if best.form == PLAIN else "sorted"
        detail += f" with {best.form}, {kind} batches of {best.size}"
        whole = Stage(lambda texts: best.run(best.pad(*tokenize(texts))))
        parts = whole, Stage(tokenize), best.stage(tokenize)
        return Contender(name, precision, detail, threads, *parts)


def tuned(
    forms: Mapping[str, Network], sizes: Iterable[int], tokenize: Tokenize, warm_up: list[Batch]
) -> Encoder:
    """Successive halving: after a few untimed texts, each trial drops the slower half."""
    batch, supply = len(warm_up[0]), cycle(warm_up)

    def draw(texts: int, most: int) -> list[Batch]:
        return [each[:most] for each in islice(supply, min(len(warm_up), max(1, texts // batch)))]

    fitting = sorted({min(size, batch) for size in sizes})
    seconds = {Encoder(*form, size): 0.0 for form in forms.items() for size in fitting}
    cold = draw(16, 16)
    for encoder in seconds:
        encoder.stage(tokenize).turn(cold)
    while len(seconds) > 1:
        trial = draw(TRIAL_TEXTS, 4 * TRIAL_TEXTS)
        for encoder in seconds:
            seconds[encoder] += encoder.stage(tokenize).turn(trial).sum()
        ranked = sorted(seconds, key=seconds.__getitem__)
        seconds = {encoder: seconds[encoder] for encoder in ranked[: (len(ranked) + 1) // 2]}
    return next(iter(seconds))


def flattened(rows: list[list[int]]) -> Tokens:
    return np.fromiter(chain.from_iterable(rows), np.int32), np.fromiter(map(len, rows), np.int32)
