"""What training minimises."""

import torch
from torch import Tensor, nn
from torch.nn import functional

RANKING_WEIGHT = 0.2
RANKING_SCALE = 20.0


class PairLoss(nn.Module):
    """A logistic loss on the score, plus a term that ranks each match above the other texts.

    The second term keeps unrelated texts apart, which labelled pairs alone seldom show.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_slope = nn.Parameter(torch.tensor(2.0))
        self.midpoint = nn.Parameter(torch.tensor(0.5))

    def forward(self, u: Tensor, v: Tensor, labels: Tensor, texts: Tensor) -> Tensor:
        """`texts` numbers each pair's two texts, so that a repeated text is not its own rival."""
        logits = self.log_slope.exp() * ((u * v).sum(dim=1) - self.midpoint)
        loss = functional.binary_cross_entropy_with_logits(logits, labels)
        matching = labels == 1
        if matching.sum() > 1:
            loss = loss + RANKING_WEIGHT * _ranking(u[matching], v[matching], texts[matching])
        return loss


def _ranking(u: Tensor, v: Tensor, texts: Tensor) -> Tensor:
    related = (texts[:, None, :, None] == texts[None, :, None, :]).flatten(2).any(dim=2)
    logits = (RANKING_SCALE * u @ v.T).masked_fill(related.fill_diagonal_(False), -torch.inf)
    partners = torch.arange(len(u), device=u.device)
    entropy = functional.cross_entropy
    return (entropy(logits, partners) + entropy(logits.T, partners)) / 2
