"""`train`: checks what it is given, and imports PyTorch only then."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sba_infer.bundle import StrPath, as_path
from sba_infer.errors import require
from sba_infer.metrics import Metrics
from sba_infer.publish import check_target
from sba_infer.tables import ReadOptions, read_words
from sba_infer.texts import blocks
from sba_infer.tokenizer import Vocabulary
from sba_train.pairs import Data, gather, split
from sba_train.settings import Settings

log = logging.getLogger(__name__)

Words = StrPath | Iterable[str] | None


@dataclass(frozen=True)
class Trained(os.PathLike[str]):
    """A checkpoint's path, with what it reached on the validation pairs."""

    path: Path
    threshold: float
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
    segmenter: StrPath = Settings.segmenter,
    user_dict: Words = None,
    stopwords: Words = None,
    min_count: int = Settings.min_count,
    hidden: int = Settings.hidden,
    max_tokens: int = Settings.max_tokens,
    optimize: str = Settings.optimize,
    columns: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
) -> Trained:
    """Trains a model and writes its checkpoint. The keywords are the options of `sba-train`.

    `data` and `valid` are a path, several paths, or rows of (text, text, label).
    `user_dict` and `stopwords` are a path or the words themselves.
    """
    path = as_path(out, "out")
    if not isinstance(segmenter, str):
        segmenter = str(as_path(segmenter, "segmenter").absolute())
    settings = Settings(seed, epochs, segmenter, min_count, hidden, max_tokens, optimize)
    blank = Vocabulary(
        max_tokens=settings.max_tokens,
        stop_words=_words(stopwords, "stopwords"),
        user_words=_words(user_dict, "user_dict"),
    )
    reading = ReadOptions(columns, encoding, skip_bad_rows)
    if valid is None:
        training, validation = split(gather(data, "data", reading, least=2), settings.seed)
    else:
        training = gather(data, "data", reading, least=1)
        validation = gather(valid, "valid", reading, least=1)

    for package in ("torch", "gensim", "tensorboard"):
        require(package, "train")
    from sba_train.checkpoint import is_checkpoint
    from sba_train.recipe import fit

    check_target(path, "a checkpoint of sba-train", is_checkpoint)
    checkpoint = fit(training, validation, blank, settings, run_folder(path), resume)
    checkpoint.save(path)
    return Trained(path, checkpoint.threshold, checkpoint.validation)


def run_folder(checkpoint: Path) -> Path:
    """Where a run keeps its TensorBoard curves, and the state that --resume reads."""
    return checkpoint.with_name(f"{checkpoint.name}.run")


def _words(source: Words, name: str) -> tuple[str, ...]:
    if isinstance(source, str | os.PathLike):
        source = read_words(source)
    given = () if source is None else source
    entries = dict.fromkeys(str(word).strip() for block in blocks(given, name) for word in block)
    if spaced := [entry for entry in entries if len(entry.split()) > 1]:
        log.warning(
            "%s: entries with a space can never match, since texts are first cut at spaces. "
            "Left out: %d, such as %r.",
            *(name, len(spaced), spaced[0]),
        )
    return tuple(entry for entry in entries if len(entry.split()) == 1)
