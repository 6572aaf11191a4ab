"""The vector that each text is to get: four teachers' vectors, brought into one small space."""

import string
from typing import Any

import numpy as np
from scipy import sparse

from sba_infer import load
from sba_infer.arrays import Floats
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.tokenizer import Tokenizer
from sba_train.dataset.noise import chinese_numeral, english_numeral
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.pretrain.corpus import TextPool
from sba_train.pretrain.teacher import QuantizedTeacher
from sba_train.projection import centred_basis, pca, principal_axes, unit

PREDECESSOR = "base-1"
# base-1 keeps the meaning in this many directions of its output. It uses the rest to set near
# copies apart, which helps to grade pairs and does harm in a search.
MEANING = 111
TRANSFORMER_AXES = 192
NUMBER_AXES = 8
RIDGE = 1e-4


def targets(pool: TextPool, plan: dict[str, Any], size: int) -> Floats:
    """The PCA of the teachers' vectors, side by side. The plan gives each teacher's weight."""
    texts, model, weights = list(pool.numbers), load(PREDECESSOR), plan["weights"]
    own = model.encode(texts) @ centred_basis(model.dimension).T
    own[:, MEANING:] *= plan["details"]
    words = _bags_of_words(Ragged.tokenized(texts, model.pipeline.tokenizer))
    found = np.hstack([weights["predecessor"] * unit(own), weights["words"] * words])

    for role, name in plan["transformers"].items():
        numbers = np.array(sorted(pool.read[role]))
        read = QuantizedTeacher(name).encode([texts[number] for number in numbers])
        read -= read.mean(axis=0)
        read = unit(read @ principal_axes(read, TRANSFORMER_AXES))
        vectors = _ridge(found, numbers, read)
        vectors[numbers] = read
        found = np.hstack([found, weights[role] * vectors])

    found = pca(found, size, plan["whitening"])
    originals, translations = np.array(pool.translations).T
    found[translations] += plan["translated"] * (found[originals] - found[translations])
    return unit(found)


def adjusted(
    targets: Floats, pool: TextPool, tokenizer: Tokenizer, wording: float, numbers: float
) -> Floats:
    """The targets of a later stage. base-2.toml explains the two settings."""
    if wording:
        paraphrases = [pool.numbers[text] for text in pool.paraphrases.values()]
        changes = targets[[*pool.paraphrases]] - targets[paraphrases]
        _, sizes, axes = np.linalg.svd(changes, full_matrices=False)
        targets = unit(targets @ (axes.T * sizes**wording @ axes))
    if numbers:
        texts, table = Ragged.tokenized(pool.numbers, tokenizer), _number_codes(tokenizer)
        codes = _sums(texts, table, np.ones(len(table), np.float32))
        weakest = centred_basis(targets.shape[1])[-NUMBER_AXES:]  # of the principal components
        targets = unit(targets + numbers * codes @ weakest)
    return targets


def _number_codes(tokenizer: Tokenizer) -> Floats:
    """A random vector for each token that is a number, in digits or in words, and else zeros."""
    table, rng = np.zeros((tokenizer.size, NUMBER_AXES), np.float32), np.random.default_rng(0)
    for number in range(10_000):
        words = (english_numeral(number), chinese_numeral(number)) if number > 1 else ()
        code = rng.normal(size=NUMBER_AXES)
        for ids in map(tokenizer.spell, (str(number), *words)):
            if len(ids) == 1:
                table[ids] = code
    for digit in string.digits:  # as it continues a longer number
        table[tokenizer.spell(digit.rjust(12, "7"))[-1]] = rng.normal(size=NUMBER_AXES)
    return table


def _sums(texts: Ragged, table: Floats, weights: Floats) -> Floats:
    """Each text's weighted sum of its tokens' rows, at unit length."""
    rows = weights[texts.values], texts.values, np.append(0, texts.lengths.cumsum())
    return unit(sparse.csr_matrix(rows, (len(texts), len(table))) @ unit(table))


def _bags_of_words(texts: Ragged) -> Floats:
    """Each text's sum of base-1's word vectors, weighted by inverse document frequency."""
    table = Bundle(PREDECESSOR).tensors(WEIGHTS)["embedding"]
    counts = np.bincount(texts.values, minlength=len(table))
    weights = np.log(len(texts) / (counts + 1)).clip(0.5, 8).astype(np.float32)
    centred = table - np.average(table, axis=0, weights=counts > 0).astype(np.float32)
    return _sums(texts, centred, weights)


def _ridge(inputs: Floats, known: Integers, outputs: Floats) -> Floats:
    """Predicts for all of `inputs`, by ridge regression on the `known` rows."""
    mean = inputs[known].mean(axis=0)
    centred = inputs[known] - mean
    gram = centred.T @ centred + np.float32(RIDGE * len(known)) * np.eye(len(mean), dtype="f4")
    weights = np.linalg.solve(gram, centred.T @ outputs)
    predicted: Floats = inputs @ weights - mean @ weights
    return predicted
