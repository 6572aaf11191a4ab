"""Every kind of supervision as pairs with labels from 0 to 1, for training and for validation."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_train.dataset.inputs import MATCH, texts_of
from sba_train.dataset.ragged import Integers
from sba_train.teacher import Teacher

LEAST_MATCHES = 4000  # small groups of texts are paired in this many ways, where there are so many
# Non-matches for each match, and the share of them with similar words. In use, most texts do not
# match, and a threshold chosen on fewer or easier ones would accept anything on the same topic.
VALIDATION_NEGATIVES = (4, 0.5)
COMPARISONS = 2e8  # bounds the search for similar texts
_TERM = re.compile(r"[a-z0-9]+|\w")


def scaled(data: Supervision, like: Supervision) -> Supervision:
    """With grades from 0 to 1: the lowest and the highest of `like`, if that is graded too."""
    if data.kind != "graded pairs":
        return data
    grades = [row.label or 0.0 for row in (like if like.kind == data.kind else data).rows]
    low, high = min(grades), max(grades)
    rows = [Pair(a, b, min(max(((y or 0) - low) / (high - low), 0), 1)) for a, b, y in data.rows]
    return Supervision(data.kind, rows)


def components(sides: Integers, count: int) -> Integers:
    """A number for each of `count` texts, shared by those that a chain of pairs connects."""
    links = sparse.coo_matrix((np.ones(len(sides)), tuple(sides.T)), shape=(count, count))
    numbers: Integers = connected_components(links, directed=False)[1]
    return numbers


def as_pairs(
    data: Supervision, seed: int, teacher: Teacher | None, training: Supervision | None = None
) -> list[Pair]:
    """With `training`, `data` is for validation, and also finds partners and negatives in that."""
    rng = np.random.default_rng([seed, 1] if training else seed)
    rows = data.rows + training.rows if training and training.kind == data.kind else data.rows
    if data.kind == "texts":
        assert teacher
        texts = list(dict.fromkeys(row.a for row in rows))
        return _by_teacher(texts, len({row.a for row in data.rows}), teacher, rng)
    if data.kind == "groups":
        return _from_groups(
            rows, len(data.rows), VALIDATION_NEGATIVES if training else (1, 0.5), rng
        )
    if data.kind == "matching pairs":
        texts = list(dict.fromkeys(texts_of(rows)))
        numbers = {text: number for number, text in enumerate(texts)}
        sides = np.array([(numbers[row.a], numbers[row.b]) for row in rows])
        # A similar text may well be an unlisted match, so training is not told that it is none.
        sampling = VALIDATION_NEGATIVES if training else (1, 0.0)
        return _with_negatives(
            texts, components(sides, len(texts)), sides[: len(data.rows)], sampling, rng
        )
    return data.rows


def _from_groups(
    rows: list[Pair], anchors: int, sampling: tuple[int, float], rng: np.random.Generator
) -> list[Pair]:
    """The first `anchors` rows are matched with others of their group."""
    members = defaultdict(list)
    for number, row in enumerate(rows):
        members[row.b].append(number)
    each = max(2, LEAST_MATCHES // anchors)
    matches = set()
    for number, row in enumerate(rows[:anchors]):
        group = members[row.b]
        for place in rng.choice(len(group), min(each + 1, len(group)), replace=False):
            if group[place] != number:
                matches.add((min(number, group[place]), max(number, group[place])))
    groups = np.array([members[row.b][0] for row in rows])
    sides = np.array(sorted(matches), np.int64).reshape(-1, 2)
    return _with_negatives([row.a for row in rows], groups, sides, sampling, rng)


def _with_negatives(
    texts: list[str],
    groups: Integers,
    matches: Integers,
    sampling: tuple[int, float],
    rng: np.random.Generator,
) -> list[Pair]:
    """Each match, and some texts of other groups. A share are hard: they have similar words."""
    negatives_each, hard = sampling
    anchors = np.repeat(matches[:, 0], negatives_each)
    negatives = rng.integers(len(texts), size=len(anchors))
    for _ in range(20):
        again = groups[negatives] == groups[anchors]
        negatives[again] = rng.integers(len(texts), size=again.sum())
    if (chosen := np.flatnonzero(rng.random(len(anchors)) < hard)).size:
        weights = _tf_idf(texts)
        negatives[chosen] = _nearest(
            lambda a, b: (weights[a] @ weights[b].T).toarray(), anchors[chosen], groups, 8, rng
        )
    return [Pair(texts[a], texts[b], 1.0) for a, b in matches] + [
        Pair(texts[a], texts[b], 0.0)
        for a, b in zip(anchors, negatives, strict=True)
        if groups[a] != groups[b]
    ]


def _by_teacher(
    texts: list[str], anchors: int, teacher: Teacher, rng: np.random.Generator
) -> list[Pair]:
    """Each of the first texts with its nearest other and a random one, graded by the teacher."""
    vectors = teacher.encode(texts)
    vectors -= vectors.mean(axis=0)  # some teachers score any two texts high
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    numbers = np.arange(len(texts))
    nearest = _nearest(lambda a, b: vectors[a] @ vectors[b].T, numbers[:anchors], numbers, 1, rng)
    first = np.tile(numbers[:anchors], 2)
    second = np.append(nearest, rng.integers(len(texts), size=anchors))
    first, second = first[first != second], second[first != second]
    scores = (vectors[first] * vectors[second]).sum(axis=1)
    # A match is what the teacher scores 0.8 or more; where nothing is so close, the closest tenth.
    close = min(0.8, float(np.quantile(scores, 0.9))) if scores.size else 0.8
    grades = np.clip(MATCH + 1e-6 + (scores - close), 0, 1).tolist()
    return [Pair(texts[a], texts[b], y) for a, b, y in zip(first, second, grades, strict=True)]


def _nearest(
    similarity: Callable[[Integers, Integers], Any],
    anchors: Integers,
    groups: Integers,
    among: int,
    rng: np.random.Generator,
) -> Integers:
    """For each anchor, one of the `among` most similar texts of other groups."""
    pool = rng.permutation(len(groups))[: max(int(COMPARISONS / len(anchors)), 1000)]
    among = min(among, len(pool))
    found = []
    for rows in np.array_split(anchors, len(anchors) * len(pool) // 10**7 + 1):
        scores = np.where(groups[rows, None] == groups[pool], -2, similarity(rows, pool))
        best = np.argpartition(-scores, among - 1, axis=1)[:, :among]
        found.append(pool[best[np.arange(len(rows)), rng.integers(among, size=len(rows))]])
    return np.concatenate(found)


def _tf_idf(texts: Sequence[str]) -> Any:
    """Of Latin words and of other characters, in rows of unit length."""
    columns: dict[str, int] = {}
    cells = [
        (row, columns.setdefault(term, len(columns)))
        for row, text in enumerate(texts)
        for term in dict.fromkeys(_TERM.findall(text.lower()) or [""])
    ]
    rows, terms = np.array(cells).T
    weights = np.log(1 + len(texts) / np.bincount(terms))[terms]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return sparse.csr_matrix((weights.astype(np.float32), (rows, terms)))
