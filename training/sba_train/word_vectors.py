"""Word vectors during training: a token's own row, plus the mean of its parts' rows."""

import zlib

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.tokenizer import CONTINUES, Vocabulary
from sba_train.normalization import has_chinese
from sba_train.ragged import Integers, Ragged

NGRAM_BUCKETS = 1 << 14
SPREAD = 0.3  # the standard deviation of the values at the start


class ComposedEmbedding(nn.Module):
    """Tokens that share characters or n-grams share what is learned about them.

    `table()` adds the rows up, so the exported model has a plain embedding and pays nothing.
    """

    def __init__(self, vocabulary: Vocabulary, size: int, composed: bool) -> None:
        super().__init__()
        numbers: dict[str | int, int] = {}
        self._parts = Ragged.of(
            [numbers.setdefault(part, len(numbers)) for part in _parts(token) if composed]
            for token in ("",) * vocabulary.first_id + vocabulary.tokens
        )
        self.own = nn.Parameter(SPREAD * torch.randn(vocabulary.size, size))
        self.shared = nn.Parameter(SPREAD * torch.randn(max(len(numbers), 1), size))

    def forward(self, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        return functional.embedding(places, self._rows(distinct.cpu().numpy()))

    @torch.no_grad()
    def table(self) -> Tensor:
        return self._rows(np.arange(len(self.own)))

    @torch.no_grad()
    def start_from(self, ids: list[int], vectors: Floats, alone: bool) -> None:
        """With `alone`, the parts start at zero, so that those tokens have just these vectors."""
        self.own[ids] = torch.tensor(vectors, dtype=self.own.dtype, device=self.own.device)
        if alone:
            self.shared.zero_()

    def _rows(self, ids: Integers) -> Tensor:
        parts = self._parts.take(ids)
        rows, values, starts = (
            torch.as_tensor(array, device=self.own.device)
            for array in (ids, parts.values, parts.starts)
        )
        shared = functional.embedding_bag(values, self.shared, starts, mode="mean")
        return functional.embedding(rows, self.own) + shared


def _parts(token: str) -> list[str] | list[int]:
    """A Chinese word's characters, or another word's hashed 3- and 4-grams."""
    if not token or has_chinese(token):
        return list(token)
    marked = f"{token[len(CONTINUES) :]}>" if token.startswith(CONTINUES) else f"<{token}>"
    grams = [marked[i : i + n] for n in (3, 4) for i in range(len(marked) - n + 1)]
    return [zlib.crc32(gram.encode()) % NGRAM_BUCKETS for gram in grams]
