"""The trained module in PyTorch, in the shape of a back end."""

import torch

from sba_infer.arrays import Floats, Ints
from sba_infer.backends.padding import Outputs, padded_batches
from sba_train.network import Network


class TorchBackend:
    def __init__(self, network: Network) -> None:
        self.detail = f"PyTorch {torch.__version__}"
        self._network = network

    @torch.no_grad()
    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        outputs = Outputs(ids, lengths, self._network.sizes.dimension, attention)
        for batch in padded_batches(ids, lengths, 256):
            results = self._network(torch.from_numpy(batch.ids), torch.from_numpy(batch.lengths))
            outputs.put(batch, *(result.numpy() for result in results))
        return outputs.result()

    def close(self) -> None:
        """It holds nothing that needs freeing."""
