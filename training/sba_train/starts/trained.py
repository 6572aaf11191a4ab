"""The trained model that fine-tuning starts from."""

import logging
from pathlib import Path
from typing import NamedTuple

from sba_infer.bundle import BASE, Bundle, find_model
from sba_infer.errors import InputError
from sba_train.checkpoint import Checkpoint
from sba_train.network import Sizes
from sba_train.settings import NO_START, Settings

log = logging.getLogger(__name__)


class Start(NamedTuple):
    checkpoint: Checkpoint
    ready_made: bool


def choose_start(settings: Settings) -> Start | None:
    """The trained model to fine-tune, if any. One line says which."""
    if settings.from_nothing:
        log.info("Starting from nothing.")
        return None
    if settings.init is None and (option := _excludes_base(settings)):
        log.info(f"Starting from nothing, since {option} cannot go with {BASE}.")
        return None
    name = settings.init or Path(BASE)
    bundle = Bundle(name) if find_model(name).is_dir() else None
    checkpoint = Checkpoint.of_bundle(bundle) if bundle else Checkpoint.load(name)
    if checkpoint.classes and settings.task != "classify":
        raise InputError(f"{name} was trained with --task classify, so pass that too.")
    if settings.hidden not in (None, checkpoint.sizes.hidden):
        raise InputError(f"{name} has --hidden {checkpoint.sizes.hidden}, which is fixed.")
    log.info(
        f"Starting from {name}." + f" For no start, pass --init {NO_START}." * (not settings.init)
    )
    return Start(checkpoint, bool(bundle and bundle.ready_made))


def _excludes_base(settings: Settings) -> str | None:
    if settings.recipe == "paper":
        return "--recipe paper"
    if settings.vectors:
        return "--vectors"
    return None if settings.hidden in (None, Sizes.hidden) else f"--hidden {settings.hidden}"
