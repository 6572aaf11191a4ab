"""Training where PyTorch counts a GPU that it cannot use."""

import pytest
import torch

import sba_train


@pytest.mark.slow
def test_a_gpu_that_pytorch_cannot_start_leaves_training_on_the_cpu(pairs, tmp_path, monkeypatch):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start)
    options = {"init": "none", "epochs": 1, "hidden": 8, "segmenter": "chars"}
    assert sba_train.train(pairs[:200], tmp_path / "model.pt", **options).path.exists()
