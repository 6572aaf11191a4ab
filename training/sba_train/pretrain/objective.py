"""What pretraining learns from: each text's target, and variants that match it or do not."""

from collections.abc import Iterator
from random import Random
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train.dataset.batches import WordSplitter
from sba_train.dataset.noise import add_noise
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.pretrain.corpus import TextPool
from sba_train.pretrain.near_copies import NearCopies, renumbered
from sba_train.starts.initialization import centred_basis, unit

BATCH_SIZE = 384  # texts, without their variants
# A variant's role. The last two are the written examples' paraphrases and near copies.
NOISY, RESPELLED, RENUMBERED, GENERATED, PARAPHRASE, WRITTEN = range(6)
TOPIC_SIZE = 600  # texts, of all lengths
SCALE = 12.0  # of the scores, in the ranking losses

Stage = SimpleNamespace  # one of the stages of base-1.toml, which explains the values


class PretrainingBatch(NamedTuple):
    texts: Ragged  # the corpus's, then their variants
    targets: Floats
    anchors: Integers  # for each variant, the place of its text in the batch
    roles: Integers


class PretrainingBatches:
    def __init__(
        self,
        corpus: TextPool,
        targets: Floats,
        vocabulary: Vocabulary,
        tokenizers: tuple[Tokenizer, Tokenizer],  # Chinese is cut by the vocabulary, or by pkuseg
        near_copies: NearCopies,
        stage: Stage,
    ) -> None:
        self._texts, self._written, self._targets = list(corpus.numbers), corpus.written, targets
        self._tokenizers, self._near_copies, self._stage = tokenizers, near_copies, stage
        ids = Ragged.tokenized(self._texts, tokenizers[0])
        self._lengths, self._splitter = ids.lengths, WordSplitter(vocabulary, tokenizers[0], ids)
        repeats = np.array(corpus.repeats)
        repeats[[*corpus.careful]] *= stage.careful_repeats
        self._pool = np.arange(len(repeats)).repeat(repeats)
        self._drawn: int = round(stage.sample * len(self._pool))
        swaps = [self._texts[number] in near_copies.swaps for number in corpus.written]
        repeats = np.where(swaps, stage.swap_repeats, stage.example_repeats)
        self._examples = np.repeat([*corpus.written], repeats)

    def __len__(self) -> int:
        return -(-(self._drawn + len(self._examples)) // BATCH_SIZE)

    def epoch(self, rng: np.random.Generator) -> Iterator[PretrainingBatch]:
        drawn = rng.permutation(self._pool)[: self._drawn]
        numbers = rng.permutation(np.append(drawn, self._examples))
        topics = [_topics(self._targets[numbers], rng)] if self._stage.by_topic else []
        numbers = numbers[np.lexsort((*topics, self._lengths[numbers]))]
        for start in BATCH_SIZE * rng.permutation(len(self)):
            yield self._batch(numbers[start : start + BATCH_SIZE], rng)

    def _batch(self, numbers: Integers, rng: np.random.Generator) -> PretrainingBatch:
        stage, random = self._stage, Random(int(rng.integers(1 << 62)))
        texts, variants = [self._texts[number] for number in numbers], []
        targets = self._targets[numbers]
        for place, number in enumerate(numbers.tolist()):
            text, draw = texts[place], random.random()
            if written := self._written.get(number):
                if draw < 0.8 and (other_swap := self._near_copies.refilled(text, random)):
                    texts[place], written, shift = other_swap
                    targets[place] += shift
                variants += [(place, PARAPHRASE, written[0]), (place, WRITTEN, written[1])]
                continue
            if draw < stage.noise:
                variants.append((place, NOISY, add_noise(text, self._tokenizers[1].words, random)))
            elif random.random() < stage.numbers and (three := renumbered(text, random)):
                texts[place] = three[0]
                variants += [(place, RESPELLED, three[1]), (place, RENUMBERED, three[2])]
                continue
            for kind in ("negation", "opposite", "swap"):
                if random.random() < getattr(stage, kind + "s"):
                    other = self._near_copies.of(text, kind, random)
                    variants += [(place, GENERATED, other)] if other else []
        anchors, roles = (np.array([variant[i] for variant in variants], np.int64) for i in (0, 1))
        texts += [variant[2] for variant in variants]
        ids = Ragged.tokenized(texts, self._tokenizers[random.random() < 0.4])
        return PretrainingBatch(self._splitter.split(ids, rng), unit(targets), anchors, roles)


def _topics(targets: Floats, rng: np.random.Generator) -> Integers:
    """For each text, the nearest of some texts that are drawn at random."""
    centres = targets[rng.integers(len(targets), size=len(targets) // TOPIC_SIZE + 1)]
    blocks = np.array_split(targets, len(targets) // 10_000 + 1)
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])


class PretrainingLoss(nn.Module):
    """The teachers fill most of the output's dimensions. The rest are free for what they miss.

    There, a negation, a number or an order can set two texts apart without a fight with the
    teachers, who give both nearly the same vector.
    """

    basis: Tensor

    def __init__(self, stage: Stage, taught: int, dimension: int) -> None:
        super().__init__()
        self._stage = stage
        self.register_buffer("basis", torch.tensor(centred_basis(dimension)[:taught].T), False)

    def forward(self, vectors: Tensor, batch: PretrainingBatch) -> Tensor:
        targets, anchors, roles = (torch.as_tensor(a, device=vectors.device) for a in batch[1:])
        texts, variants = vectors[: len(targets)], vectors[len(targets) :]
        # A text is ranked among half of its batch: the even places, or the odd ones.
        places = torch.arange(len(targets), device=vectors.device)
        mask = -100 * ((places[:, None] - places) % 2)
        loss = self._teachers(vectors, targets, anchors, roles, mask)
        return (loss + self._variants(texts, variants, anchors, roles, mask)) / len(targets)

    def _teachers(
        self, vectors: Tensor, targets: Tensor, anchors: Tensor, roles: Tensor, mask: Tensor
    ) -> Tensor:
        count, taught = len(targets), vectors @ self.basis
        free, taught = 1 - taught.square().sum(dim=1), functional.normalize(taught)
        costs = torch.full_like(free, self._stage.free_cost)
        renumbered = (roles == RENUMBERED).nonzero()[:, 0]
        costs[anchors[renumbered]] = costs[count + renumbered] = 0  # a number needs the room
        distances = 1 - (taught * torch.cat([targets, targets[anchors]])).sum(dim=1) + costs * free
        # A generated near copy has no target of its own, and should stay on its text's topic.
        generated = distances[count:][(roles == GENERATED) | (roles == RENUMBERED)]

        itself = 100 * torch.eye(count, device=vectors.device)
        ours, theirs = (
            (SCALE * (each @ each.T + mask - itself)).log_softmax(dim=1)
            for each in (taught[:count], targets)
        )
        divergence = (theirs.exp() * (theirs - ours)).sum()
        distance = distances[:count].sum() + 0.5 * generated.sum()
        loss: Tensor = distance + self._stage.similarity * divergence
        return loss

    def _variants(
        self, texts: Tensor, variants: Tensor, anchors: Tensor, roles: Tensor, mask: Tensor
    ) -> Tensor:
        stage, scores = self._stage, (variants * texts[anchors]).sum(dim=1)
        noisy = 1 - (variants * texts[anchors].detach()).sum(dim=1)[roles == NOISY]

        # By distance: the score has no gradient at 1, which is where swapped words start.
        ceilings = torch.where(roles == RENUMBERED, stage.number_ceiling, stage.ceiling)
        too_close = ((2 - 2 * ceilings).sqrt() - (variants - texts[anchors]).norm(dim=1)).relu()
        near_copies = too_close[(roles == GENERATED) | (roles == WRITTEN)].sum()
        numbers = too_close[roles == RENUMBERED].sum() + 2 * (1 - scores[roles == RESPELLED]).sum()

        same, other = roles == PARAPHRASE, roles == WRITTEN
        above_near_copy = functional.softplus(SCALE * (scores[other] - scores[same])).sum()
        above_batch = functional.cross_entropy(
            SCALE * (variants[same] @ texts.T + mask[anchors[same]]), anchors[same], reduction="sum"
        )
        paraphrases = (above_near_copy + above_batch) / SCALE + (1 - scores[same]).sum()
        apart = stage.contrast * near_copies + stage.number_contrast * numbers
        loss: Tensor = noisy.sum() + apart + stage.ranking * paraphrases
        return loss
