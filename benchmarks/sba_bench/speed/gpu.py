"""The baseline on a GPU: our network in PyTorch."""

from typing import Any

from sba_infer.backends import Backend, LoadOptions
from sba_infer.backends.cuda import driver
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, require


def device_for(torch: Any, gpu: driver.Gpu) -> str:
    if not (torch.cuda.is_available() and torch.backends.cudnn.is_available()):
        raise UnavailableError(
            f"PyTorch {torch.__version__} cannot use the {gpu.name}. Install a CUDA build of it."
        )
    return f"cuda:{gpu.number}"


def in_pytorch(bundle: Bundle, options: LoadOptions) -> Backend:
    """Its defaults let cuDNN use TF32, which can only favour it."""
    gpu = driver.find(options.device)
    device = device_for(require("torch", "train"), gpu)
    from sba_export.reference import TorchBackend
    from sba_train.checkpoint import Checkpoint

    backend = TorchBackend(network := Checkpoint.of_bundle(bundle).network(), device)
    backend.detail += f" on {gpu.name}"
    if options.precision == "fp16":  # as in the FP16 graph, what follows the LSTM is FP32
        network.embedding.half()
        network.bilstm.half().register_forward_hook(lambda *call: call[-1].float())
    return backend
