"""What training minimises, and how a model is judged on validation data."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.metrics import Metrics, classification_figures, measure
from sba_train.batches import TokenizedRows
from sba_train.calibration import best_threshold, platt_scaling
from sba_train.pairing import components
from sba_train.pairs import MATCH

RANKING_WEIGHT = 0.2
RANKING_SCALE = 20.0
MARGIN = 0.5


@dataclass
class Verdict:
    criterion: str  # the figure that early stopping follows
    figures: Metrics
    threshold: float = 0.0
    calibration: dict[str, float] = field(default_factory=lambda: {"slope": 0.0, "intercept": 0.0})


class Objective(nn.Module):
    def forward(self, vectors: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
        """The loss. `texts` numbers the rows of `vectors`: all first texts, then all second."""
        raise NotImplementedError

    def judge(self, vectors: Floats, rows: TokenizedRows) -> Verdict:
        raise NotImplementedError


class Similarity(Objective):
    def __init__(self, optimize: str) -> None:
        super().__init__()
        self._optimize = optimize

    def judge(self, vectors: Floats, rows: TokenizedRows) -> Verdict:
        scores = (vectors[rows.sides[:, 0]] * vectors[rows.sides[:, 1]]).sum(axis=1).clip(-1, 1)
        truth = (rows.labels >= np.float32(MATCH)).astype(np.float64)
        threshold = best_threshold(scores, truth, self._optimize)
        matches = (scores >= np.float64(threshold)) & rows.texts.lengths[rows.sides].all(axis=1)
        figures = {"pairs": len(truth), **measure(scores, matches, truth)}
        if graded := (truth != rows.labels).any():
            figures |= {k: v for k, v in measure(scores, matches, rows.labels).items() if v}
        slope, intercept = platt_scaling(scores, truth)
        calibration = {"slope": slope, "intercept": intercept}
        return Verdict("spearman" if graded else "auc", figures, threshold, calibration)


class Contrastive(Similarity):
    """The paper's loss, after Neculoiu et al. 2016."""

    def forward(self, vectors: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
        u, v = vectors.chunk(2)
        r = (u * v).sum(dim=1)
        return (labels * (1 - r) ** 2 / 4 + (1 - labels) * (r - MARGIN).relu() ** 2).mean()


class LogisticAndRanking(Similarity):
    """A logistic loss on the score, plus a term that ranks each match above the batch's others.

    The second term keeps unrelated texts apart, which labelled pairs alone seldom show.
    """

    groups: Tensor

    def __init__(self, rows: TokenizedRows, optimize: str) -> None:
        super().__init__(optimize)
        self.log_slope = nn.Parameter(torch.tensor(2.0))
        self.midpoint = nn.Parameter(torch.tensor(0.5))
        groups = components(rows.sides[rows.labels >= np.float32(MATCH)], len(rows.texts))
        self.register_buffer("groups", torch.as_tensor(groups), persistent=False)

    def forward(self, vectors: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
        u, v = vectors.chunk(2)
        logits = self.log_slope.exp() * ((u * v).sum(dim=1) - self.midpoint)
        loss = functional.binary_cross_entropy_with_logits(logits, labels)

        anchors = (labels >= MATCH).repeat(2).nonzero()[:, 0]
        if not len(anchors):
            return loss
        partners = (anchors + len(u)) % len(vectors)
        groups = self.groups[texts]
        related = groups[anchors, None] == groups  # a match of a match is no rival
        related.scatter_(1, partners[:, None], False)
        ranks = (RANKING_SCALE * vectors[anchors] @ vectors.T).masked_fill(related, -torch.inf)
        return loss + RANKING_WEIGHT * functional.cross_entropy(ranks, partners)


class Distilled(Objective):
    """Another objective, plus the distance to the teacher's vector of each text."""

    targets: Tensor

    def __init__(self, inner: Objective, targets: Floats, weight: float) -> None:
        super().__init__()
        self.inner, self._weight = inner, weight
        self.register_buffer("targets", torch.as_tensor(targets), persistent=False)

    def forward(self, vectors: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
        distance = 1 - (vectors * self.targets[texts]).sum(dim=1).mean()
        loss: Tensor = self.inner(vectors, texts, labels) + self._weight * distance
        return loss

    def judge(self, vectors: Floats, rows: TokenizedRows) -> Verdict:
        return self.inner.judge(vectors, rows)


class Classification(Objective):
    def forward(self, vectors: Tensor, texts: Tensor, labels: Tensor) -> Tensor:
        return functional.nll_loss((vectors + 1e-12).log(), labels.long())

    def judge(self, vectors: Floats, rows: TokenizedRows) -> Verdict:
        predicted = vectors[rows.sides[:, 0]].argmax(axis=1)
        found = classification_figures(
            *(list(map(str, c)) for c in (predicted, rows.labels.astype(int)))
        )
        figures = {"accuracy": found["accuracy"], "macro_f1": found["macro_f1"]}
        return Verdict("macro_f1", {"texts": len(predicted), **figures})
