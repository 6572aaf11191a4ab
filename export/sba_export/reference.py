"""What the back ends are compared with: the network in PyTorch, in FP32 and in emulated FP16."""

from pathlib import Path

import torch
from torch import Tensor

from sba_export.graph import PaddingChannelLSTM, for_export
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend
from sba_infer.backends.padding import PaddedBatch, encode_padded
from sba_infer.errors import FormatError
from sba_train.network import Network


class TorchBackend(Backend):
    def __init__(self, network: Network) -> None:
        self.detail = f"PyTorch {torch.__version__}"
        self._network = network

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return encode_padded(self._run, ids, lengths, attention, 256, self._network.sizes.dimension)

    @torch.no_grad()
    def _run(self, batch: PaddedBatch) -> list[Floats]:
        results = self._network(torch.from_numpy(batch.ids), torch.from_numpy(batch.lengths))
        return [result.numpy() for result in results]


def check_fp16_range(network: Network, source: Path) -> None:
    for part in ("embedding", "bilstm"):
        for name, value in network.get_submodule(part).state_dict().items():
            if not value.half().isfinite().all():
                raise FormatError(
                    f"{source} has a weight of {value.abs().max():.3g} in {part}.{name}, and FP16 "
                    "holds at most 65504. Train again with another --seed, or with --vectors of a "
                    "smaller scale."
                )


def emulated_fp16(network: Network) -> Network:
    """The FP16 graph's network, with FP16 arithmetic. On a CPU, libraries compute it in FP32."""
    return for_export(network, torch.float16, _SteppedLSTM)


class _SteppedLSTM(PaddingChannelLSTM):
    """Rounds every result to FP16. Only inside a matrix product is a sum kept in FP32.

    That is what tensor cores do. Fused kernels round less often.
    """

    def states(self, x: Tensor) -> Tensor:
        forwards = self._direction(x, "_l0")
        backwards = self._direction(x.flip(0), "_l0_reverse").flip(0)
        return torch.cat([forwards, backwards], dim=2)

    def _direction(self, x: Tensor, suffix: str) -> Tensor:
        w, r, w_bias, r_bias = (
            self.lstm.get_parameter(name + suffix)
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        inputs, recurrent, bias = w.float().T, r.float().T, w_bias + r_bias
        h = c = x.new_zeros(x.shape[1], self.lstm.hidden_size)
        states = []
        for step in x:
            gates = (step.float() @ inputs).half() + (h.float() @ recurrent).half() + bias
            i, f, g, o = gates.chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        return torch.stack(states)
