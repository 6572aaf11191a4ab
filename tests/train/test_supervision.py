"""Each kind of data that users have gives a model with a usable threshold."""

import csv
from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer

from sba_infer import SbaError
from sba_infer.data import Pair, ReadOptions
from sba_infer.data.supervision import Supervision
from sba_train.dataset.corpus import hold_out
from sba_train.dataset.inputs import is_match, load_data, texts_of
from sba_train.dataset.pairs import as_pairs
from sba_train.examples import faq, faq_pairs
from sba_train.teacher import Teacher


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(rows)
    return path


def rows_of(kind, phrasings):
    if kind == "groups":
        return [(p.text, p.intent) for p in phrasings]
    if kind == "texts":
        return [(p.text,) for p in phrasings]
    pairs = faq_pairs(phrasings)[::3]
    if kind == "matching pairs":
        return [(a.text, b.text) for a, b in pairwise(phrasings) if a.intent == b.intent]
    if kind == "graded pairs":
        return [(a, b, 3.6 * y + row % 8 / 5) for row, (a, b, y) in enumerate(pairs)]
    return pairs


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, english):
    """A real sentence-transformers model that needs no download: it knows each word's topics."""
    library = pytest.importorskip("sentence_transformers")
    modules = library.sentence_transformer.modules
    uses = Counter(
        (word.strip("?.!,"), p.topic) for p in english for word in p.text.lower().split()
    )
    words, topics = (sorted(set(column)) for column in zip(*uses, strict=True))
    shares = torch.tensor([[uses[word, topic] for word in words] for topic in topics]).float()
    shares = shares / shares.sum(dim=0) - 1 / len(topics)
    to_topics = modules.Dense(len(words), len(topics), False, torch.nn.Identity(), shares)
    model = library.SentenceTransformer(modules=[modules.BoW(words), to_topics])
    model.save(str(folder := tmp_path_factory.mktemp("teacher")))
    return folder


@pytest.mark.parametrize(
    "kind", ["labelled pairs", "graded pairs", "matching pairs", "groups", "texts"]
)
def test_the_kind_is_told_from_the_content(tmp_path, english, kind):
    rows = rows_of(kind, english)
    path = write(tmp_path / "data", rows)
    for data in (rows, path):
        found = load_data(data, "data", ReadOptions(), "similarity", teacher=True)[0]
        assert (found.kind, len(found.rows)) == (kind, len(rows))


@pytest.mark.parametrize(
    ("header", "kind"), [(("question", "answer"), "groups"), (("text1", "text2"), "matching pairs")]
)
def test_a_header_outranks_the_content(tmp_path, header, kind):
    rows = [("a b", "c d"), ("e f", "g h")] if kind == "groups" else [("a b", "c"), ("d", "c")] * 3
    path = write(tmp_path / "data", [header, *rows])
    assert load_data(path, "data", ReadOptions(), "similarity", teacher=False)[0].kind == kind


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["graded pairs", "matching pairs", "groups"])
def test_the_threshold_separates_unseen_phrasings(trained, kind, monkeypatch):
    monkeypatch.setattr("sba_train.recipe.MOST_REPEATS", 2)
    chinese = [phrasing for phrasing in faq() if phrasing.language == "zh"]
    seen, unseen = [p for row, p in enumerate(chinese) if row % 4], chinese[::4]
    _, model = trained(rows_of(kind, seen), epochs=1, hidden=None)
    same, unrelated = (
        np.mean(model.match(*zip(*pairs, strict=True)))
        for pairs in (
            [(a.text, b.text) for a in unseen for b in seen if a.intent == b.intent],
            [(a.text, b.text) for a, b in combinations(unseen, 2) if a.topic != b.topic],
        )
    )
    assert same > 0.4
    assert unrelated < 0.1


def test_pairs_made_from_groups_are_right_and_hold_texts_out(english):
    intents = {p.text: p.intent for p in english}
    data = Supervision("groups", [Pair(*row, None) for row in intents.items()])
    kept, held = hold_out(data, None, 0)
    training, validation = as_pairs(kept, 0, None), as_pairs(held, 0, None, kept)
    assert all(is_match(p) == (intents[p.a] == intents[p.b]) for p in training + validation)
    assert not {pair.a for pair in validation} & set(texts_of(training))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a b", "c", 1), ("d", "e f", 0), ("g", "h", 2), ("i", "j", 0)], "is not 0 or 1"),
        ([("good food", 1), ("bad food", 0), ("so tasty", 1), ("too cold", 0)], "--task classify"),
        ([("one text", "same"), ("another", "same"), ("a third", "same")], "only one class"),
        ([("just a text",), ("and another",)], "--teacher|two texts"),
    ],
)
def test_data_that_cannot_teach_is_refused(tmp_path, rows, message):
    for data in (rows, write(tmp_path / "data", rows)):
        with pytest.raises(SbaError, match=message):
            load_data(data, "data", ReadOptions(), "similarity", teacher=False)


@pytest.mark.slow
def test_a_teacher_is_distilled_from_plain_texts(trained, english, teacher):
    texts = [p.text for p in english]
    checkpoint, model = trained(
        [(text,) for text in texts[::2]], teacher=teacher, epochs=3, hidden=None
    )
    theirs, ours = Teacher(str(teacher)).encode(texts[1::2]), model.encode(texts[1::2])
    by_words = TfidfVectorizer().fit_transform(texts[1::2]).toarray()

    def agreement(vectors):
        apart = np.triu_indices(len(vectors), 1)
        return np.corrcoef((theirs @ theirs.T)[apart], (vectors @ vectors.T)[apart])[0, 1]

    assert agreement(ours) > agreement(by_words) + 0.1
    assert checkpoint.validation["auc"] > 0.8
    assert model.match("cancel my order", ["please cancel my order", "warranty"]).tolist() == [1, 0]


@pytest.mark.slow
def test_a_teacher_is_asked_once_for_each_text(trained, english, teacher, monkeypatch):
    pairs = rows_of("labelled pairs", english[::3])
    first, _ = trained(pairs, teacher=teacher)
    monkeypatch.delattr(Teacher, "run")
    assert trained(pairs, teacher=teacher)[0].validation == first.validation
    assert trained(pairs)[0].validation != first.validation


@pytest.mark.slow
def test_a_teacher_that_cannot_be_loaded_is_named(trained, pairs, tmp_path):
    pytest.importorskip("sentence_transformers")
    (tmp_path / "empty").mkdir()
    with pytest.raises(SbaError, match=r"teacher .*empty could not be loaded"):
        trained(pairs[:50], teacher=tmp_path / "empty")
