from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[[str | bytes], str]:
    """Save content as "data", a name that says nothing about its format."""
    monkeypatch.chdir(tmp_path)

    def save(content: str | bytes) -> str:
        Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
        return "data"

    return save
