"""Word vectors during training: a token's own row, started from skip-gram, plus its parts'."""

import zlib

import numpy as np
import torch
from gensim.models import Word2Vec
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.tokenizer import CONTINUES, Vocabulary
from sba_train.normalization import has_chinese
from sba_train.ragged import Integers, Ragged

NGRAM_BUCKETS = 1 << 14
SPREAD = 0.3  # the standard deviation of the values at the start


class ComposedEmbedding(nn.Module):
    """Tokens that share characters or n-grams share what is learned about them.

    `table()` adds the rows up, so the exported model has a plain embedding and pays nothing.
    """

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        numbers: dict[str | int, int] = {}
        self._parts = Ragged.of(
            [numbers.setdefault(part, len(numbers)) for part in _parts(token)]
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
    def start_from_skip_gram(self, texts: Ragged, seed: int) -> None:
        sentences = [text.tolist() for text in texts]
        # One worker, because with more the result depends on how the threads interleave.
        learned = Word2Vec(
            sentences, vector_size=self.own.shape[1], sg=1, min_count=1, workers=1, seed=seed
        ).wv
        vectors = torch.from_numpy(learned.vectors - learned.vectors.mean(axis=0))
        if vectors.any():
            self.own[learned.index_to_key] = (vectors * SPREAD / vectors.std()).to(self.own.device)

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
