"""Setting rows aside for validation."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from sba_infer.errors import InputError

T = TypeVar("T")

SHARE = 0.1
FEW = 200  # under ten times as many rows, a tenth is too noisy, and up to a fifth is taken
MOST = 10_000  # more would only be missed in training


def split(rows: list[T], seed: int, stratum: Callable[[T], Hashable]) -> tuple[list[T], list[T]]:
    """Training and validation rows. Every stratum keeps a row for training, and gives its share."""
    rng = np.random.default_rng(seed)
    share = min(max(SHARE, min(FEW / len(rows), 2 * SHARE)), MOST / len(rows))
    strata = defaultdict(list)
    for position, row in enumerate(rows):
        strata[stratum(row)].append(position)
    shared = sorted((positions for positions in strata.values() if len(positions) > 1), key=len)
    held: set[int] = set()
    for rank, positions in enumerate(reversed(shared)):
        # However few the rows, both labels are held out. A row from every small group would be
        # far more than the share.
        size = max(int(share * len(positions) + rng.random()), int(rank < 2))
        held.update(rng.choice(positions, size, replace=False).tolist())
    return [r for i, r in enumerate(rows) if i not in held], [rows[i] for i in sorted(held)]


def too_few() -> InputError:
    return InputError(
        "There are too few pairs or texts to set some aside for validation, which needs both "
        "matches and non-matches, or several texts of a class. Add rows, or pass --valid."
    )
