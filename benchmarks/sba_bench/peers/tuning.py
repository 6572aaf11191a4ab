"""A peer's network in sorted batches, and the search for its best form and batch size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from sba_bench.contenders import Contender
from sba_bench.timing import Batch, Stage, time_calls
from sba_infer.arrays import Floats, Ints

Network = Callable[[Ints, Ints], Floats]  # from padded ids and lengths to vectors
Tokenize = Callable[[Batch], tuple[Ints, Ints]]  # all ids, one text after another, and lengths
Padded = list[tuple[NDArray[np.intp], Ints, Ints]]  # each batch's rows, ids and lengths

TRIAL_TEXTS = 256


@dataclass(frozen=True)
class Form:
    name: str
    network: Network
    takes_padding: bool = True


@dataclass(frozen=True)
class Encoder:
    form: Form
    size: int

    def __str__(self) -> str:
        kind = "sorted" if self.form.takes_padding else "equal-length"
        return f"{self.form.name}, {kind} batches of {self.size}"

    def pad(self, ids: Ints, lengths: Ints) -> Padded:
        if len(lengths) == 1 and len(ids):
            return [(np.zeros(1, np.intp), ids[None], lengths)]
        order = np.argsort(lengths, kind="stable")
        starts = np.cumsum(lengths) - lengths
        groups = [order]
        if not self.form.takes_padding:
            groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
        batches = []
        for rows in (g[i : i + self.size] for g in groups for i in range(0, len(g), self.size)):
            steps = np.arange(max(lengths[rows[-1]], 1))
            real = steps < lengths[rows, None]
            padded = np.zeros(real.shape, np.int32)
            padded[real] = ids[(starts[rows, None] + steps)[real]]
            batches.append((rows, padded, lengths[rows]))
        return batches

    def run(self, batches: Padded) -> Floats:
        if len(batches) == 1 and len(batches[0][0]) == 1:
            return self.form.network(*batches[0][1:])
        found = np.concatenate([self.form.network(ids, lengths) for _, ids, lengths in batches])
        vectors = np.empty_like(found)
        vectors[np.concatenate([rows for rows, _, _ in batches])] = found
        return vectors

    def stage(self, tokenize: Tokenize) -> Stage:
        """Its sorting and padding are left out of the encoder's time, which can only favour it."""
        return Stage(self.run, prepare=lambda texts: self.pad(*tokenize(texts)))


def tuned(
    forms: Iterable[Form],
    sizes: Iterable[int],
    tokenize: Tokenize,
    warm_up: list[Batch],
    cold_texts: int = TRIAL_TEXTS,
) -> Encoder:
    """After `cold_texts` untimed texts, the slower half drops out in each trial.

    Each trial has new texts, so a runtime that compiles every new shape pays as it will later.
    """
    batch = len(warm_up[0])
    fitting = sorted({min(size, batch) for size in sizes})
    seconds = {Encoder(form, size): 0.0 for form in forms for size in fitting}
    calls = max(1, TRIAL_TEXTS // batch)
    for encoder in seconds:
        cold = [texts[:cold_texts] for texts in warm_up[: max(1, cold_texts // batch)]]
        time_calls(encoder.stage(tokenize), cold)
    for first in count(calls, calls):
        if len(seconds) == 1:
            break
        trial = [warm_up[(first + i) % len(warm_up)][: 4 * TRIAL_TEXTS] for i in range(calls)]
        for encoder in seconds:
            seconds[encoder] += sum(time_calls(encoder.stage(tokenize), trial[: len(warm_up)]))
        ranked = sorted(seconds, key=seconds.__getitem__)
        seconds = {encoder: seconds[encoder] for encoder in ranked[: (len(ranked) + 1) // 2]}
    return next(iter(seconds))


def contender(
    name: str, precision: str, detail: str, tokenize: Tokenize, encoder: Encoder
) -> Contender:
    return Contender(
        name,
        precision,
        f"{detail}; {encoder}",
        whole=Stage(lambda texts: encoder.run(encoder.pad(*tokenize(texts)))),
        tokenizer=Stage(tokenize),
        encoder=encoder.stage(tokenize),
        count_tokens=lambda texts: len(tokenize(texts)[0]),
        footprint_job=None,
    )
