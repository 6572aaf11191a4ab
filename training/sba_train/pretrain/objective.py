"""What pretraining learns from: each text's target, its noisy copies and its paraphrases."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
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

BATCH_SIZE = 256  # texts, without their paraphrases
TOPIC_SIZE = 2000  # texts, of all lengths
SCALE = 12.0  # of the scores, in the ranking losses


@dataclass(frozen=True)
class Stage:
    """One cycle of the learning rate. base-2.toml explains each setting."""

    epochs: int
    share: float
    example_repeats: int
    learning_rate: float
    embedding_learning_rate: float
    weight_decay: float
    noise: float
    ranking: float
    paraphrase: float
    floor: float
    margin: float
    wording: float = 0.0
    numbers: float = 0.0


class PretrainingBatch(NamedTuple):
    texts: Ragged  # the pool's, then the paraphrases that some of them have
    targets: Floats
    anchors: Integers  # for each paraphrase, the place of its text in the batch


class PretrainingBatches:
    """Batches of texts that are alike in length and in topic, and so hard to tell apart."""

    def __init__(
        self,
        pool: TextPool,
        targets: Floats,
        vocabulary: Vocabulary,
        tokenizer: Tokenizer,
        stage: Stage,
    ) -> None:
        self._texts, self._paraphrases = list(pool.numbers), pool.paraphrases
        self._targets, self._tokenizer, self._stage = targets, tokenizer, stage
        ids = Ragged.tokenized(self._texts, tokenizer)
        self._lengths, self._splitter = ids.lengths, WordSplitter(vocabulary, tokenizer, ids)
        self._numbers = np.arange(len(self._texts)).repeat(pool.repeats)
        self._drawn = round(stage.share * len(self._numbers))
        self._always = np.repeat(list(pool.paraphrases), stage.example_repeats)

    def __len__(self) -> int:
        return -(-(self._drawn + len(self._always)) // BATCH_SIZE)

    def epoch(self, rng: np.random.Generator) -> Iterator[PretrainingBatch]:
        numbers = np.append(rng.permutation(self._numbers)[: self._drawn], self._always)
        topics = _topics(self._targets, rng)
        numbers = numbers[np.lexsort((topics[numbers], self._lengths[numbers]))]
        for start in BATCH_SIZE * rng.permutation(len(self)):
            yield self._batch(numbers[start : start + BATCH_SIZE], rng)

    def _batch(self, numbers: Integers, rng: np.random.Generator) -> PretrainingBatch:
        random = Random(int(rng.integers(1 << 62)))
        texts = [self._texts[number] for number in numbers]
        for place in np.flatnonzero(rng.random(len(texts)) < self._stage.noise):
            texts[place] = add_noise(texts[place], self._tokenizer.words, random)
        anchors = np.flatnonzero([number in self._paraphrases for number in numbers.tolist()])
        texts += [self._paraphrases[number] for number in numbers[anchors].tolist()]
        ids = self._splitter.split(Ragged.tokenized(texts, self._tokenizer), rng)
        return PretrainingBatch(ids, self._targets[numbers], anchors)


def _topics(targets: Floats, rng: np.random.Generator) -> Integers:
    """For each text, the nearest of some texts that are drawn at random."""
    centres = targets[rng.integers(len(targets), size=len(targets) // TOPIC_SIZE + 1)]
    blocks = np.array_split(targets, len(targets) // 10_000 + 1)
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])


class PretrainingLoss(nn.Module):
    """Draws each text to its target, and has it rank the batch's others as the targets do.

    A paraphrase must also score higher with its own text than with the others. A hinge loss keeps
    that score above the threshold.
    """

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def forward(self, vectors: Tensor, batch: PretrainingBatch) -> Tensor:
        targets, anchors = (torch.as_tensor(a, device=vectors.device) for a in batch[1:])
        stage, texts, paraphrases = self._stage, vectors[: len(targets)], vectors[len(targets) :]
        distance = (1 - (texts * targets).sum(dim=1)).sum()

        similar = targets @ targets.T
        copies = similar > 0.999  # the text itself, and its repeats
        ours, theirs = (
            (SCALE * scores).masked_fill(copies, -50).log_softmax(dim=1)
            for scores in (texts @ texts.T, similar)
        )
        divergence = (theirs.exp() * (theirs - ours)).sum()
        misranked = functional.cross_entropy(
            SCALE * paraphrases @ texts.T, anchors, reduction="sum"
        )
        short = (stage.floor - (paraphrases * texts[anchors]).sum(dim=1)).relu().sum()
        loss = distance + stage.ranking * divergence + stage.paraphrase * misranked
        return (loss + stage.margin * short) / len(texts)
