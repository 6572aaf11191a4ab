"""The vector that each text is to get: the teachers' vectors, brought into one small space."""

from collections.abc import Callable

import numpy as np

from sba_infer.arrays import Floats
from sba_train.dataset.ragged import Integers
from sba_train.pretrain.corpus import TextPool
from sba_train.starts.initialization import principal_axes, procrustes, unit
from sba_train.starts.teacher import Teacher

WHITENING = 0.25  # the power of its variance that each principal component is divided by
REGRESSED = 0.4  # in other languages, the share that is predicted English, and not their own PCA
TRANSLATED = 0.5  # the share of a translation's target that is its English text's
RIDGE = 1e-4

Map = Callable[[Floats], Floats]


def targets(corpus: TextPool, teachers: dict[str, Teacher], size: int) -> Floats:
    """Rows of unit length. The space is the PCA of the two English teachers, side by side.

    "english" reads every English text, the slower "careful" some, and "multilingual" the others.
    """
    texts, is_english = list(corpus.numbers), corpus.english()
    english, foreign = np.flatnonzero(is_english), np.flatnonzero(~is_english)

    def encode(role: str, numbers: Integers) -> Floats:
        return teachers[role].encode([texts[number] for number in numbers])

    found = np.empty((len(texts), size), np.float32)
    quick, twice = encode("english", english), np.isin(english, [*corpus.careful])
    both = np.hstack([quick[twice], encode("careful", english[twice])])
    careful = fit_pca(both, size)(both)
    found[english] = fit_regression(quick[twice], careful)(quick)
    found[english[twice]] = careful
    found[english] = unit(found[english])

    originals, translations = np.array(corpus.translations).T
    vectors, places = encode("multilingual", foreign), foreign.searchsorted(translations)
    own = unit(fit_pca(vectors, size)(vectors))
    own = own @ procrustes(own[places], found[originals])
    predicted = unit(fit_regression(vectors[places], found[originals])(vectors))
    found[foreign] = unit(REGRESSED * predicted + (1 - REGRESSED) * own)
    found[translations] += TRANSLATED * (found[originals] - found[translations])
    return unit(found)


def fit_pca(vectors: Floats, size: int) -> Map:
    mean = vectors.mean(axis=0)
    axes = principal_axes(vectors - mean, size)
    axes = axes / ((vectors - mean) @ axes).var(axis=0) ** WHITENING
    return lambda rows: rows @ axes - mean @ axes


def fit_regression(inputs: Floats, outputs: Floats) -> Map:
    mean = inputs.mean(axis=0)
    centred = inputs - mean
    gram = centred.T @ centred + np.float32(RIDGE * len(inputs)) * np.eye(len(mean), dtype="f4")
    weights = np.linalg.solve(gram, centred.T @ outputs)
    return lambda rows: rows @ weights - mean @ weights
