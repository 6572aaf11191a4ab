"""Training from the ready-made model, which is the default."""

import logging
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import sba_infer
from sba_infer.bundle import Bundle
from sba_infer.data import Pair
from sba_infer.data.supervision import Supervision
from sba_infer.evaluation.metrics import measure
from sba_train import loop, recipe, train
from sba_train.checkpoint import Checkpoint
from sba_train.dataset.corpus import prepare
from sba_train.examples import everyday, faq, faq_pairs
from sba_train.initialization.initial_model import initial_model
from sba_train.settings import Settings
from tests import made_up

pytestmark = pytest.mark.slow

ROWS = [(p.text, p.intent) for p in faq() if p.language == "en"]


@pytest.fixture(scope="module")
def base():
    return sba_infer.load("base-2")


@pytest.fixture
def tuned(tmp_path, caplog):
    """Gives the result of training and the loaded model."""
    caplog.set_level(logging.INFO, "sba_train")

    def run(data, **options):
        trained = train(data, tmp_path / "model.pt", **options)
        bundle = made_up.unchecked_bundle(tmp_path / "model", Checkpoint.load(trained.path))
        return trained, sba_infer.load(bundle)

    return run


def top_1(model, entries, queries):
    u, v = (model.encode([text for text, _ in rows]) for rows in (queries, entries))
    return np.mean(
        [entries[i][1] == y for i, (_, y) in zip((u @ v.T).argmax(1), queries, strict=True)]
    )


def test_a_small_faq_is_learned_and_general_language_is_kept(tuned, base, caplog):
    seen, unseen = ROWS[::3], [row for n, row in enumerate(ROWS) if n % 3]
    _, model = tuned(seen, epochs=2)
    assert "Fine-tuning base-2" in caplog.text
    assert "with the held-out texts too" in caplog.text
    assert top_1(model, seen, unseen) > top_1(base, seen, unseen) + 0.03

    texts, paraphrases = zip(*(e[2:4] for pair in everyday()[::10] for e in pair), strict=True)
    entries, queries = ([(t, n) for n, t in enumerate(each)] for each in (texts, paraphrases))
    assert top_1(model, entries, queries) > top_1(base, entries, queries) - 0.05
    assert model.match(
        "cancel my order", ["cancle my odrer!!!!!!!!", "is it raining"]
    ).tolist() == [1, 0]


def test_one_phrasing_an_answer_is_enough(tuned, base, tmp_path, caplog):
    seen = ROWS[::14]
    lines = "".join(f"{text}\t{answer}\n" for text, answer in seen)
    (path := tmp_path / "faq.tsv").write_text("question\tanswer\n" + lines)
    trained, model = tuned(path)
    assert "nothing was validated" in caplog.text
    assert (trained.metrics, trained.threshold) == ({}, base.threshold)
    assert top_1(model, seen, ROWS) > top_1(base, seen, ROWS) - 0.02


def test_with_few_phrasings_the_figures_are_at_the_threshold_that_is_stored(
    base, tmp_path, monkeypatch
):
    monkeypatch.setattr(recipe, "MOST_REPEATS", 1)
    valid = [("where is my order", "track my order", 1), ("where is my order", "weather", 0)]
    valid += [("how do I get a refund", "my parcel is damaged", 1)] * 2  # far below the threshold
    trained = train(ROWS[:56:4], tmp_path / "model.pt", valid=valid, epochs=1)
    checkpoint = Checkpoint.load(trained.path)
    assert trained.threshold == checkpoint.threshold == base.threshold
    model = sba_infer.load(made_up.unchecked_bundle(tmp_path / "model", checkpoint))
    a, b, labels = zip(*valid, strict=True)
    served = measure(model.score(a, b), model.match(a, b), np.array(labels))
    assert served["auc"] == 1 > served["f1"]  # so another threshold would show better figures
    for name in ("accuracy", "precision", "recall", "f1"):
        assert trained.metrics[name] == served[name]


def test_a_groups_name_is_a_phrasing_unless_it_is_a_code_or_a_long_answer():
    groups = ["lost_card", "怎么退款", "A17", "B", "Open the app and " + "wait, " * 9]
    data = Supervision("groups", [Pair(f"text {n}", name, None) for n, name in enumerate(groups)])
    rows = prepare(data, None, Settings(segmenter="chars")).training
    assert (rows.strings[5:], rows.labels[5:].tolist()) == (("lost card", "怎么退款"), [0, 1])


def test_the_initial_model_is_kept_where_training_makes_it_worse(tuned, base, english, caplog):
    pairs = faq_pairs(english)[::15]
    wrong = [Pair(a, b, 1 - label) for a, b, label in pairs]
    _, model = tuned(wrong, valid=pairs, epochs=1)
    assert "the initial model, so that is kept" in caplog.text
    assert "chance" not in caplog.text
    texts = ["Where is my order?", "怎么退款"]
    np.testing.assert_allclose(model.encode(texts), base.encode(texts), atol=2e-3)


def test_a_result_near_chance_is_warned_of(tuned, english, caplog):
    rng = random.Random(0)
    pairs = [Pair(a, b, rng.randrange(2)) for a, b, _ in faq_pairs(english)[::3]]
    tuned(pairs[:200], valid=pairs[200:], epochs=1)
    assert "and chance is 0.500" in caplog.text


def test_a_classifier_needs_few_texts(tuned):
    rows = [(p.text, p.topic) for p in faq() if p.language == "en"]
    _, model = tuned(rows[::7], task="classify")
    found = model.classify([text for text, _ in rows[3::7]])
    assert np.mean([a[0] == b[1] for a, b in zip(found, rows[3::7], strict=True)]) > 0.7  # of 12


def test_a_run_that_stops_as_it_trains_on_everything_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "MOST_REPEATS", 1)
    unbroken = train(ROWS[:56], tmp_path / "unbroken.pt", epochs=2)
    train_epoch, epochs = loop.Trainer._train_epoch, iter(range(2))

    def a_few_epochs(*arguments):
        if next(epochs, None) is None:
            raise KeyboardInterrupt
        return train_epoch(*arguments)

    monkeypatch.setattr(loop.Trainer, "_train_epoch", a_few_epochs)
    with pytest.raises(KeyboardInterrupt):
        train(ROWS[:56], tmp_path / "model.pt", epochs=2)
    epochs = iter(range(1))
    resumed = train(ROWS[:56], tmp_path / "model.pt", epochs=2, resume=True)
    a, b = (Checkpoint.load(each.path).weights for each in (unbroken, resumed))
    torch.testing.assert_close(a, b, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({}, "Fine-tuning base-2"),
        ({"hidden": 64, "task": "classify"}, "Fine-tuning base-2"),
        ({"hidden": 128}, "Fine-tuning base-1"),
        ({"init": Path("none")}, "Training from scratch."),
        ({"init": Path("none"), "vectors": Path("any")}, "Training from scratch."),
        ({"recipe": "paper"}, "scratch, since --recipe paper"),
        ({"vectors": Path("any")}, "scratch, since --vectors"),
        ({"hidden": 32}, "scratch, since --hidden 32"),
    ],
)
def test_one_line_says_which_model_is_fine_tuned(options, line, caplog):
    with caplog.at_level(logging.INFO, "sba_train"):
        initial = initial_model(Settings(**options))
    (message,) = caplog.messages
    assert line in message
    tokens = initial and initial.vocabulary.tokens
    assert tokens == (None if "scratch" in line else Bundle(line[-6:]).vocabulary().tokens)
