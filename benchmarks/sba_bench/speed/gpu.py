"""The baseline on a GPU: our network in PyTorch."""

from typing import Any

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.padding import PaddedBatch, encode_padded
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, require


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
        self._dimension = bundle.dimension

    def current(self) -> Any:
        return self._torch.inference_mode()

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        def run(batch: PaddedBatch) -> tuple[Floats, Floats | None]:
            inputs = (self._torch.from_numpy(array).to(self._device) for array in batch[:2])
            vectors, weights = self._network(*inputs)
            return vectors.cpu().numpy(), weights.cpu().numpy() if attention else None

        return encode_padded(run, ids, lengths, attention, self.batch, self._dimension)

    def free(self) -> None:
        del self._network
