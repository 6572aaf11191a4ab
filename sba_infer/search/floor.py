"""The score below which a search has no match.

A query that the index cannot answer still scores something with its best entry, and the more so the
broader the index is and the more phrasings it has. So the floor is measured, with two kinds of such
queries: general texts of our own, and the index's own phrasings with their answer left out.
"""

from importlib.resources import files

import numpy as np

from sba_infer import conflicts
from sba_infer.coverage import readable
from sba_infer.model import Model
from sba_infer.search.entries import State
from sba_infer.search.metadata import ranker_of
from sba_infer.search.nearest import Ranker, nearest

_OFF_TOPIC = 0.92  # The floor holds back this share of the general texts,
_ON_TOPIC = 0.6  # and this share of the phrasings whose answer is left out.
_SAMPLE = 1000  # It tries at most this many phrasings,
_PRIOR = [-1.0] * 10  # and counts these with them, since a few alike ones prove little.
_LOWEST = 0.6  # It is at least this share of the threshold, under which any entry is unrelated.
_HIGHEST = 2 / 3  # It lies at most this far between the threshold and 1,
_HIGHEST_ON_TOPIC = 1 / 6  # or this far, if only the phrasings call for it.


def choose_floor(model: Model, state: State) -> float:
    floors, room = _off_topic_floors(model, state) or [model.threshold], 1 - model.threshold
    if (ranker := ranker_of(state)) and len(ranker.sizes) > 1:
        score = np.quantile(_scores_with_other_answers(model, state, ranker) + _PRIOR, _ON_TOPIC)
        floors.append(min(float(score), model.threshold + _HIGHEST_ON_TOPIC * room))
    floor = min(max(_LOWEST * model.threshold, *floors), model.threshold + _HIGHEST * room)
    return round(min(max(floor, -1), 1), 4)


def _off_topic_floors(model: Model, state: State) -> list[float]:
    """A floor for each language that the model reads. The index's own is the highest."""
    lines = files(__package__).joinpath("general_texts.txt").read_text("utf-8").splitlines()
    pipeline, floors = model.pipeline, []
    for in_english in (True, False):
        texts = tuple(text for text in lines if text.isascii() == in_english)
        if readable(model, texts).mean() < 0.5:
            continue
        queries, _ = pipeline.backend.encode(*pipeline.tokenizer.ids(texts)[:2], False)
        found = nearest(queries, state.vectors, 1, -1, pipeline.threads, state.deleted)
        if best := [hits[0][1] for hits in found if hits]:
            floors.append(float(np.quantile(best, _OFF_TOPIC)))
    return floors


def _scores_with_other_answers(model: Model, state: State, ranker: Ranker) -> list[float]:
    """Some phrasings' best scores outside their own answer.

    A pair that conflicts counts as -1: the check tells such entries apart, and no floor could.
    """
    answers, threads = ranker.answers, model.pipeline.threads
    rows = np.random.default_rng(0).permutation(np.flatnonzero(answers >= 0))[:_SAMPLE]
    found = nearest(state.vectors[rows], state.vectors, 2, -1, threads, state.deleted, answers)
    a, b, scores = [], [], []
    for row, hits in zip(rows.tolist(), found, strict=True):
        for other, score in [hit for hit in hits if answers[hit[0]] != answers[row]][:1]:
            a.append(state.entries[row].text)
            b.append(state.entries[other].text)
            scores.append(score)
    _, reasons = conflicts.decide(a, b, scores, model.threshold, model.checks, threads=threads)
    return [-1 if reason else score for score, reason in zip(scores, reasons, strict=True)]
