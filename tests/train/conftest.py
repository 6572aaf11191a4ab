from contextlib import contextmanager
from pathlib import Path

import pytest

import sba_infer
from sba_train import loop, train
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


@pytest.fixture
def ctrl_c_after(monkeypatch):
    """Within it, training is interrupted once so many epochs are finished."""

    @contextmanager
    def interrupting(epochs):
        step = loop.Trainer._step

        def step_or_stop(trainer, *arguments):
            if trainer.progress.epoch == epochs:
                raise KeyboardInterrupt
            return step(trainer, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(loop.Trainer, "_step", step_or_stop)
            yield

    return interrupting
