"""The recipes: from a corpus to a trained network, and its checkpoint."""

import hashlib
import json
import logging
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random

import torch
from torch import nn

from sba_infer.conflicts import KINDS
from sba_infer.data import Pair
from sba_train import losses
from sba_train.calibration import Checks, Validation, validate_classes, validate_pairs
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.batches import Batches, TokenizedRows, WordSplitter, tokenized
from sba_train.dataset.corpus import Corpus
from sba_train.examples import everyday
from sba_train.initialization.weights import initialize
from sba_train.loop import Hyperparameters, Trainer, encode
from sba_train.network import SBA, AttBiLSTM, ComposedEmbedding, Network, Sizes
from sba_train.projection import pca, procrustes
from sba_train.settings import Settings

log = logging.getLogger(__name__)

DROPOUT = {"similarity": 0.2, "classify": 0.25}
BATCH_SIZES = (16, 128)  # few rows get small batches, and so enough steps
EPOCHS = (3, 12)  # between these, 120 over the square root of an epoch's steps
LEARNING_RATES = {"similarity": 3e-3, "classify": 6e-3}  # at the largest batch size
EMBEDDING_LEARNING_RATES = {
    "learned": 9e-3,
    "from a file": 5e-4,  # large steps would erase what a file knows
}
EPSILON = 0.05  # of adversarial training
RANKING_WEIGHT = 0.2
TEACHER_WEIGHT = {True: 0.3, False: 10.0}  # with labels, and without
NEAR_CHANCE = 0.15  # a result in this share of the way from chance to 1 gets a warning

# Fine-tuning
PAIR_LEARNING_RATES = (1e-2, 4e-3)  # the network's and the embedding's, at the largest batch size
PAIR_RANKING_WEIGHT = 0.07  # more helps a search a little, and costs accuracy on pairs
GROUP_LEARNING_RATES = (1.2e-2, 1.5e-3)
FULL_RATE_TEXTS = 600  # on fewer, a lower learning rate keeps the network from overfitting
GROUP_BATCH_SIZE = 64
GROUP_EPOCHS = 6
LAST_EPOCHS = 0.5  # with the held-out texts too, for each epoch without them
GROUP_EPOCH_TEXTS = 4000  # an epoch repeats fewer texts until it has about so many
MOST_REPEATS = 12
GROUP_EPSILON = 0.15
NOISE = 0.04
TOKEN_DROPOUT = 0.08
GENERAL_TEXTS = 4000
REHEARSAL_WEIGHT = 2.0  # it halves at HALF_REHEARSAL rows, and goes on falling
HALF_REHEARSAL = 2000
LEAST_FOR_THRESHOLD = 200  # pairs made from groups; on fewer, the initial threshold is the better

Architecture = Callable[[Sizes, float], Network]


@dataclass
class Fitted:
    network: Network
    validation: Validation
    best_epoch: int  # 0 if training did not improve on the initial model


def fit(
    corpus: Corpus,
    settings: Settings,
    folder: Path,
    resume: bool,
    architecture: Architecture | None = None,
) -> Fitted:
    """`folder` gets the curves and the state. `architecture` lets a baseline share the recipe."""
    architecture = architecture or (AttBiLSTM if corpus.classes else SBA)
    again = folder / "everything"
    if not resume:
        (again / "state.pt").unlink(missing_ok=True)
    elif not (folder / "state.pt").exists():
        log.warning("%s does not exist, so training starts afresh.", folder / "state.pt")
    # PyTorch also counts GPUs that it cannot start, as with a driver that is too old for it.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    with torch.random.fork_rng(range(gpus)):
        fitted = _fit(corpus, settings, folder, resume, architecture)
        if corpus.everything and fitted.best_epoch:
            log.info("Training on, with the held-out texts too.")
            tuned = checkpoint_of(fitted, corpus, settings)
            whole = replace(corpus, training=corpus.everything, validation=None, initial=tuned)
            brief = replace(settings, epochs=math.ceil(fitted.best_epoch * LAST_EPOCHS))
            fitted.network = _fit(whole, brief, again, resume, architecture).network

    result = fitted.validation
    if not corpus.validation:
        log.info("No group has a text to spare, so nothing was validated.")
    elif not fitted.best_epoch:
        log.warning("No epoch did better in validation than the initial model, so that is kept.")
    if corpus.validation and result.merit < result.chance + NEAR_CHANCE * (1 - result.chance):
        log.warning(
            f"The validation {result.criterion} is {result.merit:.3f}, and chance is "
            f"{result.chance:.3f}. Check that the labels and the columns are the right ones."
        )
    if _keeps_threshold(corpus):
        log.info("With so few phrasings, the initial model's threshold and calibration are kept.")
    if corpus.validation and (off := [kind for kind in KINDS if kind not in result.checks]):
        log.info(
            "These checks for conflicts refused true matches of the validation data, and are "
            f"switched off: {', '.join(off)}. When serving, --checks sets them."
        )
    return fitted


def checkpoint_of(fitted: Fitted, corpus: Corpus, settings: Settings) -> Checkpoint:
    return Checkpoint(
        sizes=fitted.network.sizes,
        weights=dict(fitted.network.state_dict()),
        vocabulary=corpus.vocabulary,
        normalization=corpus.normalization,
        segmenter=corpus.segmenter,
        threshold=fitted.validation.threshold,
        calibration=fitted.validation.calibration,
        validation=fitted.validation.figures,
        settings=settings.record(),
        classes=corpus.classes,
        disabled_checks=[kind for kind in KINDS if kind not in fitted.validation.checks],
        int8_embedding=True,
    )


def _fit(
    corpus: Corpus, settings: Settings, folder: Path, resume: bool, architecture: Architecture
) -> Fitted:
    torch.manual_seed(settings.seed)
    network = architecture(_sizes(corpus, settings), DROPOUT[settings.task])
    composed = not (settings.recipe == "paper" or settings.freeze_vectors or corpus.initial)
    embedding = ComposedEmbedding(corpus.vocabulary, network.sizes.embedding, composed)
    network.embedding = embedding.requires_grad_(not settings.freeze_vectors)
    initialize(network, embedding, corpus, settings)
    kept = corpus.initial if _keeps_threshold(corpus) else None

    def validate(checks: Checks | None = ()) -> Validation:
        """The epochs are compared by the score alone. None has the checks chosen."""
        assert corpus.validation
        vectors = encode(network, corpus.validation.texts)
        if corpus.classes:
            return validate_classes(vectors, corpus.validation)
        threshold = kept.threshold if kept else None
        return validate_pairs(vectors, corpus.validation, settings.optimize, threshold, checks)

    batches, epochs, hyperparameters = _schedule(corpus, settings)
    loss = _loss(network, corpus, settings, batches.general)
    trainer = Trainer(network, loss, hyperparameters, folder, _identity(corpus, settings))
    unit = "texts" if corpus.grouped else "pairs"
    held_out = f" and validating on {len(corpus.validation):,}" if corpus.validation else ""
    held_out += " pairs" * bool(held_out and corpus.grouped and not corpus.classes)
    log.info(
        f"Training on {len(corpus.training):,} {unit}{held_out}, with "
        f"{len(corpus.vocabulary.tokens):,} tokens, on {trainer.device}."
    )
    if resume:
        trainer.resume()
    same_task = corpus.initial is not None and corpus.initial.classes == corpus.classes
    epochs = settings.epochs or epochs
    trainer.fit(batches, validate if corpus.validation else None, epochs, settings.seed, same_task)

    network.embedding = embedding.merged()
    off = corpus.initial.disabled_checks if corpus.initial else []
    inherited = Validation(checks=tuple(kind for kind in KINDS if kind not in off))
    result = validate(checks=None) if corpus.validation else inherited
    if kept:
        result.threshold, result.calibration = kept.threshold, kept.calibration
    return Fitted(network.cpu(), result, trainer.progress.best_epoch)


def _keeps_threshold(corpus: Corpus) -> bool:
    few = len(corpus.validation or ()) < LEAST_FOR_THRESHOLD
    return bool(corpus.initial and corpus.grouped and few and not corpus.classes)


def _sizes(corpus: Corpus, settings: Settings) -> Sizes:
    chosen = {"hidden": settings.hidden or Sizes.hidden}
    if corpus.initial:
        chosen = asdict(corpus.initial.sizes)
    elif corpus.vectors:
        chosen["embedding"] = len(next(iter(corpus.vectors.values())))
    if corpus.classes:
        chosen["dimension"] = len(corpus.classes)
    return Sizes(**chosen | {"vocabulary": corpus.vocabulary.size})


def _schedule(corpus: Corpus, settings: Settings) -> tuple[Batches, int, Hyperparameters]:
    """The batches, the default number of epochs, and the learning rates."""
    rows = corpus.training
    batches = Batches(rows, corpus.tokenizer, _within(BATCH_SIZES, len(rows) / 64))
    epochs = _within(EPOCHS, 120 / math.sqrt(len(batches)))
    scale = math.sqrt(batches.size / BATCH_SIZES[1])
    rate = scale * LEARNING_RATES[settings.task]
    if settings.recipe == "paper":
        rate /= 3 if corpus.initial else 1
        return batches, epochs, Hyperparameters(rate, rate)
    if not corpus.initial:
        batches.splitter = WordSplitter(corpus.vocabulary, corpus.tokenizer, rows.texts)
        word_rate = EMBEDDING_LEARNING_RATES["from a file" if corpus.vectors else "learned"]
        return batches, epochs, Hyperparameters(rate, scale * word_rate, EPSILON)

    batches.noise = NOISE
    if not corpus.classes:
        texts = [text for pair in everyday() for example in pair for text in example[2:]]
        chosen = dict.fromkeys(Random(0).sample(texts, GENERAL_TEXTS))
        batches.general = tokenized([Pair(text, "", None) for text in chosen], corpus.tokenizer, 1)
    if not corpus.grouped:
        rate, word_rate = PAIR_LEARNING_RATES
        return batches, epochs, Hyperparameters(scale * rate, scale * word_rate, EPSILON)
    batches.size, batches.token_dropout = GROUP_BATCH_SIZE, TOKEN_DROPOUT
    batches.repeats = _within((1, MOST_REPEATS), GROUP_EPOCH_TEXTS // len(rows))
    rate, word_rate = GROUP_LEARNING_RATES
    rate *= min(1, len(rows) / FULL_RATE_TEXTS)
    return batches, GROUP_EPOCHS, Hyperparameters(rate, word_rate, GROUP_EPSILON)


def _loss(
    network: Network, corpus: Corpus, settings: Settings, general: TokenizedRows | None
) -> nn.Module:
    rows = corpus.training
    loss: nn.Module
    if corpus.classes:
        return losses.Classification()
    if settings.recipe == "paper":
        loss = losses.Contrastive()
    elif corpus.grouped:
        loss = losses.CentreSoftmax(rows, encode(network, rows.texts))
    elif corpus.initial:
        loss = losses.LogisticAndRanking(rows, corpus.initial.threshold, PAIR_RANKING_WEIGHT)
    else:
        loss = losses.LogisticAndRanking(rows, 0.5, RANKING_WEIGHT)
    if corpus.teacher:
        targets = pca(corpus.teacher.encode(rows.strings), network.sizes.dimension)
        if corpus.initial:
            targets = targets @ procrustes(targets, encode(network, rows.texts))
        loss = losses.Distillation(loss, targets, TEACHER_WEIGHT[corpus.labelled], rehearsal=False)
    if general:
        weight = REHEARSAL_WEIGHT * HALF_REHEARSAL / (HALF_REHEARSAL + len(rows))
        loss = losses.Distillation(loss, encode(network, general.texts), weight, rehearsal=True)
    return loss


def _identity(corpus: Corpus, settings: Settings) -> dict[str, object]:
    """What must not change for a run to be resumed."""

    def digest(content: object) -> str:
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    parts = filter(None, (corpus.training, corpus.validation))
    return {
        **{k: v for k, v in settings.record().items() if k not in ("epochs", "optimize")},
        "data": digest([(p.strings, p.sides.tolist(), p.labels.tolist()) for p in parts]),
        "vocabulary": digest(vars(corpus.vocabulary)),
        "segmenter": corpus.segmenter and corpus.segmenter["sha256"],
    }


def _within(bounds: tuple[int, int], value: float) -> int:
    return min(max(math.ceil(value), bounds[0]), bounds[1])
