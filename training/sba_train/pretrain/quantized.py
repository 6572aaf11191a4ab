"""A teacher in int8 under onnxruntime, which on a CPU is nearly three times as fast as PyTorch."""

import logging
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sba_infer.cpus import usable_cpus
from sba_infer.errors import require
from sba_train.examples import faq
from sba_train.starts.teacher import Teacher

BATCH_TOKENS = 384


class QuantizedTeacher(Teacher):
    """`smooth` is for a model whose activations have outliers, which int8 would round away."""

    def __init__(self, name: str, smooth: bool = False) -> None:
        super().__init__(name)
        self.identity += "-int8" + "-smooth" * smooth
        self._smooth = smooth

    def run(self, texts: Sequence[str]) -> Any:
        """In batches of one length, which need no padding, with a batch on each core."""
        session, longest = self._session, self._model.max_seq_length
        ids = self._model.tokenizer(list(texts), truncation=True, max_length=longest)["input_ids"]
        by_length = defaultdict(list)
        for number, row in enumerate(ids):
            by_length[len(row)].append(number)
        batches = [
            batch
            for length, numbers in by_length.items()
            for batch in np.array_split(numbers, -(-len(numbers) // max(BATCH_TOKENS // length, 1)))
        ]

        def encode(batch: Any) -> Any:
            return session.run(None, {"ids": np.array([ids[number] for number in batch])})[0]

        with ThreadPoolExecutor(usable_cpus()) as pool:
            vectors = np.concatenate(list(pool.map(encode, batches)))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors[np.argsort(np.concatenate(batches))].astype(np.float16)

    @cached_property
    def _session(self) -> Any:
        runtime = require("onnxruntime", "cpu")
        runtime.disable_telemetry_events()
        from onnxruntime.quantization import quantize_dynamic

        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model[0].auto_model.set_attn_implementation("eager")
        if self._smooth:
            _smooth(self._model)
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            exact, quantized = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            torch.onnx.export(
                _Unpadded(self._model).cpu().eval(),
                (torch.ones(2, 7, dtype=torch.long),),
                exact,
                input_names=["ids"],
                dynamic_axes={"ids": {0: "texts", 1: "tokens"}},
                opset_version=17,
                dynamo=False,
            )
            # It logs to the root logger, which would otherwise get a handler and repeat our notes.
            logging.root.addHandler(quiet := logging.NullHandler())
            quantize_dynamic(exact, quantized, ["MatMul"], per_channel=True)
            logging.root.removeHandler(quiet)
            return runtime.InferenceSession(quantized, options)


@torch.no_grad()
def _smooth(model: Any) -> None:
    """SmoothQuant (Xiao et al. 2023): moves the scale of large input channels into the weights."""
    peaks: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(dim=0)

    feed_forward = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Linear) and layer.in_features != layer.out_features
    ]
    hooks = [layer.register_forward_pre_hook(record) for layer in feed_forward]
    model.encode([phrasing.text for phrasing in faq()[::8]], batch_size=256)
    for hook, layer in zip(hooks, feed_forward, strict=True):
        hook.remove()
        excess = (peaks[layer] / peaks[layer].quantile(0.95)).clamp(min=1).clone() ** 0.7
        layer.weight.mul_(excess)
        layer.register_forward_pre_hook(lambda _, inputs, by=1 / excess: inputs[0] * by)


class _Unpadded(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Any:
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return self.model(features)["sentence_embedding"]
