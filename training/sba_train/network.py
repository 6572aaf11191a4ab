"""SBA: a Siamese BiLSTM with attention, scored by Pearson correlation (Xu and Feng)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED = -1e4  # -1e9 overflows FP16, and -inf gives NaN for a text with no tokens


@dataclass(frozen=True)
class Sizes:
    vocabulary: int
    embedding: int = 128
    hidden: int = 128  # of each direction
    attention: int = 128
    dimension: int = 128


class SBA(nn.Module):
    """Both texts of a pair go through this one network. Their score is the vectors' dot product."""

    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding: nn.Module = nn.Embedding(sizes.vocabulary, sizes.embedding)
        self.bilstm: nn.Module = BiLSTM(sizes.embedding, sizes.hidden)
        self.attention = nn.Linear(2 * sizes.hidden, sizes.attention)
        self.context = nn.Linear(sizes.attention, 1, bias=False)
        self.dense = nn.Linear(2 * sizes.hidden, sizes.dimension)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """From ids, padded on the right, to each text's vector and each token's attention."""
        real = torch.arange(ids.shape[1], dtype=lengths.dtype, device=ids.device) < lengths[:, None]

        x = self.dropout(self.embedding(ids))
        h = self.bilstm(x, real)

        u = torch.tanh(self.attention(h))
        alpha = self.context(u)[..., 0].masked_fill(~real, MASKED).softmax(dim=1) * real
        s = (alpha[..., None] * h).sum(dim=1)

        v = self.dense(self.dropout(s))
        # Pearson's r is the cosine of centred vectors. A text with no tokens gets the zero vector.
        v = functional.normalize(v - v.mean(dim=1, keepdim=True), dim=1)
        return v * real[:, :1], alpha


class BiLSTM(nn.Module):
    """Both directions' states, side by side. The backward one starts at each text's last token.

    Reversing the texts in place lets PyTorch use its fused CPU kernel, which it does not do for
    packed sequences. That trains twice as fast.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.forwards = nn.LSTM(inputs, hidden, batch_first=True)
        self.backwards = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        steps = torch.arange(x.shape[1], device=x.device)
        mirror = torch.where(real, real.sum(dim=1, keepdim=True) - 1 - steps, steps)[..., None]

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.gather(1, mirror.expand_as(sequence))

        return torch.cat([self.forwards(x)[0], reverse(self.backwards(reverse(x))[0])], dim=2)
