"""`train`. It imports PyTorch only when called, so that a plain install can list the command."""

import os
from dataclasses import dataclass
from pathlib import Path

from sba_infer.data import ReadOptions
from sba_infer.errors import InputError, require
from sba_infer.evaluation.metrics import Metrics
from sba_infer.storage import StrPath, as_path, unwritable_folder
from sba_train.dataset.inputs import Data, Words, load_data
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
    format: str | None = None,
    sheet: str | None = None,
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
    reading = ReadOptions(columns, encoding, skip_bad_rows, format, sheet)
    distils = teacher is not None
    training, files = load_data(data, "data", reading, task, distils)
    validation = None if valid is None else load_data(valid, "valid", reading, task, distils)[0]

    from sba_train.checkpoint import FORMAT
    from sba_train.dataset.corpus import prepare
    from sba_train.recipe import checkpoint_of, fit

    FORMAT.output.check(path)
    if folder := unwritable_folder(run_folder(path)):
        raise InputError(f"{folder} must be a writable folder, for the curves and for --resume.")
    corpus = prepare(training, validation, settings, stopwords, user_dict)
    checkpoint = checkpoint_of(fit(corpus, settings, run_folder(path), resume), corpus, settings)
    # The checkpoint holds words of these files, and so is as private as they are.
    sources = [*files, stopwords, user_dict, vectors, init]
    checkpoint.save(path, [as_path(p) for p in sources if isinstance(p, str | os.PathLike)])
    return Trained(path, None if corpus.classes else checkpoint.threshold, checkpoint.validation)


def run_folder(checkpoint: Path) -> Path:
    """Where a run keeps its TensorBoard curves, and the state that --resume reads."""
    return checkpoint.with_name(f"{checkpoint.name}.run")


def _name_or_folder(value: StrPath, name: str) -> str:
    return str(value if isinstance(value, str) else as_path(value, name).absolute())
