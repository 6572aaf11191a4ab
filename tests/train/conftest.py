from pathlib import Path

import pytest

import sba_infer
from sba_train import train
from sba_train.checkpoint import Checkpoint
from sba_train.examples import faq
from tests import made_up


@pytest.fixture(scope="session")
def english():
    return [phrasing for phrasing in faq() if phrasing.language == "en"]


@pytest.fixture
def no_graphs(monkeypatch):
    """Tracing to ONNX is slow, and the native back end needs no graph."""
    monkeypatch.setattr("sba_export.writing.trace", lambda *_: b"")


@pytest.fixture
def trained(tmp_path, no_graphs):
    """Trains briefly, and gives the checkpoint and the loaded model."""

    def run(data, name="model", **options):
        options = {"segmenter": "chars", "epochs": 1, "hidden": 32} | options
        checkpoint = Checkpoint.load(Path(train(data, tmp_path / f"{name}.pt", **options)))
        return checkpoint, sba_infer.load(made_up.unchecked_bundle(tmp_path / name, checkpoint))

    return run
