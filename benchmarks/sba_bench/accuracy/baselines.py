"""The networks that SBA is compared with. Each takes its place in the same recipe."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_train.network import SBA, Network, Sizes, attend


class _Words(nn.Module):
    """In the BiLSTM's place: the word vectors as they are, or through one direction of an LSTM."""

    def __init__(self, lstm: nn.LSTM | None = None) -> None:
        super().__init__()
        self.lstm = lstm

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        return self.lstm(x)[0] if self.lstm else x


class _Convolutions(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.widths = nn.ModuleList(nn.Linear(width * inputs, filters) for width in (1, 2, 3))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        padded = functional.pad(x * real[..., None], (0, 0, 0, 2))
        shifted = [padded[:, shift : shift + x.shape[1]] for shift in range(3)]
        windows = (layer(torch.cat(shifted[: i + 1], dim=2)) for i, layer in enumerate(self.widths))
        return torch.cat(list(windows), dim=2).relu()


class MeanBiLSTM(Network):
    """Neculoiu's: the mean of the states, a dense layer and the cosine. One layer, like SBA.

    The others change its layers or its pooling.
    """

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.bilstm, self.dense = self.layers(sizes)

    def layers(self, sizes: Sizes) -> tuple[nn.Module, nn.Module]:
        """Those before the pooling, and after it."""
        return self.bilstm, nn.Linear(2 * sizes.hidden, sizes.dimension)

    def pool(self, h: Tensor, real: Tensor) -> Tensor:
        return attend(h, torch.zeros_like(h[..., :1]), real)[0]

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        return functional.normalize(self.dense(self.pool(h, real)).float(), dim=1), real


class Average(MeanBiLSTM):
    """The mean of the word vectors."""

    def layers(self, sizes: Sizes) -> tuple[nn.Module, nn.Module]:
        return _Words(), nn.Identity()


class DSSM(MeanBiLSTM):
    """Huang et al. 2013: a bag of words through three tanh layers.

    The embedding is the first of them, and its n-gram rows are that paper's word hashing.
    """

    def layers(self, sizes: Sizes) -> tuple[nn.Module, nn.Module]:
        second, third = nn.Linear(sizes.embedding, 300), nn.Linear(300, sizes.dimension)
        return _Words(), nn.Sequential(nn.Tanh(), second, nn.Tanh(), third, nn.Tanh())

    def pool(self, h: Tensor, real: Tensor) -> Tensor:
        return (h * real[..., None]).sum(dim=1)


class CNN(MeanBiLSTM):
    """Filters one, two and three words wide, and max pooling."""

    def layers(self, sizes: Sizes) -> tuple[nn.Module, nn.Module]:
        filters = _Convolutions(sizes.embedding, sizes.hidden)
        return filters, nn.Linear(3 * sizes.hidden, sizes.dimension)

    def pool(self, h: Tensor, real: Tensor) -> Tensor:
        return (h * real[..., None]).max(dim=1).values


class LSTM(MeanBiLSTM):
    """One direction, and its last state."""

    def layers(self, sizes: Sizes) -> tuple[nn.Module, nn.Module]:
        lstm = nn.LSTM(sizes.embedding, sizes.hidden, batch_first=True)
        return _Words(lstm), nn.Linear(sizes.hidden, sizes.dimension)

    def pool(self, h: Tensor, real: Tensor) -> Tensor:
        return h[torch.arange(len(h)), real.sum(dim=1) - 1]


class CosineSBA(SBA):
    """It differs from MeanBiLSTM only in attention, and from SBA only in the score."""

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        s, alpha = attend(h, self.context(torch.tanh(self.attention(h))), real)
        return functional.normalize(self.dense(s).float(), dim=1), alpha


NETWORKS = {
    "Word-vector average": Average,
    "DSSM": DSSM,
    "Siamese CNN": CNN,
    "Siamese LSTM": LSTM,
    "Siamese BiLSTM": MeanBiLSTM,
    "SBA with cosine": CosineSBA,
    "SBA": SBA,
}
