"""The steps from a folder of texts to base-2's checkpoint."""

import hashlib
import logging
import tomllib
import unicodedata
from dataclasses import replace
from pathlib import Path

import torch

from sba_infer.bundle import Bundle
from sba_infer.conflicts import KINDS
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.calibration import Validation, validate_pairs
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.batches import tokenized
from sba_train.dataset.pairs import as_pairs
from sba_train.examples import Contrast, everyday
from sba_train.initialization.weights import extended_table, pass_words_through
from sba_train.loop import Hyperparameters, Trainer, encode
from sba_train.network import SBA, ComposedEmbedding, Network, Sizes
from sba_train.pretrain.corpus import sample
from sba_train.pretrain.objective import PretrainingBatches, PretrainingLoss
from sba_train.pretrain.targets import PREDECESSOR, targets

log = logging.getLogger(__name__)

PLAN = Path(__file__).with_name("base-2.toml")
HELD_OUT = 10  # one example in so many sets the threshold and the calibration
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def pretrain(folder: Path, run: Path) -> Checkpoint:
    """`run` gets the curves and the state. The epochs that are found there are not done again."""
    plan, examples = tomllib.loads(PLAN.read_text(encoding="utf-8")), everyday()
    predecessor = Checkpoint.of_bundle(Bundle(PREDECESSOR))
    vocabulary = _vocabulary(predecessor.vocabulary, plan["dropped_words"])
    tokenizer = Tokenizer(vocabulary, predecessor.normalization, None)

    pool = sample(folder, plan)
    for english, chinese in (pair for number, pair in enumerate(examples) if number % HELD_OUT):
        rows = zip(english[2:], chinese[2:], strict=True)
        numbers = [pool.add([*row], plan["taught_repeats"], taught=True) for row in rows]
        pool.paraphrases |= zip(numbers[0], (english.paraphrase, chinese.paraphrase), strict=True)
    for word in filter(str.isalpha, vocabulary.tokens):  # the texts lack many of the rare ones
        pool.add([word], 1, taught=False)
    log.info(f"{len(pool.numbers):,} texts, and {len(vocabulary.tokens):,} tokens.")

    torch.manual_seed(0)
    network = SBA(Sizes(vocabulary.size, hidden=plan["hidden"], attention=plan["hidden"]))
    network.embedding = embedding = ComposedEmbedding(vocabulary, network.sizes.embedding, False)
    embedding.initialize(range(vocabulary.size), extended_table(predecessor, vocabulary))
    pass_words_through(network)

    rates = Hyperparameters(
        plan["learning_rate"], plan["embedding_learning_rate"], weight_decay=plan["weight_decay"]
    )
    identity = {"texts": hashlib.sha256(repr(pool.numbers).encode()).hexdigest(), "plan": plan}
    loss = PretrainingLoss(plan["ranking"], plan["paraphrase"])
    trainer = Trainer(network, loss, rates, run, identity)
    trainer.resume()
    if trainer.progress.epoch < plan["epochs"]:
        vectors = targets(pool, plan, network.sizes.dimension)
        batches = PretrainingBatches(pool, vectors, vocabulary, tokenizer, plan["noise"])
        trainer.fit(batches, None, plan["epochs"], seed=0)

    network.embedding = embedding.merged()
    result = _validate(network, [e for pair in examples[::HELD_OUT] for e in pair], tokenizer)
    return replace(
        predecessor,
        sizes=network.sizes,
        weights=dict(network.cpu().state_dict()),
        vocabulary=vocabulary,
        threshold=result.threshold,
        calibration=result.calibration,
        validation=result.figures,
        settings=plan,
        int8_embedding=True,
    )


def _vocabulary(old: Vocabulary, dropped: int) -> Vocabulary:
    """base-1's tokens under rules 3, without its rarest long English words."""
    tokens = [unicodedata.normalize("NFD", token) for token in old.tokens]
    rare = set([t for t in tokens if t.isascii() and t.isalpha() and len(t) > 6][-dropped:])
    tokens = [token for token in tokens if token not in rare] + [CONTINUES + a for a in ACCENTS]
    return replace(old, tokens=tuple(dict.fromkeys(tokens)), buckets=512, rules=3)


def _validate(network: Network, examples: list[Contrast], tokenizer: Tokenizer) -> Validation:
    """Sets paraphrases against near copies, texts with similar words, and random ones."""
    matches = Supervision("matching pairs", [Pair(e.text, e.paraphrase, None) for e in examples])
    pairs = as_pairs(matches, 0, None, Supervision(matches.kind, []))
    rows = tokenized(pairs + [Pair(e.text, e.near_copy, 0.0) for e in examples[::3]], tokenizer, 2)
    return validate_pairs(encode(network, rows.texts), rows, "accuracy", checks=KINDS)
