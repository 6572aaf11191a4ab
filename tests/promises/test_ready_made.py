"""A ready-made model is frozen, since users' indexes depend on it. Never edit base-*.json."""

import json
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_infer.bundle import READY_MADE


@pytest.mark.parametrize("name", sorted(path.name for path in READY_MADE.glob("base-*")))
@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("int16", 2e-3), ("int8", 1e-2)])
def test_its_tokens_vectors_and_fingerprint_never_change(name, precision, bound):
    pinned = json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())
    model = sba_infer.load(name, precision=precision)
    assert (model.fingerprint, model.threshold) == (pinned["fingerprint"], pinned["threshold"])
    assert [model.tokenize(text) for text in pinned["texts"]] == pinned["tokens"]
    np.testing.assert_allclose(model.encode(pinned["texts"]), pinned["vectors"], rtol=0, atol=bound)
