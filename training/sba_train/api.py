"""`train`. It imports PyTorch only when called, so that a plain install can list the command."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from sba_infer.data import ReadOptions
from sba_infer.errors import InputError, require
from sba_infer.evaluation.metrics import Metrics
from sba_infer.storage import StrPath, as_path, unwritable_folder
from sba_infer.tokenizer import NEWEST_RULES, Vocabulary
from sba_train.dataset.given import Data, Words, gather, usual_stop_words, word_list
from sba_train.settings import Settings


@dataclass(frozen=True)
class Trained(os.PathLike[str]):
    """A checkpoint's path, with what it reached on the validation data."""

    path: Path
    threshold: float | None  # a classifier has none
    metrics: Metrics

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    data: Data,
    out: StrPath = "model.pt",
    *,
    valid: Data | None = None,
    seed: int = Settings.seed,
    epochs: int | None = None,
    resume: bool = False,
    task: str = Settings.task,
    recipe: str = Settings.recipe,
    teacher: StrPath | None = None,
    segmenter: StrPath = Settings.segmenter,
    user_dict: Words = None,
    stopwords: Words = None,
    min_count: int | None = None,
    vectors: StrPath | None = None,
    freeze_vectors: bool = False,
    hidden: int | None = None,
    max_tokens: int | None = None,
    init: StrPath | None = None,
    optimize: str = Settings.optimize,
    columns: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
) -> Trained:
    """Trains a model and writes its checkpoint. The keywords are the options of `sba-train`.

    `data` and `valid` are a path, several paths, or rows: (text, text, label), (text, text),
    (text, group) or (text,). `user_dict` and `stopwords` are a path or the words themselves.
    `init` is a checkpoint, a bundle or "none", and by default the ready-made model.
    """
    path = as_path(out, "out")
    settings = Settings(
        task=task,
        recipe=recipe,
        seed=seed,
        epochs=epochs,
        segmenter=_name_or_folder(segmenter, "segmenter"),
        min_count=min_count,
        hidden=hidden,
        max_tokens=max_tokens,
        optimize=optimize,
        teacher=None if teacher is None else _name_or_folder(teacher, "teacher"),
        vectors=None if vectors is None else as_path(vectors, "vectors"),
        freeze_vectors=bool(freeze_vectors),
        init=None if init is None else as_path(init, "init"),
    )
    for package in ("torch", "tensorboard"):
        require(package, "train")
    reading = ReadOptions(columns, encoding, skip_bad_rows)
    given = gather(data, "data", reading, task, teacher is not None)
    held_out = None if valid is None else gather(valid, "valid", reading, task, teacher is not None)

    from sba_train.checkpoint import FORMAT
    from sba_train.dataset.corpus import prepare
    from sba_train.recipe import checkpoint_of, fit
    from sba_train.starts.trained import choose_start

    FORMAT.output.check(path)
    if folder := unwritable_folder(run_folder(path)):
        raise InputError(f"{folder} must be a writable folder, for the curves and for --resume.")
    start = choose_start(settings)
    blank = blank_vocabulary(settings, stopwords, user_dict, start and start.checkpoint.vocabulary)
    corpus = prepare(given, held_out, blank, settings, start)
    checkpoint = checkpoint_of(fit(corpus, settings, run_folder(path), resume), corpus, settings)
    checkpoint.save(path)
    return Trained(path, None if corpus.classes else checkpoint.threshold, checkpoint.validation)


def run_folder(checkpoint: Path) -> Path:
    """Where a run keeps its TensorBoard curves, and the state that --resume reads."""
    return checkpoint.with_name(f"{checkpoint.name}.run")


def blank_vocabulary(
    settings: Settings,
    stopwords: Words = None,
    user_dict: Words = None,
    trained: Vocabulary | None = None,
) -> Vocabulary:
    """The tokenizer's settings. A trained model's tokens and word lists are kept and added to."""
    # The paper removes stop words and rare words. Att-BiLSTM's does not.
    removes = settings.recipe == "paper" and settings.task == "similarity"
    base = trained or Vocabulary(drop_unknown=removes, rules=NEWEST_RULES)
    if removes and not trained and stopwords is None:
        stopwords = usual_stop_words()
    return replace(
        base,
        max_tokens=settings.max_tokens or base.max_tokens,
        stop_words=tuple(dict.fromkeys(base.stop_words + word_list(stopwords, "stopwords"))),
        user_words=tuple(dict.fromkeys(base.user_words + word_list(user_dict, "user_dict"))),
    )


def _name_or_folder(given: StrPath, name: str) -> str:
    return str(given if isinstance(given, str) else as_path(given, name).absolute())
