"""The training and validation rows as token ids, with the tokenizer that is made for them."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sba_infer.arrays import Floats, Tensors
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.errors import InputError
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.checkpoint import Checkpoint
from sba_train.dataset import pairs
from sba_train.dataset.batches import TokenizedRows
from sba_train.dataset.given import is_match
from sba_train.dataset.ragged import Ragged
from sba_train.dataset.splits import split, too_few
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.settings import Settings
from sba_train.starts.teacher import Teacher
from sba_train.starts.trained import Start
from sba_train.starts.word_vectors import read_vectors
from sba_train.vocabulary import SegmentedTexts, extended_vocabulary, new_vocabulary

log = logging.getLogger(__name__)

Example = tuple[tuple[str, ...], float]  # one text or two, and the label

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
    start: Checkpoint | None


def prepare(
    data: Supervision,
    valid: Supervision | None,
    blank: Vocabulary,
    settings: Settings,
    start: Start | None = None,
) -> Corpus:
    """`blank` has the tokenizer's settings, and no tokens but those of the start."""
    teacher = Teacher(settings.teacher) if settings.teacher else None
    trained = start.checkpoint if start else None
    classes = _classes(data, trained) if settings.task == "classify" else []
    groups = classes or _groups(data, settings, trained)
    kept, held = hold_out(data, valid, settings.seed)
    training = _in_groups(kept, groups) if groups else _as_pairs(kept, settings.seed, teacher)
    validation = _validation(held, kept, classes, settings.seed, teacher)
    if not validation and valid:
        raise InputError("The validation data gives only one class: it needs matches and not.")
    if not training or not (validation or (groups and trained)):
        raise too_few()
    refit = groups and trained and validation and not valid and len(data.rows) <= FEW_TEXTS
    everything = _in_groups(data, groups) if refit else []
    if groups and not classes:
        names = _names(groups)
        training, everything = training + names, everything and everything + names
    texts = tuple(dict.fromkeys(text for sides, _ in (*training, *everything) for text in sides))

    segmenter, tables = _segmenter(settings.segmenter, texts, start)
    normalization = trained.normalization if trained else normalization_tables()

    def make(vocabulary: Vocabulary) -> Tokenizer:
        return Tokenizer(vocabulary, normalization, tables)

    segmented, vectors = SegmentedTexts(texts, blank, make), None
    if trained:
        vocabulary = extended_vocabulary(segmented.counts, blank, settings.min_count, make)
    else:
        vectors = read_vectors(settings.vectors, make(blank).words) if settings.vectors else None
        # Without pkuseg, a longer Chinese token would change how texts are cut.
        known = {w: None for w in vectors or () if tables or len(w) == 1 or not has_chinese(w)}
        vocabulary = new_vocabulary(segmented.counts, blank, settings.min_count, make, known)
    tokenizer = make(vocabulary)
    ids, cut = segmented.ids(tokenizer)
    if not len(ids.values):
        raise InputError("The training texts have no tokens: all are empty, stop words or rare.")
    if cut:
        log.warning("Texts cut at %d tokens: %d. See --max-tokens.", vocabulary.max_tokens, cut)
    return Corpus(
        training=_rows(training, texts, ids),
        validation=tokenized_rows(validation, tokenizer) if validation else None,
        everything=_rows(everything, texts, ids) if everything else None,
        labelled=data.kind != "texts",
        classes=classes,
        grouped=bool(groups),
        vocabulary=vocabulary,
        tokenizer=tokenizer,
        normalization=normalization,
        segmenter=segmenter,
        teacher=teacher,
        vectors=vectors,
        start=trained,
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


def tokenized_rows(examples: Sequence[Example], tokenizer: Tokenizer) -> TokenizedRows:
    texts = tuple(dict.fromkeys(text for sides, _ in examples for text in sides))
    return _rows(examples, texts, Ragged.tokenized(texts, tokenizer))


def _rows(examples: Sequence[Example], texts: tuple[str, ...], ids: Ragged) -> TokenizedRows:
    numbers = {text: number for number, text in enumerate(texts)}
    sides = np.array([[numbers[text] for text in sides] for sides, _ in examples])
    return TokenizedRows(texts, ids, sides, np.array([label for _, label in examples], np.float32))


def _classes(data: Supervision, trained: Checkpoint | None) -> list[str]:
    counted = [label for label, _ in Counter(row.b for row in data.rows).most_common()]
    return list(dict.fromkeys([*(trained.classes if trained else ()), *counted]))


def _groups(data: Supervision, settings: Settings, trained: Checkpoint | None) -> list[str]:
    """The groups that get a centre each. That needs a start which can place them."""
    if data.kind != "groups" or not trained or settings.recipe == "paper":
        return []
    sizes = Counter(row.b for row in data.rows)
    return list(sizes) if len(sizes) <= MOST_GROUPS or len(data.rows) < 2 * len(sizes) else []


def _names(groups: list[str]) -> list[Example]:
    """A group's name is one more phrasing, if it is a few words: not a code, nor a long answer."""
    spaced = (re.sub(r"[_-]+", " ", name).strip() for name in groups)
    return [
        ((name,), float(number))
        for number, name in enumerate(spaced)
        if 3 <= len(name.encode(errors="replace")) <= LONGEST_NAME and not re.search(r"\d", name)
    ]


def _in_groups(data: Supervision, groups: list[str]) -> list[Example]:
    numbers = {group: float(number) for number, group in enumerate(groups)}
    if unseen := sorted({row.b for row in data.rows} - numbers.keys()):
        raise InputError(f"The validation data has a class that training lacks: {unseen[0]!r}.")
    return [((row.a,), numbers[row.b]) for row in data.rows]


def _as_pairs(data: Supervision, seed: int, teacher: Teacher | None) -> list[Example]:
    return _examples(pairs.training_pairs(data, seed, teacher))


def _validation(
    held: Supervision, kept: Supervision, classes: list[str], seed: int, teacher: Teacher | None
) -> list[Example]:
    if classes or not held.rows:
        return _in_groups(held, classes)
    found = pairs.validation_pairs(held, kept, seed, teacher)
    return _examples(found) if len(set(map(is_match, found))) == 2 else []


def _examples(found: list[Pair]) -> list[Example]:
    return [((a, b), label or 0.0) for a, b, label in found]


def _segmenter(
    choice: str, texts: Sequence[str], start: Start | None
) -> tuple[dict[str, str] | None, Tensors | None]:
    if start and (record := start.checkpoint.segmenter):
        if choice == "chars":
            raise InputError("The model of --init uses pkuseg, so leave out --segmenter chars.")
        moved = None if choice in ("auto", record["name"]) else choice
        return record, pkuseg.tables(pkuseg.compiled_again(record, moved))
    if choice == "auto":
        # The ready-made model was trained both with pkuseg and without. Others keep their way.
        own = start.checkpoint.vocabulary.tokens if start and not start.ready_made else ()
        wanted = any(map(has_chinese, texts)) and not any(map(has_chinese, own))
        choice = "default" if wanted else "chars"
    if choice == "chars":
        return None, None
    source = pkuseg.find(choice)
    return source.record(), pkuseg.tables(pkuseg.compiled(source))
