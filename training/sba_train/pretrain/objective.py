"""What pretraining learns from: each text's target, and variants that match it or do not."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from sba_infer.arrays import Floats
from sba_infer.tokenizer import Tokenizer
from sba_train.dataset.batches import WordSplitter, similar_lengths
from sba_train.dataset.noise import add_noise
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.loop import Halves
from sba_train.pretrain.near_copies import NearCopies, renumbered
from sba_train.starts.initialization import centred_basis, unit

BATCH_SIZE = 384  # texts, without their variants
# A variant's role. The last two are the written examples' paraphrases and near copies.
NOISY, RESPELLED, RENUMBERED, GENERATED, PARAPHRASE, WRITTEN = range(6)
NOISY_ONE_IN = 5
TOPIC_SIZE = 600  # texts, of all lengths
SCALE = 12.0  # of the scores, in the ranking losses


@dataclass(frozen=True)
class Stage:
    epochs: int
    learning_rate: float = 5e-3
    embedding_learning_rate: float = 5e-3
    sample: float = 1.0  # the share of the corpus in an epoch
    by_topic: bool = False  # whether a batch's texts are alike, and so hard to tell apart
    careful_repeats: int = 1  # multiplies the repeats of the texts that the slow teachers read
    example_repeats: int = 2  # how often an epoch has each written example
    swap_repeats: int = 16  # and each that swaps arguments, mostly with other words for them
    noise: float = 0.07  # the share of the texts that get a noisy variant
    negations: float = 0.06  # and the shares for which each kind of near copy is tried
    opposites: float = 0.06
    swaps: float = 0.14
    numbers: float = 0.15
    ceiling: float = 0.65  # the score that a near copy is pushed below
    contrast: float = 0.7  # the weight of that
    number_ceiling: float = 0.65  # the same two for numbers
    number_contrast: float = 0.7
    ranking: float = 1.0  # the weight of a paraphrase above its near copy and the batch's texts
    free_cost: float = 0.1  # the weight of what a vector has outside the teachers' space
    similarity: float = 0.15  # the weight of the teachers' ranking of the batch's texts


@dataclass
class PretrainingData:
    texts: list[str]
    repeats: Integers
    careful: NDArray[np.bool_]
    targets: Floats
    written: dict[int, tuple[str, str]]  # an example's paraphrase and near copy, by its number
    tokenizers: tuple[Tokenizer, Tokenizer]  # Chinese is cut by the vocabulary, or by pkuseg
    splitter: WordSplitter
    near_copies: NearCopies


class PretrainingBatch(NamedTuple):
    texts: Ragged  # the corpus's, then their variants
    targets: Floats
    anchors: Integers  # for each variant, the place of its text in the batch
    roles: Integers


class PretrainingBatches:
    def __init__(self, data: PretrainingData, stage: Stage) -> None:
        self._data, self._stage = data, stage
        self._pool = np.repeat(
            np.arange(len(data.texts)),
            data.repeats * np.where(data.careful, stage.careful_repeats, 1),
        )
        self._drawn = round(stage.sample * len(self._pool))
        swaps = [data.texts[number] in data.near_copies.swaps for number in data.written]
        repeats = np.where(swaps, stage.swap_repeats, stage.example_repeats)
        self._examples = np.repeat([*data.written], repeats)

    def __len__(self) -> int:
        return -(-(self._drawn + len(self._examples)) // BATCH_SIZE)

    def epoch(self, rng: np.random.Generator) -> Iterator[Halves]:
        drawn = rng.permutation(self._pool)[: self._drawn]
        numbers = rng.permutation(np.append(drawn, self._examples))
        texts = [self._data.texts[number] for number in numbers]
        lengths = self._data.tokenizers[0].ids(tuple(texts)).lengths
        batches, random = similar_lengths(lengths, BATCH_SIZE), Random(int(rng.integers(1 << 62)))
        if self._stage.by_topic:
            order = np.lexsort((_topics(self._data.targets[numbers], rng), lengths))
            batches = np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))
        for turn in rng.permutation(len(batches)):
            chosen = numbers[batches[turn]]
            halves = (chosen[::2], chosen[1::2] if len(chosen) > 1 else chosen)
            # Noise makes some texts long, which costs a call of the network. So few batches get it.
            noise = NOISY_ONE_IN * self._stage.noise * (turn % NOISY_ONE_IN == 0)
            yield Halves(*(self._batch(half, noise, rng, random) for half in halves))

    def _batch(
        self, numbers: Integers, noise: float, rng: np.random.Generator, random: Random
    ) -> PretrainingBatch:
        data, stage = self._data, self._stage
        texts, variants = [data.texts[number] for number in numbers], []
        targets = data.targets[numbers]
        for place, number in enumerate(numbers.tolist()):
            text, draw = texts[place], random.random()
            if written := data.written.get(number):
                if draw < 0.8 and (other_swap := data.near_copies.refilled(text, random)):
                    texts[place], written, shift = other_swap
                    targets[place] += shift
                variants += [(place, PARAPHRASE, written[0]), (place, WRITTEN, written[1])]
                continue
            if draw < noise:
                cut = data.tokenizers[1].words
                variants.append((place, NOISY, add_noise(text, cut, random)))
            elif random.random() < stage.numbers and (three := renumbered(text, random)):
                texts[place] = three[0]
                variants += [(place, RESPELLED, three[1]), (place, RENUMBERED, three[2])]
                continue
            for kind in ("negation", "opposite", "swap"):
                if random.random() < getattr(stage, kind + "s"):
                    other = data.near_copies.of(text, kind, random)
                    variants += [(place, GENERATED, other)] if other else []
        anchors, roles = (np.array([variant[i] for variant in variants], np.int64) for i in (0, 1))
        tokenizer = data.tokenizers[random.random() < 0.4]
        ids = Ragged(*tokenizer.ids((*texts, *(variant[2] for variant in variants)))[:2])
        return PretrainingBatch(data.splitter.split(ids, rng), unit(targets), anchors, roles)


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
        loss = self._teachers(vectors, targets, anchors, roles)
        return (loss + self._variants(texts, variants, anchors, roles)) / len(targets)

    def _teachers(self, vectors: Tensor, targets: Tensor, anchors: Tensor, roles: Tensor) -> Tensor:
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
            (SCALE * (each @ each.T - itself)).log_softmax(dim=1)
            for each in (taught[:count], targets)
        )
        divergence = (theirs.exp() * (theirs - ours)).sum()
        loss: Tensor = distances[:count].sum() + 0.5 * generated.sum()
        return loss + self._stage.similarity * divergence

    def _variants(self, texts: Tensor, variants: Tensor, anchors: Tensor, roles: Tensor) -> Tensor:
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
            SCALE * variants[same] @ texts.T, anchors[same], reduction="sum"
        )
        paraphrases = (above_near_copy + above_batch) / SCALE + (1 - scores[same]).sum()
        apart = stage.contrast * near_copies + stage.number_contrast * numbers
        loss: Tensor = noisy.sum() + apart + stage.ranking * paraphrases
        return loss
