"""Whether every back end gives the reference's answers, within stated bounds."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sba_export.samples import Sample
from sba_infer import backends
from sba_infer.arrays import Floats
from sba_infer.bundle import Bundle
from sba_infer.cpus import usable_cpus
from sba_infer.errors import UnavailableError


class Bounds(NamedTuple):
    vector: float  # in any one value
    attention: float
    score: float
    flipped: float  # the share of decisions


# In FP32 a decision can flip only on a score that is within the bound of the threshold.
BOUNDS = {
    "fp32": Bounds(vector=1e-5, attention=1e-4, score=2e-5, flipped=1.0),
    "int16": Bounds(vector=2e-3, attention=1e-2, score=2e-3, flipped=5e-4),
    "int8": Bounds(vector=1e-2, attention=2e-2, score=5e-3, flipped=2e-3),
    "fp16": Bounds(vector=5e-3, attention=2e-2, score=5e-3, flipped=1e-3),
}
# A GPU's kernels add in other orders, and approximate tanh.
FP32_ON_GPU = Bounds(vector=2e-4, attention=2e-3, score=4e-4, flipped=1.0)
# Among a few hundred pairs, one score that happens to lie at the threshold is over the share.
FLIPS_BY_CHANCE = 3


def bounds_of(backend: str, precision: str) -> Bounds:
    return FP32_ON_GPU if backend in backends.ON_GPU and precision == "fp32" else BOUNDS[precision]


@dataclass(frozen=True)
class Result:
    backend: str
    precision: str
    detail: str
    passed: bool
    worst_row: int  # from 0, among the texts
    worst_text: str
    vector_error: float
    attention_error: float
    score_error: float
    flipped: int
    pairs: int

    def __str__(self) -> str:
        return (
            f"{self.backend} {self.precision} is off by {self.vector_error:.1e} in the vector of "
            f"{self.worst_text!r}, by {self.attention_error:.1e} in attention and by "
            f"{self.score_error:.1e} in a score, and flips {self.flipped} of {self.pairs} decisions"
        )


@dataclass(frozen=True)
class Skipped:
    backend: str
    precision: str
    reason: str


def not_run(skipped: list[Skipped]) -> list[str]:
    """Returns one line for each reason, since without a GPU many have the same."""
    names: dict[str, list[str]] = {}
    for each in skipped:
        names.setdefault(each.reason, []).append(f"{each.backend} {each.precision}")
    return [f"Not run: {', '.join(these)}. {reason}" for reason, these in names.items()]


def every_backend() -> list[tuple[str, str]]:
    return [(name, p) for name, offered in backends.PRECISIONS.items() for p in offered]


def compare(
    bundle: Bundle,
    sample: Sample,
    expected: tuple[Floats, Floats],
    candidates: list[tuple[str, str]],
    device: int = 0,
    engine_dir: Path | None = None,
) -> tuple[list[Result], list[Skipped]]:
    """Runs each back end and precision in `candidates` that this machine can."""
    results, skipped = [], []
    for name, precision in candidates:
        settings = backends.LoadOptions(precision, usable_cpus(), device, engine_dir)
        try:
            with closing(backends.start(name, bundle, settings)) as backend:
                found = sample.through(backend)
        except UnavailableError as error:
            skipped.append(Skipped(name, precision, str(error)))
            continue
        label = (name, precision, backend.detail)
        results.append(measure(label, sample, expected, found, bundle))
    return results, skipped


def measure(
    label: tuple[str, str, str],
    sample: Sample,
    expected: tuple[Floats, Floats],
    found: tuple[Floats, Floats],
    bundle: Bundle,
) -> Result:
    """Compares two results by their worst row, since an average would hide it.

    A decision is the score against the threshold, since the conflict check would only hide flips.
    A classifier decides on each text, and its score is the chosen class's probability.
    """

    def errors(a: Floats, b: Floats) -> Floats:
        gaps: Floats = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        return gaps

    def scores(vectors: Floats) -> Floats:
        products: Floats = (vectors[:-1:2] * vectors[1::2]).sum(axis=1, dtype=np.float64)
        return vectors.max(axis=1) if bundle.labels else products

    def decisions(vectors: Floats) -> NDArray[Any]:
        return vectors.argmax(axis=1) if bundle.labels else scores(vectors) >= bundle.threshold

    row_errors = errors(expected[0], found[0]).max(axis=1)
    worst = int(row_errors.argmax())
    wanted, actual = scores(expected[0]), scores(found[0])
    vector, attention, score = (
        float(each.max(initial=0))
        for each in (row_errors, errors(expected[1], found[1]), errors(wanted, actual))
    )
    flipped = int((decisions(expected[0]) != decisions(found[0])).sum())
    measured = (vector, attention, score, flipped / len(wanted) if flipped > FLIPS_BY_CHANCE else 0)
    passed = all(value <= most for value, most in zip(measured, bounds_of(*label[:2]), strict=True))
    return Result(
        *label, passed, worst, sample.names[worst], vector, attention, score, flipped, len(wanted)
    )
