import copy

import pytest

from sba_infer import Index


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
