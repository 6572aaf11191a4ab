"""What training minimises. Each loss takes the vectors of a batch's texts, and the batch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_train.dataset.batches import Batch, TokenizedRows
from sba_train.dataset.inputs import MATCH
from sba_train.dataset.pairs import components

RANKING_SCALE = 20.0
MARGIN = 0.5
CENTRE_SCALE = 8.0


class Contrastive(nn.Module):
    """The paper's loss, after Neculoiu et al. 2016."""

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        u, v = vectors.chunk(2)
        r, labels = (u * v).sum(dim=1), vectors.new_tensor(batch.labels)
        return (labels * (1 - r) ** 2 / 4 + (1 - labels) * (r - MARGIN).relu() ** 2).mean()


class LogisticAndRanking(nn.Module):
    """A logistic loss on the score, plus a term that ranks each match above the batch's others.

    The second term keeps unrelated texts apart, which labelled pairs alone seldom show.
    """

    groups: Tensor

    def __init__(self, rows: TokenizedRows, midpoint: float, ranking_weight: float) -> None:
        super().__init__()
        self._ranking_weight = ranking_weight
        self.log_slope = nn.Parameter(torch.tensor(2.0))
        self.midpoint = nn.Parameter(torch.tensor(midpoint))
        groups = components(rows.sides[rows.labels >= np.float32(MATCH)], len(rows.texts))
        self.register_buffer("groups", torch.as_tensor(groups), persistent=False)

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        (u, v), labels = vectors.chunk(2), vectors.new_tensor(batch.labels)
        logits = self.log_slope.exp() * ((u * v).sum(dim=1) - self.midpoint)
        loss = functional.binary_cross_entropy_with_logits(logits, labels)

        anchors = (labels >= MATCH).repeat(2).nonzero()[:, 0]
        if not len(anchors):
            return loss
        partners = (anchors + len(u)) % len(vectors)
        groups = self.groups[batch.numbers]
        related = groups[anchors, None] == groups  # a match of a match is no negative
        related.scatter_(1, partners[:, None], False)
        ranks = (RANKING_SCALE * vectors[anchors] @ vectors.T).masked_fill(related, -torch.inf)
        return loss + self._ranking_weight * functional.cross_entropy(ranks, partners)


class CentreSoftmax(nn.Module):
    """Each group has a learned centre, and a text must be nearest to its own group's."""

    def __init__(self, rows: TokenizedRows, vectors: Floats) -> None:
        super().__init__()
        sums = np.zeros((int(rows.labels.max()) + 1, vectors.shape[1]), np.float32)
        np.add.at(sums, rows.labels.astype(int), vectors[rows.sides[:, 0]])
        self.centres = nn.Parameter(functional.normalize(torch.tensor(sums)))

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        logits = CENTRE_SCALE * vectors @ functional.normalize(self.centres).T
        return functional.cross_entropy(logits, vectors.new_tensor(batch.labels).long())


class Classification(nn.Module):
    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        return functional.nll_loss((vectors + 1e-12).log(), vectors.new_tensor(batch.labels).long())


class Distillation(nn.Module):
    """Another loss, plus each text's distance to a fixed target.

    The targets are a teacher's vectors of the rows' texts. For `rehearsal`, which counters
    forgetting, they are the initial model's vectors of the general texts.
    """

    targets: Tensor

    def __init__(self, inner: nn.Module, targets: Floats, weight: float, rehearsal: bool) -> None:
        super().__init__()
        self.inner, self._weight, self._rehearsal = inner, weight, rehearsal
        self.register_buffer("targets", torch.as_tensor(targets), persistent=False)

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        own, taught, numbers = vectors, vectors, batch.numbers
        if self._rehearsal:
            own, taught, numbers = vectors[: len(numbers)], vectors[len(numbers) :], batch.general
        loss: Tensor = self.inner(own, batch)
        return loss + self._weight * (1 - (taught * self.targets[numbers]).sum(dim=1).mean())
