"""Gives a network its weights before training."""

import logging

import numpy as np
import torch
from torch import nn

from sba_infer.arrays import Floats
from sba_infer.errors import InputError, require
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.corpus import Corpus
from sba_train.network import EMBEDDING_STD, ComposedEmbedding, Network
from sba_train.projection import pca, unit
from sba_train.settings import Settings
from sba_train.vocabulary import bare

log = logging.getLogger(__name__)

LEAST_FOR_SKIP_GRAM = 100_000  # tokens; from fewer, it does worse than random vectors


@torch.no_grad()
def initialize(
    network: Network, embedding: ComposedEmbedding, corpus: Corpus, settings: Settings
) -> None:
    vocabulary, texts = corpus.vocabulary, corpus.training.texts
    size, paper = embedding.own.shape[1], settings.recipe == "paper"
    if trained := corpus.initial:
        embedding.initialize(range(vocabulary.size), extended_table(trained, vocabulary))
        new_head = corpus.classes and not trained.classes
        for name, value in trained.weights.items():
            if name.startswith("bilstm.") or not (new_head or name.startswith("embedding.")):
                network.get_parameter(name)[: len(value)] = value  # new classes come last
        return

    if not paper:
        pass_words_through(network)
    tokens = dict(enumerate(vocabulary.tokens, vocabulary.first_id))
    if corpus.vectors is not None:
        if not (ids := [i for i, token in tokens.items() if token in corpus.vectors]):
            raise InputError("No word of the training texts is among the --vectors.")
        log.info(f"{len(ids):,} of the tokens are initialised from {settings.vectors}.")
        vectors = np.stack([corpus.vectors[tokens[i]] for i in ids])
        embedding.initialize(ids, vectors if paper or settings.freeze_vectors else scaled(vectors))
    elif corpus.teacher:
        vectors = corpus.teacher.encode([t.removeprefix(CONTINUES) for t in vocabulary.tokens])
        embedding.initialize(tokens, damp_top_components(pca(vectors, size)))
    elif paper or settings.freeze_vectors or len(texts.values) >= LEAST_FOR_SKIP_GRAM:
        word2vec = require("gensim.models", "train").Word2Vec  # slow to import, and seldom needed
        sentences, seed = [text.tolist() for text in texts], settings.seed
        # One worker, because with more the result depends on how the threads interleave.
        learned = word2vec(sentences, vector_size=size, sg=1, min_count=1, workers=1, seed=seed).wv
        vectors = learned.vectors if paper else damp_top_components(learned.vectors)
        embedding.initialize(learned.index_to_key, vectors, alone=False)


def extended_table(trained: Checkpoint, vocabulary: Vocabulary) -> Floats:
    """The trained model's word vectors. A new word gets the mean of the pieces that spelled it."""
    table, old = trained.weights["embedding.weight"].numpy(), trained.vocabulary
    pieces = Tokenizer(old, trained.normalization, None).pieces
    ids = {token: i for i, token in enumerate(old.tokens, old.first_id)}
    rows = [
        table[ids[token]] if token in ids else table[pieces(bare(token))].mean(axis=0)
        for token in vocabulary.tokens
    ]
    return np.vstack([table[: vocabulary.first_id], *rows])


def damp_top_components(vectors: Floats) -> Floats:
    """Centred, of equal length, and with the leading directions damped, at the initial scale.

    Raw skip-gram vectors, above all of a small corpus, lie close to a few directions.
    """
    left, strengths, right = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return scaled(unit(left * np.sqrt(strengths) @ right))


def scaled(vectors: Floats) -> Floats:
    return vectors * np.float32(EMBEDDING_STD / max(vectors.std(), 1e-12))


@torch.no_grad()
def pass_words_through(network: Network) -> None:
    """Initialises the network as little more than an average of its word vectors.

    Texts with the same words then score high from the first step, and a few hundred pairs need
    not teach that. From PyTorch's own initialisation, they leave it worse than TF-IDF.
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
