"""Chooses the model to fine-tune: a ready-made one, the user's own, or none."""

import logging
from pathlib import Path

from sba_infer.bundle import BASE, Bundle, find_model
from sba_infer.errors import InputError
from sba_train.checkpoint import Checkpoint
from sba_train.settings import NO_INIT, Settings

log = logging.getLogger(__name__)

READY_MADE_BY_WIDTH = {None: BASE, 64: "base-2", 128: "base-1"}


def initial_model(settings: Settings) -> Checkpoint | None:
    """The trained model to fine-tune, if any. One line says which."""
    if settings.from_scratch:
        log.info("Training from scratch.")
        return None
    if settings.init is None and (option := _excludes_ready_made(settings)):
        log.info(f"Training from scratch, since {option} cannot go with {BASE}.")
        return None
    name = settings.init or Path(READY_MADE_BY_WIDTH[settings.hidden])
    is_bundle = find_model(name).is_dir()
    checkpoint = Checkpoint.of_bundle(Bundle(name)) if is_bundle else Checkpoint.load(name)
    if checkpoint.classes and settings.task != "classify":
        raise InputError(f"{name} was trained with --task classify, so pass that too.")
    if settings.hidden not in (None, checkpoint.sizes.hidden):
        raise InputError(f"{name} has --hidden {checkpoint.sizes.hidden}, which is fixed.")
    hint = "" if settings.init else f" To train from scratch, pass --init {NO_INIT}."
    log.info(f"Fine-tuning {name}.{hint}")
    return checkpoint


def _excludes_ready_made(settings: Settings) -> str | None:
    if settings.recipe == "paper":
        return "--recipe paper"
    if settings.vectors:
        return "--vectors"
    return None if settings.hidden in READY_MADE_BY_WIDTH else f"--hidden {settings.hidden}"
