import pytest

from sba_infer import load


@pytest.fixture(scope="session")
def base():
    return load("base-1")


@pytest.fixture
def run(sba, base, monkeypatch):
    """Runs a command with the ready-made model, which is loaded once."""
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_: base)
    monkeypatch.setattr(base, "close", lambda: None)
    return lambda command, *rest, **expected: sba(command, "base-1", *rest, **expected)
