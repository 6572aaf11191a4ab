"""A teacher that runs in int8 with ONNX Runtime, which on a CPU is several times as quick."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sba_infer.errors import require
from sba_train.projection import unit
from sba_train.teacher import Teacher

BATCH_SIZE = 32


class _States(torch.nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.eval()

    def forward(self, ids: torch.Tensor) -> Any:
        return self.transformer(input_ids=ids)[0]


class QuantizedTeacher(Teacher):
    """A sentence-transformers model that pools by the mean."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._identity += "-int8"

    def run(self, texts: Sequence[str]) -> Any:
        ids = self._model.tokenizer(texts)["input_ids"]
        lengths = np.array([len(row) for row in ids])
        vectors = np.empty((len(texts), self._model[0].auto_model.config.hidden_size), np.float32)
        for length in np.unique(lengths):  # texts of one length need no padding
            rows = np.flatnonzero(lengths == length)
            for batch in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)):
                states = self._session.run(None, {"ids": [ids[row] for row in batch]})[0]
                vectors[batch] = states.mean(axis=1)
        return unit(vectors).astype(np.float16)

    @cached_property
    def _session(self) -> Any:
        runtime = require("onnxruntime", "cpu")
        quantize = require("onnxruntime.quantization", "cpu").quantize_dynamic
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "teacher.onnx")
            network, example = _States(self._model[0].auto_model.cpu()), torch.full((2, 5), 9)
            axes = {"ids": {0: "texts", 1: "tokens"}}
            torch.onnx.export(
                network, (example,), path, input_names=["ids"], dynamic_axes=axes, dynamo=False
            )
            # With 8 bits, AVX2's products of weights and activations would overflow.
            quantize(path, path, ["MatMul"], per_channel=True, reduce_range=True)
            return runtime.InferenceSession(path, options)
