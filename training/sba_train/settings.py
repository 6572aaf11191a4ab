"""The user's choices for a training run."""

from dataclasses import dataclass
from numbers import Integral

from sba_infer.errors import InputError, InputTypeError
from sba_infer.tokenizer import LARGEST_MAX_TOKENS
from sba_train.calibration import OBJECTIVES

_RANGES = {
    "seed": (0, 2**32 - 1),
    "epochs": (1, 10_000),
    "min_count": (1, 10**9),
    "hidden": (1, 4096),
    "max_tokens": (1, LARGEST_MAX_TOKENS),
}


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    epochs: int | None = None
    segmenter: str = "auto"
    min_count: int = 3
    hidden: int = 128
    max_tokens: int = 128
    optimize: str = "f1"

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name == "epochs":
                continue
            if not isinstance(value, Integral):
                raise InputTypeError(f"{name} must be an int, not {type(value).__name__}.")
            if not least <= int(value) <= most:
                raise InputError(f"{name} must be from {least} to {most:,}, not {value}.")
            object.__setattr__(self, name, int(value))  # a checkpoint cannot hold NumPy's ints
        if self.optimize not in OBJECTIVES:
            raise InputError(f"optimize must be {' or '.join(OBJECTIVES)}, not {self.optimize!r}.")
