"""The embedding during training, and its sparse optimizer."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.tokenizer import CONTINUES, Vocabulary
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.normalization import has_chinese

NGRAM_BUCKETS = 1 << 14
SPREAD = 0.3  # the standard deviation of the initial values
BETA2 = 0.999


class ComposedEmbedding(nn.Module):
    """A token's own row, plus, if `composed`, the mean of its characters' or n-grams' rows.

    Tokens then share what is learned about their parts. `table()` adds the rows up, so the
    exported model has a plain embedding and pays nothing. The gradients are sparse.
    """

    def __init__(self, vocabulary: Vocabulary, size: int, composed: bool) -> None:
        super().__init__()
        numbers: dict[str | int, int] = {}
        self._parts = Ragged.of(
            [numbers.setdefault(part, len(numbers)) for part in _parts(token)] if composed else ()
            for token in ("",) * vocabulary.first_id + vocabulary.tokens
        )
        self.own = nn.Parameter(SPREAD * torch.randn(vocabulary.size, size))
        self.shared = nn.Parameter(SPREAD * torch.randn(len(numbers), size))

    def forward(self, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        return functional.embedding(places, self._rows(distinct.cpu().numpy()))

    @torch.no_grad()
    def table(self) -> Tensor:
        return self._rows(np.arange(len(self.own)))

    @torch.no_grad()
    def initialize(self, ids: list[int], vectors: Floats, alone: bool) -> None:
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
        own = functional.embedding(rows, self.own, sparse=True)
        if not len(values):
            return own
        distinct, places = values.unique(return_inverse=True)
        shared = functional.embedding(distinct, self.shared, sparse=True)
        return own + functional.embedding_bag(places, shared, starts, mode="mean")


class RowwiseAdam(torch.optim.Optimizer):
    """Adam without momentum, and with one second moment a row. A step touches only the used rows.

    Unlike in SparseAdam, a row's moment also decays over the steps that it missed. So a rare
    word takes the large steps that it would under dense Adam, which it needs to be learned.
    """

    def __init__(self, tables: Iterable[Tensor]) -> None:
        super().__init__(tables, {"lr": 0.0, "step": 0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        group["step"] = step = group["step"] + 1
        for table in group["params"]:
            if table.grad is None:
                continue
            if not (state := self.state[table]):
                state.update(moment=table.new_zeros(len(table)), used=table.new_zeros(len(table)))
            sparse = table.grad.coalesce()
            rows, gradient = sparse.indices()[0], sparse.values()
            moment = state["moment"][rows] * BETA2 ** (step - state["used"][rows])
            moment += (1 - BETA2) * gradient.square().mean(dim=1)
            state["moment"][rows], state["used"][rows] = moment, step
            scale = (moment / (1 - BETA2**step)).sqrt() + 1e-8
            table.index_add_(0, rows, gradient * (-group["lr"] / scale[:, None]))


def _parts(token: str) -> list[str] | list[int]:
    """A Chinese word's characters, or another word's hashed 3- and 4-grams."""
    if not token or has_chinese(token):
        return list(token)
    marked = f"{token[len(CONTINUES) :]}>" if token.startswith(CONTINUES) else f"<{token}>"
    grams = [marked[i : i + n] for n in (3, 4) for i in range(len(marked) - n + 1)]
    return [zlib.crc32(gram.encode()) % NGRAM_BUCKETS for gram in grams]
