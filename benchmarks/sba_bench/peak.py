"""How much of the CPU's multiply-add peak the native encoder reaches."""

from dataclasses import dataclass, field
from statistics import median

import numpy as np

from sba_bench.timing import Stage
from sba_infer import _native
from sba_infer.arrays import Ints
from sba_infer.bundle import Bundle


@dataclass
class Peak:
    """A bare loop in registers, on one thread, which takes its turn in every round."""

    instruction_set: str
    precision: str
    _rates: list[float] = field(default_factory=list)

    @property
    def stage(self) -> Stage:
        def measure(_: object) -> None:
            self._rates.append(_native.peak(self.instruction_set, self.precision))

        return Stage(measure, calls=1)

    @property
    def per_second(self) -> float:
        return median(self._rates)


def multiply_adds(bundle: Bundle, lengths: Ints) -> int:
    """The fewest that the encoder does for texts of these lengths.

    Each direction's first step has no recurrent product. The second step's and the input
    projections come from a table, unless the token is rare.
    """
    sizes = bundle.config["network"]
    hidden, width = sizes["hidden"], sizes["attention"]
    state = hidden if bundle.labels else 2 * hidden  # a classifier adds its two directions
    attention = state + (state if bundle.labels else state * width + width)
    tokens, texts = int(lengths.sum(dtype=np.int64)), int(np.count_nonzero(lengths))
    recurrent = 2 * 4 * hidden * hidden * int(np.maximum(lengths - 2, 0).sum(dtype=np.int64))
    return int(recurrent + tokens * attention + texts * state * bundle.dimension)
