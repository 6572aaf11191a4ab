"""On a GPU: the baseline in PyTorch, and how an encoder's time splits into copies and compute."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import BATCH, GpuBackend
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, require


def split(
    backend: GpuBackend, tokenize: Callable[[Batch], tuple[Ints, Ints]], batches: list[Batch]
) -> tuple[float, float]:
    """The seconds a text of copies, in both directions, and of compute.

    Waiting after each step costs time, so this takes a turn of its own.
    """

    def finish(step: Callable[[], object]) -> None:
        step()
        runner.wait()

    seconds = np.zeros(3)
    for batch in (each for texts in batches for each in backend.batches(*tokenize(texts))):
        with backend.claimed() as runner:
            steps = partial(runner.upload, batch), runner.compute, partial(runner.download, False)
            seconds += Stage(finish).turn(steps)
    upload, compute, download = (seconds / sum(map(len, batches))).tolist()
    return upload + download, compute


def device_for(torch: Any, gpu: driver.Gpu) -> Any:
    if not (torch.cuda.is_available() and torch.backends.cudnn.is_available()):
        raise UnavailableError(
            f"PyTorch {torch.__version__} cannot use the {gpu.name}. Install a CUDA build of it."
        )
    return torch.device("cuda", gpu.number)


class TorchRunner:
    """Our network in PyTorch. Its defaults let cuDNN use TF32, which can only favour it."""

    def __init__(self, bundle: Bundle, options: LoadOptions) -> None:
        gpu = driver.find(options.device)
        self._torch = require("torch", "train")
        from sba_train.checkpoint import Checkpoint

        self._device = device_for(self._torch, gpu)
        self.detail, self.batch = f"PyTorch {self._torch.__version__} on {gpu.name}", BATCH
        self._network = Checkpoint.of_bundle(bundle).network().to(self._device)
        if options.precision == "fp16":  # as in the FP16 graph, what follows the LSTM is FP32
            self._network.embedding.half()
            self._network.bilstm.half().register_forward_hook(lambda *call: call[-1].float())
        self._tensors: list[Any] = []  # the inputs, and then the outputs

    def current(self) -> Any:
        return self._torch.inference_mode()

    def upload(self, batch: PaddedBatch) -> None:
        self._tensors = [self._torch.from_numpy(x).to(self._device) for x in batch[:2]]

    def compute(self) -> None:
        self._tensors = list(self._network(*self._tensors))

    def wait(self) -> None:
        self._torch.get_device_module(self._device).synchronize(self._device)

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        vectors, weights = self._tensors
        return vectors.cpu().numpy(), weights.cpu().numpy() if attention else None

    def free(self) -> None:
        del self._network, self._tensors
