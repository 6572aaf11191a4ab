"""The score below which a search has no match.

A query that is about something else still scores something with its best entry, and the more so
the larger and broader the index is. So the floor is measured: general texts of our own are searched
for, and few of them may reach it. docs/search.md has the figures.
"""

from importlib.resources import files

import numpy as np

from sba_infer.coverage import readable
from sba_infer.model import Model
from sba_infer.search.entries import State
from sba_infer.search.nearest import nearest

_TURNED_AWAY = 0.92  # The floor holds back this share of the general texts.
_LOWEST = 0.6  # It is at least this share of the threshold, under which any entry is unrelated.
_HIGHEST = 2 / 3  # It lies at most this far between the threshold and 1.


def choose_floor(model: Model, state: State) -> float:
    lines = files(__package__).joinpath("general_texts.txt").read_text("utf-8").splitlines()
    floors = []
    for in_english in (True, False):  # the index's own language scores higher, and so decides
        texts = tuple(text for text in lines if text.isascii() == in_english)
        if readable(model, texts).mean() < 0.5:
            continue
        pipeline = model.pipeline
        queries, _ = pipeline.backend.encode(*pipeline.tokenizer.ids(texts)[:2], False)
        found = nearest(queries, state.vectors, 1, -1, pipeline.threads, state.deleted)
        if best := [hits[0][1] for hits in found if hits]:
            floors.append(float(np.quantile(best, _TURNED_AWAY)))
    floor = max(_LOWEST * model.threshold, *floors) if floors else model.threshold
    floor = min(floor, model.threshold + _HIGHEST * (1 - model.threshold))
    return round(min(max(floor, -1), 1), 4)
