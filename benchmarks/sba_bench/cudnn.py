"""The baseline on a GPU: the same network in PyTorch, whose LSTM is cuDNN's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sba_export.graph import DTYPES, for_export
from sba_infer.arrays import Floats
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.cuda.driver import Gpu
from sba_infer.backends.padding import PaddedBatch
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError
from sba_train.checkpoint import Checkpoint


def device_for(gpu: Gpu) -> torch.device:
    if not (torch.cuda.is_available() and torch.backends.cudnn.is_available()):
        raise UnavailableError(
            f"PyTorch {torch.__version__} cannot use the {gpu.name}. Install a CUDA build of it."
        )
    return torch.device("cuda", gpu.number)


class TorchRunner:
    """With PyTorch's defaults, which let cuDNN use TF32. That can only favour it."""

    def __init__(self, bundle: Bundle, precision: str, gpu: Gpu) -> None:
        self._device = device_for(gpu)
        self.detail, self.batch = f"PyTorch {torch.__version__} on {gpu.name}", BATCH
        self._network = for_export(Checkpoint.of_bundle(bundle).network(), DTYPES[precision]).to(
            self._device
        )
        self._tensors: list[torch.Tensor] = []  # the inputs, and then the outputs

    @contextmanager
    def current(self) -> Iterator[None]:
        with torch.inference_mode():
            yield

    def upload(self, batch: PaddedBatch) -> None:
        self._tensors = [torch.from_numpy(x).to(self._device) for x in (batch.ids, batch.lengths)]

    def compute(self) -> None:
        self._tensors = list(self._network(*self._tensors))

    def wait(self) -> None:
        torch.get_device_module(self._device).synchronize(self._device)

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        vectors, weights = self._tensors
        return vectors.cpu().numpy(), weights.cpu().numpy() if attention else None

    def free(self) -> None:
        del self._network, self._tensors
