"""A teacher that runs in int8 with ONNX Runtime, which is quicker on a CPU than PyTorch."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sba_infer.errors import require
from sba_train.projection import unit
from sba_train.teacher import Teacher

GRAPH = "onnx/model_quantized.onnx"
BATCH_SIZE = 32


class QuantizedTeacher(Teacher):
    """A model on the Hugging Face hub that has an int8 graph, and pools by the mean."""

    def run(self, texts: Sequence[str]) -> Any:
        tokenizer, session = self._model
        ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        lengths = np.array([len(row) for row in ids])
        vectors = np.empty((len(texts), session.get_outputs()[0].shape[-1]), np.float32)
        for length in np.unique(lengths):  # texts of one length need no padding
            rows = np.flatnonzero(lengths == length)
            for batch in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)):
                x = np.array([ids[row] for row in batch])
                inputs = {"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0}
                vectors[batch] = session.run(None, inputs)[0].mean(axis=1)
        return unit(vectors).astype(np.float16)

    @cached_property
    def _model(self) -> Any:
        download = require("huggingface_hub", "teacher").hf_hub_download
        tokenizers, runtime = require("tokenizers", "teacher"), require("onnxruntime", "cpu")
        tokenizer = tokenizers.Tokenizer.from_file(download(self.name, "tokenizer.json"))
        tokenizer.no_padding()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = require("torch", "train").get_num_threads()
        return tokenizer, runtime.InferenceSession(download(self.name, GRAPH), options)
