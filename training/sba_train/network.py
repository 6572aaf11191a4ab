"""SBA: a Siamese BiLSTM with attention, scored by Pearson correlation (Xu and Feng).

Att-BiLSTM (Zhou et al. 2016) classifies one text with the same parts.
"""

import zlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.tokenizer import CONTINUES, Vocabulary
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.normalization import has_chinese

MASKED = -1e4  # -1e9 overflows FP16, and -inf gives NaN for a text with no tokens
NGRAM_BUCKETS = 1 << 14
EMBEDDING_STD = 0.3  # of the initial word vectors


@dataclass(frozen=True)
class Sizes:
    vocabulary: int
    embedding: int = 128
    hidden: int = 128  # of each direction
    attention: int = 128
    dimension: int = 128  # of the output: a classifier's number of classes


class Network(nn.Module):
    """Word vectors and a BiLSTM, whose states a subclass sums up."""

    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__()
        self.sizes = sizes
        self.embedding: nn.Module = nn.Embedding(sizes.vocabulary, sizes.embedding)
        self.dropout = nn.Dropout(dropout)
        self.bilstm: nn.Module = BiLSTM(sizes.embedding, sizes.hidden)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """From ids, padded on the right, to each text's vector and each token's attention."""
        return self.from_words(self.embedding(ids), lengths)

    def from_words(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        real = torch.arange(x.shape[1], dtype=lengths.dtype, device=x.device) < lengths[:, None]
        h = self.bilstm(self.dropout(x), real)
        v, alpha = self.summarize(h, real)
        return v * real[:, :1], alpha  # a text with no tokens gets the zero vector

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class SBA(Network):
    """Both texts of a pair go through this one network. Their score is the vectors' dot product."""

    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__(sizes, dropout)
        self.attention = nn.Linear(2 * sizes.hidden, sizes.attention)
        self.context = nn.Linear(sizes.attention, 1, bias=False)
        self.dense = nn.Linear(2 * sizes.hidden, sizes.dimension)

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        u = torch.tanh(self.attention(h))
        s, alpha = attend(h, self.context(u), real)
        v = self.dense(s).float()
        # Pearson's r is the cosine of centred vectors.
        return functional.normalize(v - v.mean(dim=1, keepdim=True), dim=1), alpha


class AttBiLSTM(Network):
    """Its vector holds the probabilities of the classes."""

    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__(sizes, dropout)
        self.context = nn.Linear(sizes.hidden, 1, bias=False)
        self.dense = nn.Linear(sizes.hidden, sizes.dimension)

    def summarize(self, h: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.context.in_features
        h = self.dropout(h[..., :hidden] + h[..., hidden:])
        s, alpha = attend(h, self.context(torch.tanh(h)), real)
        return self.dense(self.dropout(torch.tanh(s))).float().softmax(dim=1), alpha


def attend(h: Tensor, logits: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """The states, weighted by a softmax over the real tokens, and those weights."""
    alpha = logits[..., 0].float().masked_fill(~real, MASKED).softmax(dim=1) * real
    return (alpha[:, None] @ h)[:, 0], alpha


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
        mirror = torch.where(real, real.sum(dim=1, keepdim=True) - 1 - steps, steps)
        places = (mirror + x.shape[1] * torch.arange(len(x), device=x.device)[:, None]).ravel()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, places).view(sequence.shape)

        return torch.cat([self.forwards(x)[0], reverse(self.backwards(reverse(x))[0])], dim=2)


class ComposedEmbedding(nn.Module):
    """A token's own row, plus, if `composed`, the mean of its characters' or n-grams' rows.

    Tokens then share what is learned about their parts. `merged()` adds the rows up, so the
    exported model has a plain embedding and pays nothing. The gradients are sparse.
    """

    def __init__(self, vocabulary: Vocabulary, size: int, composed: bool) -> None:
        super().__init__()
        numbers: dict[str | int, int] = {}
        self._parts = Ragged.of(
            [numbers.setdefault(part, len(numbers)) for part in _parts(token)] if composed else ()
            for token in ("",) * vocabulary.first_id + vocabulary.tokens
        )
        self.own = nn.Parameter(EMBEDDING_STD * torch.randn(vocabulary.size, size))
        self.shared = nn.Parameter(EMBEDDING_STD * torch.randn(len(numbers), size))

    def forward(self, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        return functional.embedding(places, self._rows(distinct.cpu().numpy()))

    @torch.no_grad()
    def merged(self) -> nn.Module:
        """The plain embedding, rounded to the values that a bundle can store in int8."""
        rows, scale = quantized(self._rows(np.arange(len(self.own))))
        table: nn.Module = nn.Embedding.from_pretrained(rows * scale[:, None])
        return table

    @torch.no_grad()
    def initialize(self, ids: Iterable[int], vectors: Floats, alone: bool = True) -> None:
        """With `alone`, the parts start at zero, so that those tokens have just these vectors."""
        self.own[[*ids]] = torch.tensor(vectors, dtype=self.own.dtype, device=self.own.device)
        if alone:
            self.shared.zero_()

    def _rows(self, ids: Integers) -> Tensor:
        parts = self._parts.take(ids)
        rows, values, starts = (
            torch.as_tensor(array, device=self.own.device)
            for array in (ids, parts.values, parts.starts)
        )
        own = functional.embedding(rows, self.own, sparse=True)
        if not len(values):
            return own
        distinct, places = values.unique(return_inverse=True)
        shared = functional.embedding(distinct, self.shared, sparse=True)
        return own + functional.embedding_bag(places, shared, starts, mode="mean")


def quantized(table: Tensor) -> tuple[Tensor, Tensor]:
    """The rows in int8, and the scale of each."""
    scale = table.abs().amax(dim=1).clamp(min=1e-12) / 127
    return (table / scale[:, None]).round().to(torch.int8), scale


def _parts(token: str) -> list[str] | list[int]:
    """A Chinese word's characters, or another word's hashed 3- and 4-grams."""
    if not token or has_chinese(token):
        return list(token)
    marked = f"{token[len(CONTINUES) :]}>" if token.startswith(CONTINUES) else f"<{token}>"
    grams = [marked[i : i + n] for n in (3, 4) for i in range(len(marked) - n + 1)]
    return [zlib.crc32(gram.encode()) % NGRAM_BUCKETS for gram in grams]


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Runs matrix products in bfloat16 on CPUs that have it, which halves the time of a step."""
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    # With cached casts, the buckets' gradients would be added up in bfloat16.
    return torch.autocast("cpu", torch.bfloat16, enabled=native, cache_enabled=False)
