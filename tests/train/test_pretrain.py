"""Making a ready-made model, with teachers that need no download."""

import json
import lzma
import tomllib
import zlib
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import sba_infer
from sba_export import compact, samples
from sba_infer.tokenizer import Tokenizer, Vocabulary
from sba_train.checkpoint import Checkpoint
from sba_train.examples import Contrast, everyday
from sba_train.normalization import normalization_tables
from sba_train.pretrain import __main__ as command
from sba_train.pretrain import corpus, recipe
from sba_train.pretrain.near_copies import NearCopies, renumbered
from sba_train.starts.teacher import Teacher
from tests import made_up

CUT = Tokenizer(Vocabulary(), normalization_tables(), None).words
COLOURS = ("rot", "grün", "blau", "gelb", "weiß", "braun")
THINGS = ("Auto", "Haus", "Kleid", "Buch", "Fahrrad", "Boot", "Sofa", "Hemd")
GERMAN = [
    f"{o} {thing} ist {c}" for o in ("Das", "Mein", "Ihr") for thing in THINGS for c in COLOURS
]

EXAMPLES = [
    Contrast("en", "opposite", "raise my limit", "", "lower my limit"),
    Contrast("en", "swap", "rome beat oslo", "oslo lost to rome", "oslo beat rome"),
]
VECTORS = {str(n): np.zeros(2) for n in range(150)}  # the commonest words, which are left alone
VECTORS |= dict.fromkeys(("rome", "oslo", "bern", "raise", "lower"), np.ones(2))


def bag_of_words(teacher, texts):
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=128)

    sums = np.array([sum(map(vector, CUT(text) or [text])) for text in texts])
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float16)


@pytest.fixture
def pretrain(tmp_path, monkeypatch, pkuseg_folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Teacher, "run", bag_of_words)
    monkeypatch.setattr(recipe, "everyday", lambda: everyday()[:30])
    (tmp_path / "texts/text").mkdir(parents=True)
    (tmp_path / "texts/text/de-things.txt.xz").write_bytes(
        lzma.compress("\r\n".join(GERMAN).encode())
    )
    plan = tomllib.loads(recipe.PLAN.read_text())
    for stage, epochs in zip(plan["stages"], (1, 2, 1), strict=True):
        stage |= {"epochs": epochs, "swap_repeats": 2}
    monkeypatch.setattr(recipe, "tomllib", SimpleNamespace(loads=lambda _: plan))

    def run(out, status=0):
        arguments = ["texts", "--out", out, "--segmenter", pkuseg_folder]
        result = CliRunner().invoke(command.main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.mark.slow
def test_a_folder_of_texts_becomes_a_model_and_a_stopped_run_ends_the_same(
    pretrain, sba, tmp_path, monkeypatch, ctrl_c_after
):
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)
    pretrain("unbroken.pt")
    with ctrl_c_after(1):
        pretrain("base.pt", status=1)
    monkeypatch.delattr(Teacher, "run")
    assert pretrain("base.pt").stderr.count("Epoch") == 2
    unbroken, resumed = (Checkpoint.load(tmp_path / name) for name in ("unbroken.pt", "base.pt"))
    torch.testing.assert_close(resumed.weights, unbroken.weights, rtol=0, atol=0)

    assert CliRunner().invoke(compact.main, ["base.pt", "small"]).exit_code == 0
    made_up.unchecked_bundle(tmp_path / "base.sba", resumed)
    small, full = sba_infer.load("small"), sba_infer.load("base.sba")
    assert not list(tmp_path.glob("small/*.onnx"))
    assert small.segmenter is None
    assert small.tokenize("Dein Fahrrad ist grün")[-3:] == ["fahrrad", "ist", "grün"]
    assert (small.encode(GERMAN) * full.encode(GERMAN)).sum(axis=1).min() > 0.999
    near, far = small.score("Das Boot ist blau", ["Mein Boot ist blau", "Mein Hemd ist rot"])
    assert near > far
    assert json.loads(sba("parity", "small", "--json").stdout)["passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("texts/text/de-things.txt.xz", lzma.compress(b""), "texts has no texts"),
        ("texts/text/de-things.txt.xz", b"not xz", "de-things.txt.xz cannot be read"),
        ("texts/text/de-more.txt", "grün".encode("cp1252"), "de-more.txt cannot be read"),
        ("texts/parallel/mine.tsv", b"good\tgut\n", "must start with a header"),
    ],
)
def test_bad_input_is_named(pretrain, tmp_path, name, content, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    assert message in pretrain("base.pt", status=1).stderr


def test_a_larger_quota_keeps_what_a_smaller_one_took(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/de-things.txt").write_text("\n".join([*GERMAN, *GERMAN, "", "x" * 200]))
    few, more, every = (
        set(corpus.sample(tmp_path, {"text": {"de-things": quota}}).numbers)
        for quota in ({"lines": 10}, {"lines": 40}, {})
    )
    assert (len(few), len(more), every) == (10, 40, set(GERMAN))
    assert few < more


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        ("it won't work", {"it will work"}),
        ("tea with milk", {"tea without milk"}),
        ("我要去", {"我 不要 去", "我 要 不去"}),
        ("能不能", set()),
        ("raise it", {"lower it"}),
        ("from rome to oslo", {"from oslo to rome"}),
        ("rome and oslo", set()),
    ],
)
def test_near_copies_change_one_thing(text, changed):
    near_copies, rng = NearCopies(EXAMPLES, VECTORS, CUT), Random(0)
    assert {near_copies.of(text, kind, rng) for kind in ("negation", "opposite", "swap") * 20} - {
        None
    } == changed


def test_a_written_swap_gets_other_arguments_in_all_three_texts():
    near_copies, rng = NearCopies(EXAMPLES, VECTORS, CUT), Random(0)
    found = {each[:2] for _ in range(500) if (each := near_copies.refilled("rome beat oslo", rng))}
    assert ("bern beat rome", ("rome lost to bern", "rome beat bern")) in found
    assert all(text != near_copy for text, (_, near_copy) in found)


@pytest.mark.parametrize(
    ("text", "one"),
    [
        ("借30天", ("借3天", "借三天", "借30天")),
        ("还剩十二年", ("还剩三年", "还剩3年", "还剩四年")),
        ("buy twenty-five eggs", ("buy three eggs", "buy 3 eggs", "buy four eggs")),
        ("the third floor", ("the first floor", "the 1st floor", "the second floor")),
    ],
)
def test_a_number_is_written_both_ways_and_changed(text, one):
    rng = Random(0)
    found = {renumbered(text, rng) for _ in range(3000)}
    assert one in found
    assert all(len(set(three)) == 3 for three in found)


def test_what_only_looks_like_a_number_is_left():
    assert not any(renumbered(text, Random(0)) for text in ("十分感谢", "看一下", "often", "v2.5"))
