"""Initialisation of the weights."""

import numpy as np
import torch
from torch import nn

from sba_infer.arrays import Floats
from sba_infer.errors import InputError, require
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.ragged import Ragged
from sba_train.embedding import SPREAD
from sba_train.network import Network
from sba_train.starts.teacher import Teacher

Rows = tuple[list[int], Floats]  # ids, and their vectors


def skip_gram(texts: Ragged, size: int, seed: int) -> Rows:
    word2vec = require("gensim.models", "train").Word2Vec  # slow to import, and seldom needed
    # One worker, because with more the result depends on how the threads interleave.
    sentences = [text.tolist() for text in texts]
    learned = word2vec(sentences, vector_size=size, sg=1, min_count=1, workers=1, seed=seed).wv
    return learned.index_to_key, learned.vectors


def from_file(vectors: dict[str, Floats], vocabulary: Vocabulary) -> Rows:
    known = {
        i: vectors[t] for i, t in enumerate(vocabulary.tokens, vocabulary.first_id) if t in vectors
    }
    if not known:
        raise InputError("No word of the training texts is among the --vectors.")
    return list(known), np.stack(list(known.values()))


def from_teacher(teacher: Teacher, vocabulary: Vocabulary, size: int) -> Rows:
    words = [token.removeprefix(CONTINUES) for token in vocabulary.tokens]
    return list(range(vocabulary.first_id, vocabulary.size)), pca(teacher.encode(words), size)


def from_checkpoint(start: Checkpoint, tokenizer: Tokenizer, vocabulary: Vocabulary) -> Rows:
    """A new word starts as the mean of the pieces that spelled it in the trained model."""
    table, old = start.weights["embedding.weight"].numpy(), start.vocabulary
    ids = {token: i for i, token in enumerate(old.tokens, old.first_id)}
    rows = [
        table[ids[token]]
        if token in ids
        else table[tokenizer.pieces(token.removeprefix(CONTINUES) or token)].mean(axis=0)
        for token in vocabulary.tokens
    ]
    return list(range(vocabulary.size)), np.vstack([table[: old.first_id], *rows])


def damp_top_components(vectors: Floats) -> Floats:
    """Centred, of equal length, and with the leading directions damped, at the scale of SPREAD.

    Raw skip-gram vectors, above all of a small corpus, lie close to a few directions.
    """
    left, strengths, right = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return scaled(unit(left * np.sqrt(strengths) @ right))


def scaled(vectors: Floats) -> Floats:
    return vectors * np.float32(SPREAD / max(vectors.std(), 1e-12))


def pca(vectors: Floats, size: int) -> Floats:
    """The principal components, as centred vectors of unit length, like the network's own."""
    centred = vectors - vectors.mean(axis=0)
    axes = principal_axes(centred, size - 1)
    return unit(centred @ (axes @ centred_basis(size)[: axes.shape[1]]))


def principal_axes(centred: Floats, count: int) -> Floats:
    axes: Floats = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return axes


def centred_basis(size: int) -> Floats:
    """Orthonormal rows, one fewer than `size`, that span the vectors whose mean is zero."""
    seeds = np.random.default_rng(0).normal(size=(size, size))
    seeds[:, 0] = 1
    return np.linalg.qr(seeds)[0][:, 1:].T.astype(np.float32)


def procrustes(source: Floats, target: Floats) -> Floats:
    """The rotation that brings the rows of `source` nearest to those of `target`."""
    left, _, right = np.linalg.svd(source.T @ target, full_matrices=False)
    rotation: Floats = left @ right
    return rotation


@torch.no_grad()
def pass_words_through(network: Network) -> None:
    """Starts the network as little more than an average of its word vectors.

    Texts with the same words then score high from the first step, and a few hundred pairs need
    not teach that. From PyTorch's own start, they leave it worse than TF-IDF.
    """
    for lstm in (module for module in network.modules() if isinstance(module, nn.LSTM)):
        inputs, recurrent, bias, second_bias = lstm.parameters()
        inputs.mul_(0.2)
        recurrent.mul_(0.2)
        nn.init.orthogonal_(inputs.chunk(4)[2])  # what a token writes into the cell
        bias.zero_()
        second_bias.zero_()
    if isinstance(dense := getattr(network, "dense", None), nn.Linear):
        nn.init.orthogonal_(dense.weight)
        dense.bias.zero_()


def unit(vectors: Floats) -> Floats:
    units: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return units
