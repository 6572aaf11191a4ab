"""What the back ends are compared with: the network in PyTorch, in FP32 and in emulated FP16."""

import torch
from torch import Tensor, nn

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend
from sba_infer.backends.cuda.backend import BATCH
from sba_infer.backends.padding import PaddedBatch, encode_padded
from sba_train.checkpoint import Checkpoint
from sba_train.network import Network


class TorchBackend(Backend):
    def __init__(self, network: Network, device: str = "cpu") -> None:
        self.detail = f"PyTorch {torch.__version__}"
        self._network, self._device = network.to(device), device

    @torch.inference_mode()
    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        def run(batch: PaddedBatch) -> tuple[Floats, Floats | None]:
            inputs = (torch.from_numpy(array).to(self._device) for array in batch[:2])
            vectors, weights = self._network(*inputs)
            return vectors.cpu().numpy(), weights.cpu().numpy() if attention else None

        return encode_padded(run, ids, lengths, attention, BATCH, self._network.sizes.dimension)


def emulated_fp16(trained: Checkpoint) -> Network:
    """Returns the network with the FP16 graph's arithmetic, which CPU libraries do in FP32."""
    network = trained.network()
    for name, direction in list(network.bilstm.named_children()):
        setattr(network.bilstm, name, _HalfLSTM(*direction.parameters()))
    return network


class _HalfLSTM(nn.Module):
    """One direction, which rounds every result to FP16 but the sums inside a matrix product.

    That is what tensor cores do. Fused kernels round less often.
    """

    def __init__(self, w: Tensor, r: Tensor, w_bias: Tensor, r_bias: Tensor) -> None:
        super().__init__()
        self.w, self.r, self.bias = w.half().float().T, r.half().float().T, (w_bias + r_bias).half()

    def forward(self, x: Tensor) -> tuple[Tensor]:
        h = c = torch.zeros(len(x), len(self.r), dtype=torch.float16)
        states = []
        for step in x.half().unbind(1):
            gates = (step.float() @ self.w).half() + (h.float() @ self.r).half() + self.bias
            i, f, g, o = gates.chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        return (torch.stack(states, dim=1).float(),)
