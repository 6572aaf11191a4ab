"""The recipes: from a corpus to a trained network, and its checkpoint."""

import hashlib
import json
import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import nn

from sba_train import objectives, starts
from sba_train.batches import Batches
from sba_train.checkpoint import Checkpoint
from sba_train.corpus import Corpus
from sba_train.loop import Pace, Trainer
from sba_train.network import SBA, AttBiLSTM, Network, Sizes
from sba_train.settings import Settings
from sba_train.word_vectors import ComposedEmbedding

log = logging.getLogger(__name__)

DROPOUT = {"similarity": 0.2, "classify": 0.25}
BATCH_SIZES = (16, 128)  # few rows get small batches, and so enough steps
EPOCHS = (3, 12)  # between these, 120 over the square root of an epoch's steps
RATES = {"similarity": 3e-3, "classify": 6e-3}  # at the largest batch size
WORD_RATES = {"learned": 9e-3, "from a file": 5e-4}  # large steps would erase what a file knows
ATTACK = 0.05
GOING_ON = 1 / 3  # of the rates, when the weights start from an earlier model
LEAST_FOR_SKIP_GRAM = 100_000  # tokens; from fewer, it does worse than random vectors
TEACHER_WEIGHT = {True: 0.3, False: 10.0}  # with labels, and without


@dataclass
class Fitted:
    network: Network
    verdict: objectives.Verdict
    history: list[dict[str, float | None]]  # each epoch's loss and validation figures


def fit(
    corpus: Corpus,
    settings: Settings,
    folder: Path,
    resume: bool,
    architecture: Callable[[Sizes, float], Network] | None = None,
) -> Fitted:
    """`folder` gets the curves and the state. `architecture` lets a baseline share the recipe."""
    vocabulary, rows = corpus.vocabulary, corpus.training
    paper = settings.recipe == "paper"
    batch_size = _within(BATCH_SIZES, len(rows) / 64)
    batches = Batches(rows, vocabulary, corpus.tokenizer, batch_size, split=not paper)
    epochs = settings.epochs or _within(EPOCHS, 120 / math.sqrt(len(batches)))
    sizes = _sizes(corpus, settings)
    pace = _pace(corpus, settings, batch_size)
    architecture = architecture or (AttBiLSTM if corpus.classes else SBA)

    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(settings.seed)
        network = architecture(sizes, DROPOUT[settings.task])
        composed = not (paper or settings.freeze_vectors)
        network.embedding = embedding = ComposedEmbedding(vocabulary, sizes.embedding, composed)
        embedding.requires_grad_(not settings.freeze_vectors)
        objective = _objective(corpus, settings, sizes)
        trainer = Trainer(network, objective, pace, folder, _identity(corpus, settings))
        unit = "texts" if corpus.classes else "pairs"
        log.info(
            f"Training on {len(rows):,} {unit} and validating on {len(corpus.validation):,}, with "
            f"{len(vocabulary.tokens):,} tokens, on {trainer.device}."
        )
        if not (resume and trainer.resume()):
            _start(network, embedding, corpus, settings)
        trainer.fit(batches, corpus.validation, epochs, settings.seed)

    network.embedding = nn.Embedding.from_pretrained(embedding.table())
    verdict = trainer.validate(corpus.validation)
    return Fitted(network.cpu(), verdict, trainer.progress.history)


def checkpoint_of(fitted: Fitted, corpus: Corpus, settings: Settings) -> Checkpoint:
    return Checkpoint(
        sizes=fitted.network.sizes,
        weights=dict(fitted.network.state_dict()),
        vocabulary=corpus.vocabulary,
        normalization=corpus.normalization,
        segmenter=corpus.segmenter,
        threshold=fitted.verdict.threshold,
        calibration=fitted.verdict.calibration,
        validation=fitted.verdict.figures,
        settings=settings.record(),
        classes=corpus.classes,
    )


def _sizes(corpus: Corpus, settings: Settings) -> Sizes:
    chosen = {"hidden": settings.hidden or Sizes.hidden}
    if corpus.earlier:
        chosen = asdict(corpus.earlier[0].sizes)
    elif corpus.vectors:
        chosen["embedding"] = len(next(iter(corpus.vectors.values())))
    if corpus.classes:
        chosen["dimension"] = len(corpus.classes)
    return Sizes(**chosen | {"vocabulary": corpus.vocabulary.size})


def _pace(corpus: Corpus, settings: Settings, batch_size: int) -> Pace:
    scale = math.sqrt(batch_size / BATCH_SIZES[1]) * (GOING_ON if corpus.earlier else 1)
    rate = scale * RATES[settings.task]
    if settings.recipe == "paper":
        return Pace(rate, rate, attack=0.0)
    return Pace(rate, scale * WORD_RATES["from a file" if corpus.vectors else "learned"], ATTACK)


def _objective(corpus: Corpus, settings: Settings, sizes: Sizes) -> objectives.Objective:
    objective: objectives.Objective
    if corpus.classes:
        return objectives.Classification()
    if settings.recipe == "paper":
        objective = objectives.Contrastive(settings.optimize)
    else:
        objective = objectives.LogisticAndRanking(corpus.training, settings.optimize)
    if not corpus.teacher:
        return objective
    targets = starts.reduced(corpus.teacher.encode(corpus.training.strings), sizes.dimension)
    return objectives.Distilled(objective, targets, TEACHER_WEIGHT[corpus.labelled])


@torch.no_grad()
def _start(
    network: Network, embedding: ComposedEmbedding, corpus: Corpus, settings: Settings
) -> None:
    vocabulary, texts = corpus.vocabulary, corpus.training.texts
    size, paper = embedding.own.shape[1], settings.recipe == "paper"
    if corpus.earlier:
        embedding.start_from(*starts.from_checkpoint(*corpus.earlier, vocabulary), alone=True)
        for name, weights in corpus.earlier[0].weights.items():
            if not name.startswith("embedding."):
                network.get_parameter(name)[: len(weights)] = weights  # new classes come last
        return

    if not paper:
        starts.pass_words_through(network)
    if corpus.vectors is not None:
        ids, vectors = starts.from_file(corpus.vectors, vocabulary)
        log.info(f"{len(ids):,} of the tokens start from {settings.vectors}.")
        as_given = paper or settings.freeze_vectors
        embedding.start_from(ids, vectors if as_given else starts.scaled(vectors), alone=True)
    elif corpus.teacher:
        ids, vectors = starts.from_teacher(corpus.teacher, vocabulary, size)
        embedding.start_from(ids, starts.evened(vectors), alone=True)
    elif paper or settings.freeze_vectors or len(texts.values) >= LEAST_FOR_SKIP_GRAM:
        ids, vectors = starts.skip_gram(texts, size, settings.seed)
        embedding.start_from(ids, vectors if paper else starts.evened(vectors), alone=False)


def _identity(corpus: Corpus, settings: Settings) -> dict[str, object]:
    """What must not change for a run to be resumed."""

    def digest(content: object) -> str:
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    parts = (corpus.training, corpus.validation)
    return {
        **{k: v for k, v in settings.record().items() if k not in ("epochs", "optimize")},
        "data": digest([(p.strings, p.sides.tolist(), p.labels.tolist()) for p in parts]),
        "vocabulary": digest(asdict(corpus.vocabulary)),
        "segmenter": corpus.segmenter and corpus.segmenter["sha256"],
    }


def _within(bounds: tuple[int, int], value: float) -> int:
    return min(max(math.ceil(value), bounds[0]), bounds[1])
