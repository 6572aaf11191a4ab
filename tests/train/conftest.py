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
def trained(tmp_path):
    """Trains briefly, and gives the checkpoint and the loaded model."""

    def run(data, name="model", **options):
        options = {"segmenter": "chars", "epochs": 1, "hidden": 32} | options
        checkpoint = Checkpoint.load(Path(train(data, tmp_path / f"{name}.pt", **options)))
        return checkpoint, sba_infer.load(made_up.unchecked_bundle(tmp_path / name, checkpoint))

    return run
