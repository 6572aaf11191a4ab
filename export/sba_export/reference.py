"""The trained module in PyTorch, in the shape of a back end."""

import torch

from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend
from sba_infer.backends.padding import PaddedBatch, encode_padded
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
