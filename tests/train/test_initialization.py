"""Word vectors from a file, the paper's recipe, and fine-tuning an earlier model."""

import gzip

import numpy as np
import pytest
import torch

from sba_infer import SbaError
from sba_train.examples import faq_pairs
from sba_train.initialization import weights
from sba_train.initialization.word_vectors import read_vectors

VECTORS = {"Order": [1, 2, 3], "order": [9, 9, 9], "退款": [-0.5, 0, 1e-3], "zebra": [3, 2, 1]}
GLOVE = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in VECTORS.items()).encode()
BINARY = b"4 3\n" + b"".join(
    f"{word} ".encode() + np.float32(row).tobytes() + b"\n" for word, row in VECTORS.items()
)


def lowered(text):
    return text.lower().split()


def row_of(checkpoint, token):
    vocabulary = checkpoint.vocabulary
    return checkpoint.weights["embedding.weight"][
        vocabulary.first_id + vocabulary.tokens.index(token)
    ]


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        GLOVE + b". . . 1 1 1\n",
        b"4 3\r\n" + GLOVE.replace(b"\n", b" \r\n"),
        BINARY,
        gzip.compress(BINARY),
    ],
    ids=["GloVe", "a word with spaces", "word2vec text", "word2vec binary", "gzip"],
)
def test_vector_files_are_read_by_their_content(tmp_path, content):
    (path := tmp_path / "misnamed.bz2").write_bytes(content)
    found = read_vectors(path, lowered)
    assert list(found) == ["order", "退款", "zebra"]
    np.testing.assert_allclose(list(found.values()), [[1, 2, 3], [-0.5, 0, 1e-3], [3, 2, 1]])


@pytest.mark.parametrize("content", [b"", b"just some words\n", GLOVE + b"short 1\n", BINARY[:-9]])
def test_what_is_not_a_vector_file_is_refused(tmp_path, content):
    (path := tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(SbaError, match=r"vectors\.txt is not a word2vec"):
        read_vectors(path, lowered)


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [True, False])
def test_pretrained_vectors_set_the_width_and_stay_only_if_frozen(
    trained, english, tmp_path, frozen
):
    (path := tmp_path / "vectors").write_bytes(GLOVE)
    checkpoint, model = trained(faq_pairs(english)[::9], vectors=path, freeze_vectors=frozen)
    assert checkpoint.sizes.embedding == 3
    # These are the nearest values to 1, 2 and 3 in int8.
    assert (
        row_of(checkpoint, "order").tolist() == pytest.approx([126 / 127, 255 / 127, 3], abs=1e-6)
    ) == frozen
    assert model.tokenize("zebra") == ["zebra"]  # which no training text has


@pytest.mark.slow
def test_the_papers_recipe_removes_stop_words_and_rare_words(trained, english):
    _, model = trained(faq_pairs(english)[::9], recipe="paper")
    assert model.tokenize("Why is the zxqv refund not here") == ["refund"]


@pytest.mark.slow
def test_skip_gram_initialises_the_vectors_of_a_large_corpus(trained, english, monkeypatch):
    pairs = faq_pairs(english)[::9]
    at_random = trained(pairs)[0]
    monkeypatch.setattr(weights, "LEAST_FOR_SKIP_GRAM", 0)
    first, again = trained(pairs)[0], trained(pairs)[0]
    assert torch.equal(row_of(first, "order"), row_of(again, "order"))
    assert not torch.allclose(row_of(first, "order"), row_of(at_random, "order"), atol=0.1)


@pytest.mark.slow
def test_init_keeps_what_was_learned_and_adds_words(trained, english, tmp_path):
    earlier, before = trained(faq_pairs(english)[::3], "earlier", user_dict=["c++"])
    new = [(f"quokka {n}", f"{n} quokka" if n % 2 else "wombat", n % 2) for n in range(40)]
    later, after = trained(new, "later", init=tmp_path / "earlier.pt")
    assert len(before.tokenize("quokka")) > 1
    assert after.tokenize("quokka c++") == ["quokka", "c++"]
    assert set(earlier.vocabulary.tokens) < set(later.vocabulary.tokens)
    texts = [
        phrasing.text for phrasing in english if phrasing.text.isalpha() or "order" in phrasing.text
    ]
    assert (before.encode(texts) * after.encode(texts)).sum(axis=1).mean() > 0.95


@pytest.mark.parametrize("option", [{"hidden": 9}, {"vectors": "any"}])
def test_init_refuses_what_the_earlier_model_fixes(trained, checkpoint, english, option):
    with pytest.raises(SbaError, match=next(iter(option))):
        trained([(p.text, p.intent) for p in english], init=checkpoint, **{"hidden": None} | option)
