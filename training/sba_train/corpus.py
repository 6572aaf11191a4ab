"""The training and validation rows as token ids, with the tokenizer that is made for them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sba_infer.arrays import Floats, Tensors
from sba_infer.errors import InputError
from sba_infer.tables.supervision import Supervision
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.batches import TokenizedRows
from sba_train.checkpoint import Checkpoint
from sba_train.normalization import has_chinese, normalization_tables
from sba_train.pairing import labelled_pairs
from sba_train.pretrained import read_vectors
from sba_train.settings import Settings
from sba_train.splits import split
from sba_train.teacher import Teacher
from sba_train.vocabulary import build_vocabulary

log = logging.getLogger(__name__)

Row = tuple[tuple[str, ...], float]  # one text or two, and the label


@dataclass
class Corpus:
    training: TokenizedRows
    validation: TokenizedRows
    labelled: bool  # by people, and not by the teacher
    classes: list[str]  # a classifier's, the most frequent first
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    normalization: Tensors
    segmenter: dict[str, str] | None
    # What the weights may start from.
    teacher: Teacher | None
    vectors: dict[str, Floats] | None
    earlier: tuple[Checkpoint, Tokenizer] | None


def prepare(
    data: Supervision,
    valid: Supervision | None,
    blank: Vocabulary,
    settings: Settings,
    earlier: Checkpoint | None = None,
) -> Corpus:
    """`blank` has the tokenizer's settings, and no tokens but those of an earlier model."""
    teacher = Teacher(settings.teacher) if settings.teacher else None
    classes: list[str] = []
    training: Sequence[Row]
    validation: Sequence[Row]
    if settings.task == "classify":
        classes, training, validation = _class_rows(data, valid, settings.seed, earlier)
    else:
        training, validation = (
            [((a, b), label or 0.0) for a, b, label in pairs]
            for pairs in labelled_pairs(data, valid, settings.seed, teacher)
        )
    texts = list(dict.fromkeys(text for sides, _ in training for text in sides))

    segmenter, tables = _segmenter(settings.segmenter, texts, earlier)
    normalization = earlier.normalization if earlier else normalization_tables()

    def make_tokenizer(vocabulary: Vocabulary) -> Tokenizer:
        return Tokenizer(vocabulary, normalization, tables)

    vectors = None
    if settings.vectors:
        vectors = read_vectors(settings.vectors, make_tokenizer(replace(blank, tokens=())).words)
    vocabulary = build_vocabulary(texts, blank, settings.min_count, make_tokenizer, vectors or ())
    tokenizer = make_tokenizer(vocabulary)
    train, held_out = TokenizedRows(training, tokenizer), TokenizedRows(validation, tokenizer)
    if not len(train.texts.values):
        raise InputError("The training texts have no tokens: all are empty, stop words or rare.")
    if cut := train.truncated + held_out.truncated:
        log.warning("Texts cut at %d tokens: %d. See --max-tokens.", vocabulary.max_tokens, cut)
    return Corpus(
        training=train,
        validation=held_out,
        labelled=data.kind != "texts",
        classes=classes,
        vocabulary=vocabulary,
        tokenizer=tokenizer,
        normalization=normalization,
        segmenter=segmenter,
        teacher=teacher,
        vectors=vectors,
        earlier=(earlier, make_tokenizer(earlier.vocabulary)) if earlier else None,
    )


def _class_rows(
    data: Supervision, valid: Supervision | None, seed: int, earlier: Checkpoint | None
) -> tuple[list[str], Sequence[Row], Sequence[Row]]:
    counted = [label for label, _ in Counter(row.b for row in data.rows).most_common()]
    classes = list(dict.fromkeys([*(earlier.classes if earlier else ()), *counted]))
    numbers = {label: float(number) for number, label in enumerate(classes)}
    parts = (data.rows, valid.rows) if valid else split(data.rows, seed, lambda row: row.b)
    if unseen := sorted({row.b for row in parts[1]} - numbers.keys()):
        raise InputError(f"The validation data has a class that training lacks: {unseen[0]!r}.")
    training, validation = ([((row.a,), numbers[row.b]) for row in part] for part in parts)
    return classes, training, validation


def _segmenter(
    choice: str, texts: list[str], earlier: Checkpoint | None
) -> tuple[dict[str, str] | None, Tensors | None]:
    if earlier and earlier.segmenter:
        if choice == "chars":
            raise InputError("The model of --init uses pkuseg, so leave out --segmenter chars.")
        moved = None if choice in ("auto", earlier.segmenter["name"]) else choice
        return earlier.segmenter, pkuseg.tables(pkuseg.compiled_again(earlier.segmenter, moved))
    if choice == "auto":
        by_characters = earlier and any(map(has_chinese, earlier.vocabulary.tokens))
        choice = "default" if any(map(has_chinese, texts)) and not by_characters else "chars"
    if choice == "chars":
        return None, None
    source = pkuseg.find(choice)
    return source.record(), pkuseg.tables(pkuseg.compiled(source))
