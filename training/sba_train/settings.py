"""The user's choices for a training run, and for the cache."""

import os
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from sba_infer.errors import InputError, InputTypeError
from sba_infer.tokenizer import LARGEST_MAX_TOKENS

CHOICES = {
    "task": ("similarity", "classify"),
    "recipe": ("best", "paper"),
    "optimize": ("f1", "accuracy"),
}
NO_INIT = "none"  # as --init
_RANGES = {
    "seed": (0, 2**32 - 1),
    "epochs": (1, 10_000),
    "min_count": (1, 10**9),
    "hidden": (1, 4096),
    "max_tokens": (1, LARGEST_MAX_TOKENS),
}


@dataclass(frozen=True)
class Settings:
    """None leaves a number to the recipe, or to the model that is fine-tuned."""

    task: str = "similarity"
    recipe: str = "best"
    seed: int = 0
    epochs: int | None = None
    segmenter: str = "auto"
    min_count: int | None = None
    hidden: int | None = None
    max_tokens: int | None = None
    optimize: str = "f1"
    teacher: str | None = None
    vectors: Path | None = None
    freeze_vectors: bool = False
    init: Path | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name != "seed":
                continue
            if not isinstance(value, Integral):
                raise InputTypeError(f"{name} must be an int, not {type(value).__name__}.")
            if not least <= int(value) <= most:
                raise InputError(f"{name} must be from {least} to {most:,}, not {value}.")
            object.__setattr__(self, name, int(value))  # a checkpoint cannot hold NumPy's ints
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, not {value!r}.")
        if self.init and self.vectors and not self.from_scratch:
            raise InputError("--init brings its own word vectors, so leave out --vectors.")

    @property
    def from_scratch(self) -> bool:
        """A checkpoint that has the word for its name comes first."""
        return self.init == Path(NO_INIT) and not Path(NO_INIT).is_file()

    def record(self) -> dict[str, Any]:
        return {k: str(v) if isinstance(v, Path) else v for k, v in asdict(self).items()}


def cache_folder() -> Path:
    """The folder for what is slow to make or fetch, and can be had again."""
    if chosen := os.environ.get("SBA_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sba-infer"
