"""The networks that SBA is compared with. Each takes its place in the same recipe."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_train.network import SBA, Network, Sizes, attend


def _mean(h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    return attend(h, torch.zeros_like(h[..., :1]), real)


def _cosine(v: Tensor) -> Tensor:
    return functional.normalize(v.float(), dim=1)


class _Words(nn.Module):
    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        return x


class Average(Network):
    """The mean of the word vectors."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.bilstm = _Words()

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        s, alpha = _mean(h, real)
        return _cosine(s), alpha


class DSSM(Network):
    """Huang et al. 2013: a bag of words through three tanh layers.

    The embedding is the first of them, and its n-gram rows are that paper's word hashing.
    """

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.bilstm = _Words()
        self.layers = nn.Sequential(
            nn.Tanh(),
            nn.Linear(sizes.embedding, 300),
            nn.Tanh(),
            nn.Linear(300, sizes.dimension),
            nn.Tanh(),
        )

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        return _cosine(self.layers((h * real[..., None]).sum(dim=1))), real


class _Convolutions(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()
        self.widths = nn.ModuleList(nn.Linear(width * inputs, filters) for width in (1, 2, 3))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        padded = functional.pad(x * real[..., None], (0, 0, 0, 2))
        shifted = [padded[:, shift : shift + x.shape[1]] for shift in range(3)]
        windows = (layer(torch.cat(shifted[: i + 1], dim=2)) for i, layer in enumerate(self.widths))
        return torch.cat(list(windows), dim=2).relu()


class CNN(Network):
    """Filters one, two and three words wide, and their largest values."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.bilstm = _Convolutions(sizes.embedding, sizes.hidden)
        self.dense = nn.Linear(3 * sizes.hidden, sizes.dimension)

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        return _cosine(self.dense((h * real[..., None]).max(dim=1).values)), real


class _OneWay(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        states: Tensor = self.lstm(x)[0]
        return states


class LSTM(Network):
    """One direction, and its last state."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.bilstm = _OneWay(sizes.embedding, sizes.hidden)
        self.dense = nn.Linear(sizes.hidden, sizes.dimension)

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        return _cosine(self.dense(h[torch.arange(len(h)), real.sum(dim=1) - 1])), real


class MeanBiLSTM(Network):
    """Neculoiu's: the mean of the states, a dense layer and the cosine. One layer, like SBA."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__(sizes, dropout)
        self.dense = nn.Linear(2 * sizes.hidden, sizes.dimension)

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        s, alpha = _mean(h, real)
        return _cosine(self.dense(s)), alpha


class CosineSBA(SBA):
    """It differs from MeanBiLSTM only in attention, and from SBA only in the score."""

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        s, alpha = attend(h, self.context(torch.tanh(self.attention(h))), real)
        return _cosine(self.dense(s)), alpha


NETWORKS = {
    "Word-vector average": Average,
    "DSSM": DSSM,
    "Siamese CNN": CNN,
    "Siamese LSTM": LSTM,
    "Siamese BiLSTM": MeanBiLSTM,
    "SBA with cosine": CosineSBA,
    "SBA": SBA,
}
