"""The steps from a folder of texts to base-2's checkpoint."""

import hashlib
import logging
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from sba_infer.bundle import Bundle
from sba_infer.conflicts import KINDS
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.calibration import validate_pairs
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.batches import tokenized
from sba_train.dataset.pairs import as_pairs
from sba_train.examples import Contrast, everyday
from sba_train.initialization.weights import extended_table, pass_words_through
from sba_train.loop import Hyperparameters, Trainer, encode
from sba_train.network import SBA, ComposedEmbedding, Sizes
from sba_train.pretrain.corpus import TRANSFORMERS, sample
from sba_train.pretrain.objective import PretrainingBatches, PretrainingLoss, Stage
from sba_train.pretrain.targets import PREDECESSOR, adjusted, targets

log = logging.getLogger(__name__)

PLAN = Path(__file__).with_name("base-2.toml")
HELD_OUT = 10  # one example in so many sets the calibration
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"


def pretrain(folder: Path, run: Path) -> Checkpoint:
    """`run` gets the curves and the state. The epochs that are found there are not done again."""
    plan, examples = tomllib.loads(PLAN.read_text(encoding="utf-8")), everyday()
    model = Checkpoint.of_bundle(Bundle(PREDECESSOR))
    vocabulary = _vocabulary(model.vocabulary, plan["dropped_words"])
    tokenizer = Tokenizer(vocabulary, model.normalization, None)

    pool = sample(folder, plan)
    for pair in (pair for number, pair in enumerate(examples) if number % HELD_OUT):
        rows = zip(pair[0][2:], pair[1][2:], strict=True)
        numbers = [pool.add([*row], plan["read_repeats"], TRANSFORMERS) for row in rows]
        pool.read["multilingual"].update(english for english, _ in numbers)
        pool.paraphrases |= zip(numbers[0], (each.paraphrase for each in pair), strict=True)
    for word in filter(str.isalpha, vocabulary.tokens):  # the texts lack many of the rare ones
        pool.add([word], 1)
    log.info(f"{len(pool.numbers):,} texts, and {len(vocabulary.tokens):,} tokens.")

    torch.manual_seed(0)
    network = SBA(Sizes(vocabulary.size, hidden=plan["hidden"], attention=plan["hidden"]))
    network.embedding = embedding = ComposedEmbedding(vocabulary, network.sizes.embedding, False)
    embedding.initialize(range(vocabulary.size), extended_table(model, vocabulary))
    pass_words_through(network)

    vectors = targets(pool, plan, network.sizes.dimension)
    for number, changes in enumerate(plan["stages"]):
        stage = Stage(**plan["stages"][0] | changes)
        rates = stage.learning_rate, stage.embedding_learning_rate, 0.0, stage.weight_decay
        identity = {
            "texts": hashlib.sha256(repr(pool.numbers).encode()).hexdigest(),
            "plan": plan | {"stages": plan["stages"][: number + 1], "threshold": None},
        }
        state = run / f"stage-{number + 1}"
        trainer = Trainer(network, PretrainingLoss(stage), Hyperparameters(*rates), state, identity)
        trainer.resume()
        wanted = adjusted(vectors, pool, tokenizer, stage.wording, stage.numbers)
        batches = PretrainingBatches(pool, wanted, vocabulary, tokenizer, stage)
        trainer.fit(batches, None, stage.epochs, seed=number)

    network.embedding = embedding.merged()
    weights = dict(network.cpu().state_dict())
    model = replace(model, weights=weights, vocabulary=vocabulary, int8_embedding=True)
    asked = (text for text, number in pool.numbers.items() if number in pool.read["english"])
    model = _with_typos(replace(model, sizes=network.sizes), asked, plan)
    model = replace(model, threshold=plan["threshold"], settings=plan)
    return _calibrated(model, [example for pair in examples[::HELD_OUT] for example in pair])


def _vocabulary(old: Vocabulary, dropped: int) -> Vocabulary:
    """base-1's tokens under rules 3, without its rarest long English words."""
    tokens = [unicodedata.normalize("NFD", token) for token in old.tokens]
    rare = set([t for t in tokens if t.isascii() and t.isalpha() and len(t) > 6][-dropped:])
    tokens = [token for token in tokens if token not in rare] + [CONTINUES + a for a in ACCENTS]
    return replace(old, tokens=tuple(dict.fromkeys(tokens)), buckets=512, rules=3)


def _with_typos(model: Checkpoint, texts: Iterable[str], plan: dict[str, Any]) -> Checkpoint:
    """Gives a common word's vector to its spellings with two neighbouring letters swapped.

    A tokenizer.json cannot state a rule for them, so each is a token. Rare words make room.
    """
    old = model.vocabulary
    ids = {token: i for i, token in enumerate(old.tokens, old.first_id)}
    counts = Counter(w for text in texts for w in re.findall("[a-z]{4,}", text.lower()) if w in ids)
    for word, _ in counts.most_common(plan["common_words"]):
        for i in range(1, len(word) - 1):
            ids.setdefault(word[:i] + word[i + 1] + word[i] + word[i + 2 :], ids[word])
    long = [t for t in old.tokens if t.isalpha() and len(t.encode()) > 6 and t not in counts]
    for word in long[-plan["words_for_typos"] :]:
        del ids[word]
    table = model.weights["embedding.weight"][[*range(old.first_id), *ids.values()]]
    return replace(
        model,
        sizes=replace(model.sizes, vocabulary=len(table)),
        weights=model.weights | {"embedding.weight": table},
        vocabulary=replace(old, tokens=tuple(ids)),
    )


def _calibrated(model: Checkpoint, examples: list[Contrast]) -> Checkpoint:
    """Sets paraphrases against near copies, texts with similar words, and random ones.

    The curve is then shifted to even odds at the threshold, as texts in use are harder than these.
    """
    matches = Supervision("matching pairs", [Pair(e.text, e.paraphrase, None) for e in examples])
    pairs = as_pairs(matches, 0, None, Supervision(matches.kind, []))
    tokenizer = Tokenizer(model.vocabulary, model.normalization, None)
    rows = tokenized(pairs + [Pair(e.text, e.near_copy, 0.0) for e in examples[::3]], tokenizer, 2)
    found = validate_pairs(encode(model.network(), rows.texts), rows, "f1", model.threshold, KINDS)
    found.calibration["intercept"] = -found.calibration["slope"] * model.threshold
    return replace(model, calibration=found.calibration, validation=found.figures)
