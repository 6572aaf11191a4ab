"""Trains the small model behind the `checkpoint` and `bundle` fixtures, on the bundled examples.

Run `python -m tests.models.make` only when a test needs something that the stored one lacks.
"""

import shutil
from dataclasses import replace
from functools import partial
from unittest import mock

import sba_export
import sba_train
from sba_train.checkpoint import Checkpoint
from sba_train.examples import faq, faq_pairs
from sba_train.network import Sizes
from tests.made_up import MODELS

# This made-up pkuseg model has a dictionary of a few words, where the real one takes 12 MB.
PKUSEG = MODELS.parent / "promises/stored/3/pkuseg"

with (
    mock.patch("spacy_pkuseg.__path__", [str(PKUSEG)]),
    mock.patch("sba_train.recipe.Sizes", partial(Sizes, embedding=24, attention=16)),
):
    path, words = MODELS / "faq.pt", ["电动", "电动车在线", "C", "C++"]
    options = {"init": "none", "hidden": 24, "epochs": 6, "segmenter": PKUSEG, "user_dict": words}
    sba_train.train(faq_pairs(faq()[::2]), path, **options)
shutil.rmtree(MODELS / "faq.pt.run")
trained = Checkpoint.load(path)
replace(
    trained,
    segmenter=trained.segmenter | {"name": "made-up"},
    settings=trained.settings | {"segmenter": "made-up"},
).save(path)
sba_export.export(path)
