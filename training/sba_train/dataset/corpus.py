"""The training and validation rows as token ids, with the tokenizer that is made for them."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from sba_infer.arrays import Floats, Tensors
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.errors import InputError, require
from sba_infer.tokenizer import NEWEST_RULES, Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.checkpoint import Checkpoint
from sba_train.dataset import pairs
from sba_train.dataset.batches import TokenizedRows, distinct_texts, tokenized
from sba_train.dataset.inputs import Words, is_match, word_list
from sba_train.initialization.initial_model import initial_model
from sba_train.initialization.word_vectors import read_vectors
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.settings import Settings
from sba_train.teacher import Teacher
from sba_train.vocabulary import extended_vocabulary, new_vocabulary, word_counts

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1
FEW_HELD_OUT = 200  # where the share is fewer rows, it is too noisy, and up to twice it is taken
MOST_HELD_OUT = 10_000  # more would only be missed in training
FEW_TEXTS = 5000  # up to this many in groups, the held-out ones are too valuable to leave unused
LONGEST_NAME = 60  # bytes of UTF-8
MOST_GROUPS = 5000  # more are learned as pairs, since each step scores every group's centre


@dataclass
class Corpus:
    training: TokenizedRows
    validation: TokenizedRows | None  # none if no group has a text to spare
    everything: TokenizedRows | None  # both, where it pays to train again on them
    labelled: bool  # by people, and not by the teacher
    classes: list[str]  # a classifier's, the most frequent first
    grouped: bool  # whether a row is a text and the number of its group, and not a pair
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    normalization: Tensors
    segmenter: dict[str, str] | None
    teacher: Teacher | None
    vectors: dict[str, Floats] | None
    initial: Checkpoint | None  # the model that is fine-tuned


def prepare(
    data: Supervision,
    valid: Supervision | None,
    settings: Settings,
    stopwords: Words = None,
    user_dict: Words = None,
) -> Corpus:
    trained = initial_model(settings)
    blank = _blank_vocabulary(settings, stopwords, user_dict, trained)
    teacher = Teacher(settings.teacher) if settings.teacher else None
    classes = _classes(data, trained) if settings.task == "classify" else []
    groups = classes or _groups(data, settings, trained)
    kept, held = hold_out(data, valid, settings.seed)
    training = _numbered(kept, groups) if groups else pairs.as_pairs(kept, settings.seed, teacher)
    if classes or not held.rows:
        validation = _numbered(held, classes)
    else:
        validation = pairs.as_pairs(held, settings.seed, teacher, kept)
        validation = validation if len(set(map(is_match, validation))) == 2 else []
    if not validation and valid:
        raise InputError("The validation data gives only one class: it needs matches and not.")
    if not training or not (validation or (groups and trained)):
        raise InputError(
            "There are too few pairs or texts to set some aside for validation, which needs both "
            "matches and non-matches, or several texts of a class. Add rows, or pass --valid."
        )
    refit = groups and trained and validation and not valid and len(data.rows) <= FEW_TEXTS
    everything = _numbered(data, groups) if refit else []
    if groups and not classes:
        names = _names(groups)
        training, everything = training + names, everything and everything + names
    width = 1 if groups else 2
    texts = distinct_texts(training + everything, width)

    segmenter, tables = _segmenter(settings, texts, trained)
    normalization = trained.normalization if trained else normalization_tables()
    make = partial(Tokenizer, normalization=normalization, segmenter=tables)
    words, vectors = word_counts(texts, blank, make), None
    if trained:
        vocabulary = extended_vocabulary(words, blank, settings.min_count, make)
    else:
        vectors = read_vectors(settings.vectors, make(blank).words) if settings.vectors else None
        # Without pkuseg, a longer Chinese token would change how texts are cut.
        known = {w: None for w in vectors or () if tables or len(w) == 1 or not has_chinese(w)}
        vocabulary = new_vocabulary(words, blank, settings.min_count, make, known)
    tokenizer = make(vocabulary)
    rows = tokenized(training, tokenizer, width, texts)
    if not len(rows.texts.values):
        raise InputError("The training texts have no tokens: all are empty, stop words or rare.")
    full = tuple(compress(texts, rows.texts.lengths == vocabulary.max_tokens))
    if cut := len(tokenizer.ids(full).truncated):
        log.warning(f"Texts cut at {vocabulary.max_tokens} tokens: {cut}. See --max-tokens.")
    return Corpus(
        training=rows,
        validation=tokenized(validation, tokenizer, 1 if classes else 2) if validation else None,
        everything=tokenized(everything, tokenizer, width, texts) if everything else None,
        labelled=data.kind != "texts",
        classes=classes,
        grouped=bool(groups),
        vocabulary=vocabulary,
        tokenizer=tokenizer,
        normalization=normalization,
        segmenter=segmenter,
        teacher=teacher,
        vectors=vectors,
        initial=trained,
    )


def hold_out(
    data: Supervision, valid: Supervision | None, seed: int
) -> tuple[Supervision, Supervision]:
    """The rows for training and those for validation, with any grades scaled."""
    if valid:
        return pairs.scaled(data, like=data), pairs.scaled(valid, like=data)
    stratum = (lambda row: row.b) if data.kind == "groups" else is_match
    kept, held = split(pairs.scaled(data, like=data).rows, seed, stratum)
    return Supervision(data.kind, kept), Supervision(data.kind, held)


def split(
    rows: list[Pair], seed: int, stratum: Callable[[Pair], Hashable]
) -> tuple[list[Pair], list[Pair]]:
    """Training and validation rows. Every stratum keeps a row for training, and gives its share."""
    rng = np.random.default_rng(seed)
    share = max(VALIDATION_SHARE, min(FEW_HELD_OUT / len(rows), 2 * VALIDATION_SHARE))
    share = min(share, MOST_HELD_OUT / len(rows))
    strata = defaultdict(list)
    for position, row in enumerate(rows):
        strata[stratum(row)].append(position)
    shared = sorted((positions for positions in strata.values() if len(positions) > 1), key=len)
    held: set[int] = set()
    for rank, positions in enumerate(reversed(shared)):
        # However few the rows, both labels are held out. A row from every small group would be
        # far more than the share.
        size = max(int(share * len(positions) + rng.random()), int(rank < 2))
        held.update(rng.choice(positions, size, replace=False).tolist())
    return [r for i, r in enumerate(rows) if i not in held], [rows[i] for i in sorted(held)]


def _blank_vocabulary(
    settings: Settings, stopwords: Words, user_dict: Words, trained: Checkpoint | None
) -> Vocabulary:
    """The tokenizer's settings. A trained model's tokens and word lists are kept and added to."""
    # The paper removes stop words and rare words. Att-BiLSTM's does not.
    removes = settings.recipe == "paper" and settings.task == "similarity"
    base = trained.vocabulary if trained else Vocabulary(drop_unknown=removes, rules=NEWEST_RULES)
    if removes and not trained and stopwords is None:
        usual = require("stopwordsiso", "train").stopwords(["zh", "en"])
        stopwords = sorted(word for word in usual if len(word.split()) == 1)
    return replace(
        base,
        max_tokens=settings.max_tokens or base.max_tokens,
        stop_words=tuple(dict.fromkeys(base.stop_words + word_list(stopwords, "stopwords"))),
        user_words=tuple(dict.fromkeys(base.user_words + word_list(user_dict, "user_dict"))),
    )


def _classes(data: Supervision, trained: Checkpoint | None) -> list[str]:
    counted = [label for label, _ in Counter(row.b for row in data.rows).most_common()]
    return list(dict.fromkeys([*(trained.classes if trained else ()), *counted]))


def _groups(data: Supervision, settings: Settings, trained: Checkpoint | None) -> list[str]:
    """The groups that get a centre each. That needs a trained model, which can place them."""
    if data.kind != "groups" or not trained or settings.recipe == "paper":
        return []
    sizes = Counter(row.b for row in data.rows)
    return list(sizes) if len(sizes) <= MOST_GROUPS or len(data.rows) < 2 * len(sizes) else []


def _names(groups: list[str]) -> list[Pair]:
    """A group's name is one more phrasing, if it is a few words: not a code, nor a long answer."""
    spaced = (re.sub(r"[_-]+", " ", name).strip() for name in groups)
    return [
        Pair(name, "", number)
        for number, name in enumerate(spaced)
        if 3 <= len(name.encode(errors="replace")) <= LONGEST_NAME and not re.search(r"\d", name)
    ]


def _numbered(data: Supervision, groups: list[str]) -> list[Pair]:
    numbers = {group: number for number, group in enumerate(groups)}
    if unseen := sorted({row.b for row in data.rows} - numbers.keys()):
        raise InputError(f"The validation data has a class that training lacks: {unseen[0]!r}.")
    return [Pair(row.a, "", numbers[row.b]) for row in data.rows]


def _segmenter(
    settings: Settings, texts: Sequence[str], trained: Checkpoint | None
) -> tuple[dict[str, str] | None, Tensors | None]:
    choice = settings.segmenter
    if trained and (record := trained.segmenter):
        if choice == "chars":
            raise InputError("The model of --init uses pkuseg, so leave out --segmenter chars.")
        moved = None if choice in ("auto", record["name"]) else choice
        return record, pkuseg.tables(pkuseg.compiled_again(record, moved))
    if choice == "auto":
        # A model that has learned Chinese keeps its way of cutting it.
        own = trained.vocabulary.tokens if trained else ()
        wanted = any(map(has_chinese, texts)) and not any(map(has_chinese, own))
        choice = "default" if wanted else "chars"
    if choice == "chars":
        return None, None
    source = pkuseg.find(choice)
    return source.record(), pkuseg.tables(pkuseg.compiled(source))
