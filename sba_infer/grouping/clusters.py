"""Clustering: groups of texts that ask the same thing, each with its most typical phrasing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.coverage import check_coverage
from sba_infer.grouping.linkage import Rows, average_linkage
from sba_infer.model import Model
from sba_infer.search import arguments

THRESHOLD = 0.21  # docs/clustering.md has the measurements
_PRIOR = 10  # texts. The mean of fewer says little about their topic, so less of it is taken out
_WORDS = 0.4  # the share of two texts' similarity that their rare words decide
_SKETCH = 128  # dimensions, into which all tokens are hashed


@dataclass(frozen=True)
class Cluster:
    text: str  # the most typical phrasing
    count: int
    phrasings: list[str]  # its distinct texts, the most typical first
    positions: list[int]


class Clustering(NamedTuple):
    labels: list[int]  # each text's position in `clusters`, or -1 if it has no tokens
    clusters: list[Cluster]


def cluster(model: Model, texts: Iterable[str], threshold: float | None = None) -> Clustering:
    """Groups the texts that ask the same thing, and gives the largest group first.

    Two groups are joined if their texts' mean similarity reaches `threshold`. That goes by the
    vectors, less what all the texts have in common, and by shared rare words. A higher threshold
    gives more and tighter groups.
    """
    arguments.check_model(model)
    least = arguments.checked_score(THRESHOLD if threshold is None else threshold, "threshold")
    given, firsts = arguments.many_texts(texts), dict[str, int]()
    check_coverage(model, tuple(given))
    first_of = [firsts.setdefault(" ".join(t.lower().split()), n) for n, t in enumerate(given)]
    rows, row_of, repeats = np.unique(np.array(first_of, int), False, True, True)
    distinct = [given[n] for n in rows.tolist()]
    vectors = model.encode(distinct)
    usable = np.flatnonzero(vectors.any(axis=1))
    if not len(usable):
        return Clustering([-1] * len(given), [])
    vectors, counts = vectors[usable], repeats[usable].astype(np.float32)

    words = _tf_idf(model, [distinct[row] for row in usable.tolist()])
    features = np.hstack([(1 - _WORDS) ** 0.5 * _without_topic(vectors), _WORDS**0.5 * words])
    groups = average_linkage(features, counts, least)
    # Texts that all ask one thing have it in common, so groups that match as they are get joined.
    groups = average_linkage(*_means(vectors, counts, groups), max(least, model.threshold))[groups]
    means, sizes = _means(vectors, counts, groups)
    groups_by_size = np.argsort(-sizes, kind="stable")
    labels = np.full(len(distinct), -1)
    labels[usable] = np.argsort(groups_by_size)[groups]

    members: list[tuple[list[str], list[int]]] = [([], []) for _ in sizes]
    typicality = np.einsum("ij,ij->i", vectors, means[groups]).round(5)  # ties go to the earlier
    for row in usable[np.argsort(-typicality, kind="stable")].tolist():
        members[labels[row]][0].append(distinct[row])
    for position in np.flatnonzero((labels := labels[row_of]) >= 0).tolist():
        members[labels[position]][1].append(position)
    clusters = [Cluster(found[0], len(places), found, places) for found, places in members]
    return Clustering(labels.tolist(), clusters)


def _without_topic(vectors: Floats) -> Floats:
    """Subtracts the mean vector, so that one threshold suits a narrow topic and a wide one."""
    centred: Floats = vectors - vectors.sum(axis=0) / (len(vectors) + _PRIOR)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    return centred


def _tf_idf(model: Model, texts: list[str]) -> Floats:
    """Returns short vectors whose dot products are about the texts' TF-IDF cosines."""
    ids, lengths, _ = model.pipeline.tokenizer.ids(tuple(texts), model.pipeline.threads)
    rows = np.arange(len(texts)).repeat(lengths)
    _, tokens, uses = np.unique(ids, return_inverse=True, return_counts=True)
    weights = np.log1p(len(texts) / uses)[tokens]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    # A token that is used once is shared by no texts, and would only add noise.
    signs = np.random.default_rng(0).choice((-1, 1), len(uses)) * (uses > 1)
    places = np.argsort(np.argsort(-uses, kind="stable")) % _SKETCH
    sketch = np.zeros((len(texts), _SKETCH), np.float32)
    np.add.at(sketch, (rows, places[tokens]), (weights * signs[tokens]).astype(np.float32))
    sketch -= sketch.sum(axis=0) / (len(texts) + _PRIOR)
    return sketch


def _means(vectors: Floats, counts: Floats, groups: Rows) -> tuple[Floats, Floats]:
    """Returns each group's mean vector, and its number of texts."""
    sizes = np.bincount(groups, counts).astype(np.float32)
    sums = np.stack([np.bincount(groups, counts * column) for column in vectors.T], axis=1)
    return sums.astype(np.float32) / sizes[:, None], sizes
