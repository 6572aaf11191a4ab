import pytest

from sba_infer import load
from sba_infer.bundle import BASE


@pytest.fixture(scope="session")
def base():
    return load(BASE)


@pytest.fixture
def run(sba, base, monkeypatch):
    """Runs a command with the ready-made model, which is loaded once."""
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_: base)
    monkeypatch.setattr(base, "close", lambda: None)
    return lambda command, *rest, **expected: sba(command, BASE, *rest, **expected)
