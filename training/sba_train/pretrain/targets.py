"""The vector that each text is to get: the teachers' vectors, brought into one small space."""

import numpy as np

from sba_infer.arrays import Floats
from sba_train.dataset.ragged import Integers
from sba_train.pretrain.corpus import ENGLISH, TextPool
from sba_train.starts.initialization import principal_axes, procrustes, unit
from sba_train.starts.teacher import Teacher

WHITENING = 0.25  # the power of its variance that each principal component is divided by
REGRESSED = 0.4  # in other languages, the share that is predicted English, and not their own PCA
TRANSLATED = 0.5  # the share of a translation's target that is its English text's
RIDGE = 1e-4


def targets(corpus: TextPool, teachers: dict[str, str], size: int) -> Floats:
    """Rows of unit length. The space is the PCA of the two English teachers, side by side.

    "english" reads every English text, the slower "careful" some, and "multilingual" the others.
    """
    texts, is_english = list(corpus.numbers), np.array(corpus.languages) == ENGLISH
    english, foreign = np.flatnonzero(is_english), np.flatnonzero(~is_english)

    def encode(role: str, numbers: Integers) -> Floats:
        return Teacher(teachers[role]).encode([texts[number] for number in numbers])

    found = np.empty((len(texts), size), np.float32)
    quick, twice = encode("english", english), np.flatnonzero(np.isin(english, [*corpus.careful]))
    careful = _pca(np.hstack([quick[twice], encode("careful", english[twice])]), size)
    found[english] = _ridge(quick, twice, careful)
    found[english[twice]] = careful
    found[english] = unit(found[english])

    originals, translations = np.array(corpus.translations).T
    vectors, places = (
        encode("multilingual", foreign),
        np.asarray(foreign.searchsorted(translations)),
    )
    own = unit(_pca(vectors, size))
    own = own @ procrustes(own[places], found[originals])
    predicted = unit(_ridge(vectors, places, found[originals]))
    found[foreign] = unit(REGRESSED * predicted + (1 - REGRESSED) * own)
    found[translations] += TRANSLATED * (found[originals] - found[translations])
    return unit(found)


def _pca(vectors: Floats, size: int) -> Floats:
    centred = vectors - vectors.mean(axis=0)
    components: Floats = centred @ principal_axes(centred, size)
    components /= components.var(axis=0) ** WHITENING
    return components


def _ridge(inputs: Floats, known: Integers, outputs: Floats) -> Floats:
    """Predicts for all of `inputs`, by ridge regression on the `known` rows."""
    mean = inputs[known].mean(axis=0)
    centred = inputs[known] - mean
    gram = centred.T @ centred + np.float32(RIDGE * len(known)) * np.eye(len(mean), dtype="f4")
    weights = np.linalg.solve(gram, centred.T @ outputs)
    predicted: Floats = inputs @ weights - mean @ weights
    return predicted
