"""The vector that each text is to get: three teachers' vectors, brought into one small space."""

from typing import Any

import numpy as np
from scipy import sparse

from sba_infer import load
from sba_infer.arrays import Floats
from sba_infer.bundle import WEIGHTS, Bundle
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.pretrain.corpus import TextPool
from sba_train.pretrain.teacher import QuantizedTeacher
from sba_train.projection import centred_basis, pca, principal_axes, unit

PREDECESSOR = "base-1"
# base-1 keeps the meaning in this many directions of its output. It uses the rest to set near
# copies apart, which does harm in a search.
MEANING = 111
TRANSFORMER_AXES = 192
TRANSLATED = 0.5  # the share of a translation's target that is its English text's
RIDGE = 1e-4


def targets(pool: TextPool, plan: dict[str, Any], size: int) -> Floats:
    """The PCA of the teachers' vectors, side by side. The plan gives each teacher's weight."""
    texts, taught = list(pool.numbers), np.array(sorted(pool.taught))
    model, weights = load(PREDECESSOR), plan["weights"]
    meaning = unit(model.encode(texts) @ centred_basis(model.dimension)[:MEANING].T)
    words = _bags_of_words(Ragged.tokenized(texts, model.pipeline.tokenizer))
    quick = np.hstack([weights["predecessor"] * meaning, weights["words"] * words])

    read = QuantizedTeacher(plan["transformer"]).encode([texts[number] for number in taught])
    read -= read.mean(axis=0)
    read = unit(read @ principal_axes(read, TRANSFORMER_AXES))
    transformer = _ridge(quick, taught, read)
    transformer[taught] = read

    found = pca(np.hstack([quick, weights["transformer"] * transformer]), size, plan["whitening"])
    originals, translations = np.array(pool.translations).T
    found[translations] += TRANSLATED * (found[originals] - found[translations])
    return unit(found)


def _bags_of_words(texts: Ragged) -> Floats:
    """Each text's sum of base-1's word vectors, weighted by inverse document frequency."""
    table = Bundle(PREDECESSOR).tensors(WEIGHTS)["embedding"]
    counts = np.bincount(texts.values, minlength=len(table))
    weights = np.log(len(texts) / (counts + 1)).clip(0.5, 8).astype(np.float32)
    rows = (weights[texts.values], texts.values, np.append(0, texts.lengths.cumsum()))
    centred = table - np.average(table, axis=0, weights=counts > 0).astype(np.float32)
    return unit(sparse.csr_matrix(rows, (len(texts), len(table))) @ unit(centred))


def _ridge(inputs: Floats, known: Integers, outputs: Floats) -> Floats:
    """Predicts for all of `inputs`, by ridge regression on the `known` rows."""
    mean = inputs[known].mean(axis=0)
    centred = inputs[known] - mean
    gram = centred.T @ centred + np.float32(RIDGE * len(known)) * np.eye(len(mean), dtype="f4")
    weights = np.linalg.solve(gram, centred.T @ outputs)
    predicted: Floats = inputs @ weights - mean @ weights
    return predicted
