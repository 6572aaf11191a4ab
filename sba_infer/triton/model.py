"""Serves the bundle beside this file, in Triton's Python back end.

`sba triton` copies this file into a model repository. It uses only sba_infer's public names, so the
repository keeps working when the package is upgraded.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

import sba_infer


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        parameters = json.loads(args["model_config"])["parameters"]
        options = {name: value["string_value"] for name, value in parameters.items()}
        self._model = sba_infer.load(
            Path(__file__).with_name("model.sba"),
            options["backend"],
            options["precision"],
            threads=int(options["threads"]) or None,
            device=max(int(args["model_instance_device_id"]), 0),
        )

    def execute(self, requests: list[Any]) -> list[Any]:
        """Encodes the texts of all the requests that Triton has batched in one call."""
        try:
            inputs = [(_texts(request, "text"), _texts(request, "other")) for request in requests]
            sides = [side for both in inputs for side in both]
            vectors = self._model.encode([text for side in sides for text in side])
        except (sba_infer.SbaError, UnicodeDecodeError) as error:
            if len(requests) == 1:
                return [triton.InferenceResponse([], error=triton.TritonError(str(error)))]
            return [self.execute([request])[0] for request in requests]  # only the bad one fails
        parts = np.split(vectors, np.cumsum([len(side) for side in sides])[:-1])
        return list(map(_response, parts[::2], parts[1::2]))

    def finalize(self) -> None:
        self._model.close()


def _texts(request: Any, name: str) -> list[str]:
    tensor = triton.get_input_tensor_by_name(request, name)
    return [] if tensor is None else [text.decode() for text in tensor.as_numpy().ravel()]


def _response(vectors: Any, others: Any) -> Any:
    outputs = [triton.Tensor("vector", vectors)]
    if len(others):  # vectors are centred and of unit length, so Pearson's r is their dot product
        scores = np.clip((vectors * others).sum(axis=1, keepdims=True), -1, 1)
        outputs.append(triton.Tensor("score", scores))
    return triton.InferenceResponse(outputs)
