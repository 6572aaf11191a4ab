"""From a folder of texts to a checkpoint."""

import hashlib
import logging
import re
import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sba_infer.arrays import Floats
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.errors import require
from sba_infer.tokenizer import CONTINUES, NEWEST_RULES, Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.calibration import Validation, validate_pairs
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.batches import tokenized
from sba_train.dataset.pairs import as_pairs
from sba_train.examples import Contrast, everyday
from sba_train.loop import Hyperparameters, Trainer, encode
from sba_train.network import SBA, ComposedEmbedding, Network, Sizes
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.pretrain.corpus import ENGLISH, TextPool, sample
from sba_train.pretrain.near_copies import NearCopies
from sba_train.pretrain.objective import PretrainingBatches, PretrainingLoss, Stage
from sba_train.pretrain.targets import targets
from sba_train.starts.initialization import centred_basis, pass_words_through, scaled
from sba_train.vocabulary import MakeTokenizer, bare, characters, pieces, with_tokens

log = logging.getLogger(__name__)

PLAN = Path(__file__).with_name("base-1.toml")
TAUGHT = 111  # of the output's 127 degrees of freedom
HELD_OUT = 10  # one example in so many sets the threshold and the calibration
LONGEST_CHINESE_WORD = 4
# An LSTM does not learn to count zeros, so these are tokens.
ROUND_NUMBERS = (
    *(str(digit * 10**zeros) for digit in range(1, 10) for zeros in range(2, 6)),
    *(digit + unit for digit in "一二两三四五六七八九" for unit in "百千万"),
)
_NUMERAL = re.compile("[0-9]{3,}|[一{0}].*[{0}].*".replace("{0}", "零二两三四五六七八九十百千万"))


def pretrain(folder: Path, segmenter: str, run: Path) -> Checkpoint:
    """`run` gets the curves and each stage's state. What is found there is not done again."""
    plan = tomllib.loads(PLAN.read_text(encoding="utf-8"))
    corpus, examples = sample(folder, plan), everyday()
    training = [pair for number, pair in enumerate(examples) if number % HELD_OUT]
    for pair in training:
        corpus.add_example(pair)

    tables = pkuseg.tables(pkuseg.compiled(pkuseg.find(segmenter)))
    make = partial(Tokenizer, normalization=normalization_tables(), segmenter=tables)
    vocabulary = _add_tokens(corpus, plan["words"], make)
    tokenizers = make(vocabulary, segmenter=None), make(vocabulary)
    log.info(f"{len(corpus.numbers):,} texts, and {len(vocabulary.tokens):,} tokens.")
    vectors = targets(corpus, plan["teachers"], TAUGHT)
    words = {word: vectors[corpus.numbers[word]] for word in vocabulary.tokens if word.isalpha()}
    near_copies = NearCopies((e for pair in training for e in pair), words, tokenizers[1].words)

    of_tokens = vectors[[corpus.numbers[bare(token)] for token in vocabulary.tokens]]
    network, embedding = _initial_network(vocabulary, of_tokens)
    digest = hashlib.sha256(repr((corpus.numbers, vocabulary)).encode()).hexdigest()
    for number, changes in enumerate(plan["stages"], 1):
        log.info("Stage %d of %d.", number, len(plan["stages"]))
        stage = Stage(**plan["stages"][0] | changes)
        learning_rates = Hyperparameters(stage.learning_rate, stage.embedding_learning_rate)
        loss = PretrainingLoss(stage, TAUGHT, network.sizes.dimension)
        identity = {"texts": digest, "plan": plan}
        trainer = Trainer(network, loss, learning_rates, run / f"stage-{number}", identity)
        trainer.resume()
        batches = PretrainingBatches(corpus, vectors, vocabulary, tokenizers, near_copies, stage)
        trainer.fit(batches, None, stage.epochs, seed=number)

    network.embedding = embedding.merged()
    result = _validate(network, [e for pair in examples[::HELD_OUT] for e in pair], tokenizers[0])
    return Checkpoint(
        sizes=network.sizes,
        weights=dict(network.cpu().state_dict()),
        vocabulary=vocabulary,
        normalization=normalization_tables(),
        segmenter=None,
        threshold=result.threshold,
        calibration=result.calibration,
        validation=result.figures,
        settings=plan,
    )


def _add_tokens(corpus: TextPool, size: int, make: MakeTokenizer) -> Vocabulary:
    """Chooses the vocabulary, and adds each token to the corpus as a text of its own."""
    cut = make(Vocabulary(rules=NEWEST_RULES)).words
    english_words: Counter[str] = Counter()
    other_words: Counter[str] = Counter()
    for text, language in zip(corpus.numbers, corpus.languages, strict=True):
        (english_words if language == ENGLISH else other_words).update(cut(text))
    vocabulary = _vocabulary(english_words + other_words, size, make)
    for token in vocabulary.tokens:
        foreign = not token.isascii() or (token in other_words and token not in english_words)
        is_word = token.isalpha() and (len(token) > 1 or foreign)
        corpus.add(bare(token), "" if foreign else ENGLISH, repeats=int(is_word))
    return vocabulary


def _initial_network(vocabulary: Vocabulary, vectors: Floats) -> tuple[Network, ComposedEmbedding]:
    """Close to the average of its word vectors, which are the teachers' vectors of the tokens."""
    torch.manual_seed(0)
    network = SBA(Sizes(vocabulary.size))
    width = network.sizes.embedding
    network.embedding = embedding = ComposedEmbedding(vocabulary, width, composed=True)
    rows = scaled(vectors @ centred_basis(width)[:TAUGHT])
    embedding.initialize(range(vocabulary.first_id, vocabulary.size), rows)
    pass_words_through(network)
    return network, embedding


def _validate(network: Network, examples: list[Contrast], tokenizer: Tokenizer) -> Validation:
    """On paraphrases, against near copies, texts with similar words, and random ones.

    The paraphrases share few words on purpose, so the threshold for the best F1 on them would be
    too low for real pairs. It is where a match becomes more likely than not.
    """
    matches = Supervision("matching pairs", [Pair(e.text, e.paraphrase, None) for e in examples])
    pairs = as_pairs(matches, 0, None, Supervision(matches.kind, []))
    rows = tokenized(pairs + [Pair(e.text, e.near_copy, 0.0) for e in examples[::3]], tokenizer, 2)
    vectors = encode(network, rows.texts)
    slope, intercept = validate_pairs(vectors, rows, "f1").calibration.values()
    even_odds = float(np.clip(-intercept / slope, -1, 1)) if slope else None
    return validate_pairs(vectors, rows, "f1", even_odds)


def _vocabulary(words: Counter[str], size: int, make: MakeTokenizer) -> Vocabulary:
    def is_token(word: str, count: int) -> bool:
        if _NUMERAL.fullmatch(word):  # a number is told from another by its digits
            return False
        if has_chinese(word):
            return count > 2 and 1 < len(word) <= LONGEST_CHINESE_WORD
        return count > 1

    tokens = [word for word, count in words.most_common() if is_token(word, count)][:size]
    spelling = characters(words) | pieces(words)
    chinese = [char for char in spelling if has_chinese(char)]
    syllables = set(filter(str.isascii, require("pypinyin", "train").lazy_pinyin(chinese)))
    spelling |= syllables | {CONTINUES + syllable for syllable in syllables}
    return with_tokens(
        Vocabulary(rules=NEWEST_RULES), {*tokens, *spelling, *ROUND_NUMBERS}, words, make
    )
