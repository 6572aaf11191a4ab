"""The demo's model, trained on the bundled examples."""

from pathlib import Path

from sba_export import export
from sba_infer.bundle import Bundle
from sba_infer.errors import FormatError
from sba_train import train
from sba_train.examples import faq, faq_pairs
from sba_train.pkuseg import cache_folder

EPOCHS = 3
HELD_OUT = 5  # one phrasing in this many; pairs of seen texts would flatter the threshold


def demo_path() -> Path:
    return cache_folder() / "demo" / "model.sba"


def train_demo(out: Path, segmenter: str = "auto") -> Path:
    phrasings = faq()
    seen = [phrasing for row, phrasing in enumerate(phrasings) if row % HELD_OUT]
    trained = train(
        faq_pairs(seen),
        out.with_suffix(".pt"),
        valid=faq_pairs(phrasings[::HELD_OUT]),
        epochs=EPOCHS,
        segmenter=segmenter,
    )
    return export(trained, out)


def demo_bundle() -> Bundle:
    try:
        return Bundle(demo_path())
    except FormatError:
        return Bundle(train_demo(demo_path()))
