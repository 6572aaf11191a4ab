"""The demo's model, trained on the bundled examples."""

from pathlib import Path

from sba_export import export
from sba_infer.bundle import Bundle
from sba_infer.errors import FormatError
from sba_train import train
from sba_train.examples import faq
from sba_train.pkuseg import cache_folder

EPOCHS = 3  # fewer than the default, to finish within two minutes on a slow machine


def demo_path() -> Path:
    return cache_folder() / "demo" / "model.sba"


def train_demo(out: Path, segmenter: str = "auto") -> Path:
    groups = [(phrasing.text, f"{phrasing.language} {phrasing.intent}") for phrasing in faq()]
    trained = train(groups, out.with_suffix(".pt"), epochs=EPOCHS, segmenter=segmenter)
    return export(trained, out)


def demo_bundle() -> Bundle:
    try:
        return Bundle(demo_path())
    except FormatError:
        return Bundle(train_demo(demo_path()))
