"""The folder for what is slow to make or fetch, and can be had again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("SBA_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sba-infer"
