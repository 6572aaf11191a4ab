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
    """What the network needs for texts of these lengths.

    Input projections come from a table, and each direction's first step has no recurrent product.
    """
    sizes = bundle.config["network"]
    hidden, width = sizes["hidden"], sizes["attention"]
    state = hidden if bundle.labels else 2 * hidden  # a classifier adds its two directions
    attention = state + (state if bundle.labels else state * width + width)
    tokens, texts = int(lengths.sum(dtype=np.int64)), int(np.count_nonzero(lengths))
    recurrent = 2 * 4 * hidden * hidden
    return int((tokens - texts) * recurrent + tokens * attention + texts * state * bundle.dimension)
