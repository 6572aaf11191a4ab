import copy

import pytest

from sba_infer import Index, load


@pytest.fixture(scope="module")
def base():
    return load("base-2")


@pytest.fixture
def loaded_once(base, monkeypatch):
    """Commands get `base`, whichever model they name."""
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_: base)
    monkeypatch.setattr(base, "close", lambda: None)


@pytest.fixture
def index(model, texts):
    index = Index(model)
    index.add(texts[:40], metadata=[{"answer": number} for number in range(40)])
    return index


@pytest.fixture
def other_model(model):
    other = copy.copy(model)
    other.fingerprint = "0" * 64
    return other
