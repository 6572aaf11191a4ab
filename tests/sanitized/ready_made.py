"""A pytest plugin that hands over a model trained beforehand: under a sanitizer that is slow."""

import os
from pathlib import Path

import pytest

FILES = {"checkpoint": "model.pt", "bundle": "model.sba"}


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.scope == "session" and fixturedef.argname in FILES:
        folder = Path(os.environ["SBA_SANITIZED_CORE"], "fixtures")
        path = next(folder.rglob(FILES[fixturedef.argname]))
        fixturedef.func = lambda **_: path
