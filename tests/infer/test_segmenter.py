"""The native decoder against spacy-pkuseg, which is the reference."""

import os
import random

import numpy as np
import pytest
import spacy_pkuseg
from hypothesis import given, settings
from hypothesis import strategies as st

from sba_infer.bundle import NORMALIZATION, Bundle
from sba_infer.data import read_every_text
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train import pkuseg
from sba_train.examples import faq
from sba_train.pkuseg.compiler import SYMBOL_GROUPS
from tests import made_up

TABLES = Bundle("base-1").tensors(NORMALIZATION)
ODD = "".join(SYMBOL_GROUPS.values()) + "ｊ一百%abcXYZ \t\u3000\u200b\0犇猋𠀀🦜"


def generated_texts(real, count):
    """Scraps of real texts among characters that pkuseg treats specially. Repeats provoke ties."""
    rng = random.Random(0)

    def scrap():
        source = rng.choice((ODD, rng.choice(real), rng.choice(real)))
        start = rng.randrange(len(source))
        return source[start : start + rng.randint(1, 5)] * rng.choice((1, 1, 1, 2, 7))

    return ["".join(scrap() for _ in range(rng.randint(1, 8))) for _ in range(count)]


def decoder(tables, user_words=()):
    return Tokenizer(Vocabulary(user_words=user_words), TABLES, tables).segmenter


def compile_folder(folder):
    return pkuseg.tables(pkuseg.compiled(pkuseg.find(str(folder))))


@pytest.fixture(scope="module")
def tables(pkuseg_folder):
    return compile_folder(pkuseg_folder)


@pytest.fixture(scope="module", params=["default", "second"])
def real(request):
    if request.param == "default":
        source, compiled = request.getfixturevalue("default_pkuseg")
    elif folder := os.environ.get("SBA_TEST_PKUSEG_MODEL"):
        source = pkuseg.find(folder)
        compiled = pkuseg.compiled(source)
    else:
        pytest.skip("SBA_TEST_PKUSEG_MODEL does not name the folder of a second pkuseg model")
    return decoder(pkuseg.tables(compiled)), spacy_pkuseg.pkuseg(str(source.weights.parent))


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [{}, {"decimals": 0}, {"decimals": 12}, {"tags": ["B", "I"]}, {"tags": ["I", "B", "I_end"]}],
    ids=["four decimals", "many ties", "float64", "two tags", "three tags"],
)
def test_made_up_models_give_the_words_of_pkuseg(tmp_path, kind):
    folder = made_up.pkuseg_model(tmp_path, **kind)
    ours, reference = decoder(compile_folder(folder)), spacy_pkuseg.pkuseg(str(folder))
    rng = random.Random(0)
    for _ in range(400):
        alphabet = rng.choice([made_up.ALPHABET + " 犇", made_up.ALPHABET[:6]])
        text = "".join(rng.choices(alphabet, k=rng.randrange(30)))
        assert ours.cut(text) == reference.cut(text)


@pytest.mark.slow
def test_real_models_give_the_words_of_pkuseg(real):
    ours, reference = real
    texts = [phrasing.text for phrasing in faq()]
    for text in [*texts, *generated_texts(texts, 1000), "".join(texts[:500]).replace(" ", "")]:
        assert ours.cut(text) == reference.cut(text)

    @settings(max_examples=300)
    @given(st.text(st.characters(exclude_categories=())))
    def any_text(text):
        assert ours.cut(text) == reference.cut(text)

    any_text()


@pytest.mark.slow
def test_real_models_give_the_words_of_pkuseg_on_public_data(public_data, real):
    ours, reference = real
    for name in ("atec/atec_nlp_sim_train.csv", "lcqmc/dev.tsv", "waimai/waimai_10k.csv"):
        for text in list(read_every_text(public_data / name))[:1000]:
            assert ours.cut(text) == reference.cut(text)


@pytest.mark.slow
def test_a_domain_model_adds_its_dictionary_only_when_named(tmp_path, monkeypatch):
    folder = made_up.pkuseg_model(tmp_path / "medicine")
    text = "海订我退线"
    (folder / "medicine_dict.pkl").write_bytes(made_up.pickle.dumps(f"{text}\n电"))
    (tmp_path / "medicine.zip").touch()  # tells spacy-pkuseg that there is nothing to download
    monkeypatch.setenv("PKUSEG_HOME", str(tmp_path))
    monkeypatch.setattr(spacy_pkuseg.config, "pkuseg_home", str(tmp_path))

    by_name, by_folder = decoder(compile_folder("medicine")), decoder(compile_folder(folder))
    assert by_name.cut(text) == spacy_pkuseg.pkuseg("medicine").cut(text) == [text]
    assert by_folder.cut(text) == spacy_pkuseg.pkuseg(str(folder)).cut(text) != [text]


def test_a_longer_user_word_that_fails_part_way_leaves_the_shorter(tables):
    ours = decoder(tables, ["电动", "电动车在线"])
    assert ours.cut("电动车在上海") == ["电动", *decoder(tables).cut("车在上海")]
    assert ours.cut("电动车在线 电动") == ["电动车在线", "电动"]


@pytest.mark.parametrize("text", ["CEO", "ABC", "C4", "ＡC"])
def test_a_user_word_does_not_match_inside_a_latin_word(tables, text):
    assert decoder(tables, ["C"]).cut(text) == decoder(tables).cut(text)


def test_a_user_word_matches_beside_chinese(tables):
    assert decoder(tables, ["C"]).cut("学C语") == ["学", "C", "语"]


@pytest.mark.parametrize("name", ["alphabet", "pairs.slots", "bias", "chars", "dictionary.size"])
def test_inconsistent_tables_are_refused(tables, name):
    damaged = np.full_like(tables[name], 60000) if name == "alphabet" else tables[name].ravel()[:0]
    with pytest.raises(ValueError, match="table"):
        decoder(tables | {name: damaged})


def test_a_row_beyond_the_weights_is_refused(tables):
    with pytest.raises(ValueError, match="inconsistent"):
        decoder(tables | {"pairs.narrow": tables["pairs.narrow"][:1], "pairs.wide": np.zeros(0)})


def test_an_endless_entry_of_the_user_dictionary_is_passed_over(tables):
    ours = decoder(tables, user_words=("车" * 1_000_000, "车在"))
    assert "车在" in ours.cut("电动车在线")
