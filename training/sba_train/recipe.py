"""From labelled pairs to a checkpoint."""

import hashlib
import json
import logging
import math
from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from sba_infer.errors import InputError
from sba_infer.tables import Pair
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.batches import Batches, TokenizedPairs
from sba_train.calibration import platt_scaling
from sba_train.checkpoint import Checkpoint
from sba_train.loop import Trainer
from sba_train.network import SBA, Sizes
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.pairs import texts_of
from sba_train.settings import Settings
from sba_train.vocabulary import build_vocabulary
from sba_train.word_vectors import ComposedEmbedding

log = logging.getLogger(__name__)

DROPOUT = 0.2
BATCH_SIZES = (16, 128)  # in pairs: few pairs get small batches, and so enough steps
EPOCHS = (4, 20)
LEAST_STEPS = 600


def fit(
    training: list[Pair],
    validation: list[Pair],
    blank: Vocabulary,
    settings: Settings,
    folder: Path,
    resume: bool,
) -> Checkpoint:
    """`blank` has the tokenizer's settings and no tokens. `folder` gets the curves and state."""
    texts = list(dict.fromkeys(texts_of(training)))
    source = _segmenter(settings.segmenter, texts)
    tables = pkuseg.tables(pkuseg.compiled(source)) if source else None

    def make_tokenizer(vocabulary: Vocabulary) -> Tokenizer:
        return Tokenizer(vocabulary, normalization_tables(), tables)

    vocabulary = build_vocabulary(texts, blank, settings.min_count, make_tokenizer)
    tokenizer = make_tokenizer(vocabulary)
    train, valid = TokenizedPairs(training, tokenizer), TokenizedPairs(validation, tokenizer)
    if not len(train.texts.values):
        raise InputError("The training texts have no tokens: all are empty or stop words.")
    if cut := train.truncated + valid.truncated:
        log.warning("Texts cut at %d tokens: %d. See --max-tokens.", vocabulary.max_tokens, cut)

    batches = Batches(train, tokenizer, _within(BATCH_SIZES, len(training) / 64))
    epochs = settings.epochs or _within(EPOCHS, LEAST_STEPS / len(batches))
    sizes = Sizes(vocabulary.size, hidden=settings.hidden)
    # What must not change for a run to be resumed.
    identity = {
        "data": _digest([training, validation]),
        "vocabulary": _digest(asdict(vocabulary)),
        "segmenter": source and source.sha256,
        "seed": settings.seed,
        "hidden": settings.hidden,
    }

    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(settings.seed)
        network = SBA(sizes, DROPOUT)
        network.embedding = embedding = ComposedEmbedding(vocabulary, sizes.embedding)
        trainer = Trainer(network, folder, identity, settings.seed)
        log.info(
            f"Training on {len(training):,} pairs and validating on {len(validation):,}, with "
            f"{len(vocabulary.tokens):,} tokens, on {trainer.device}."
        )
        if not (resume and trainer.resume()):
            embedding.start_from_skip_gram(train.texts, settings.seed)
        trainer.fit(batches, valid, epochs, settings.optimize)

    network.embedding = nn.Embedding.from_pretrained(embedding.table())
    scores, threshold, figures = trainer.validate(valid, settings.optimize)
    slope, intercept = platt_scaling(scores, valid.labels)
    return Checkpoint(
        sizes=sizes,
        weights={name: value.cpu() for name, value in network.state_dict().items()},
        vocabulary=vocabulary,
        normalization=normalization_tables(),
        segmenter=source.record() if source else None,
        threshold=threshold,
        calibration={"slope": slope, "intercept": intercept},
        validation={"pairs": len(validation), **figures},
        settings=asdict(settings) | {"best_epoch": trainer.progress.best_epoch},
    )


def _segmenter(choice: str, texts: list[str]) -> pkuseg.Source | None:
    if choice == "auto":
        choice = "default" if any(map(has_chinese, texts)) else "chars"
    return None if choice == "chars" else pkuseg.find(choice)


def _within(bounds: tuple[int, int], value: float) -> int:
    return min(max(math.ceil(value), bounds[0]), bounds[1])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
