"""Making the ready-made model, with a transformer that needs no download."""

import lzma
import tomllib
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import sba_infer
from sba_train.checkpoint import Checkpoint
from sba_train.examples import everyday
from sba_train.pretrain import __main__ as command
from sba_train.pretrain import corpus, recipe
from sba_train.pretrain.teacher import QuantizedTeacher
from sba_train.teacher import Teacher
from tests import made_up

COLOURS = ("red", "green", "blue", "yellow", "white", "brown")
THINGS = ("car", "house", "dress", "book", "bicycle", "boat", "sofa", "shirt")
TEXTS = [f"{o} {thing} is {c}" for o in ("The", "My", "Her") for thing in THINGS for c in COLOURS]


def bag_of_words(teacher, texts):
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=32)

    sums = np.array([sum(map(vector, text.lower().split())) for text in texts])
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float16)


@pytest.fixture
def pretrain(tmp_path, monkeypatch):
    """Runs the command on a few texts, and with base-1's most used tokens alone."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts/text").mkdir(parents=True)
    (tmp_path / "texts/text/things.txt.xz").write_bytes(lzma.compress("\r\n".join(TEXTS).encode()))
    plan = tomllib.loads(recipe.PLAN.read_text(encoding="utf-8"))
    plan["stages"][0]["epochs"], plan["words_for_typos"] = 2, 20
    whole = recipe._vocabulary

    def few_tokens(*arguments):
        vocabulary = whole(*arguments)
        return recipe.replace(vocabulary, tokens=vocabulary.tokens[:1500])

    monkeypatch.setattr(QuantizedTeacher, "run", bag_of_words)
    monkeypatch.setattr(recipe, "everyday", lambda: everyday()[:30])
    monkeypatch.setattr(recipe, "tomllib", SimpleNamespace(loads=lambda _: plan))
    monkeypatch.setattr(recipe, "_vocabulary", few_tokens)

    def run(out, status=0):
        result = CliRunner().invoke(command.main, ["texts", "--out", out], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.mark.slow
def test_a_folder_of_texts_becomes_a_model_and_a_stopped_run_ends_the_same(
    pretrain, tmp_path, monkeypatch, ctrl_c_after
):
    pretrain("unbroken.pt")
    monkeypatch.setattr(QuantizedTeacher, "run", None)  # its vectors are cached
    with ctrl_c_after(1):
        pretrain("base.pt", status=1)
    assert pretrain("base.pt").stderr.count("Epoch") == 3  # one in each stage
    unbroken, resumed = (Checkpoint.load(tmp_path / name) for name in ("unbroken.pt", "base.pt"))
    torch.testing.assert_close(resumed.weights, unbroken.weights, rtol=0, atol=0)

    model = sba_infer.load(made_up.unchecked_bundle(tmp_path / "base.sba", resumed))
    near, far = model.score("The car is blue", ["My car is blue", "Her house is red"])
    assert near > far
    assert model.score("waht is the car", "what is the car") == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("text/things.txt", b"", "has no texts"),
        ("text/things.txt.xz", b"not xz", "things.txt.xz cannot be read"),
        ("text/more.txt", "café".encode("cp1252"), "more.txt cannot be read"),
        ("parallel/mine.tsv", "good\t好\n".encode(), "must start with a header"),
    ],
)
def test_bad_input_is_named(tmp_path, name, content, message):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_bytes(content)
    with pytest.raises(sba_infer.SbaError, match=message):
        corpus.sample(tmp_path, {"text": {}, "parallel": {}})


def test_a_larger_quota_keeps_what_a_smaller_one_took(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/things.txt").write_text("\n".join([*TEXTS, *TEXTS, "", "x" * 300]))
    few, more, every = (
        set(corpus.sample(tmp_path, {"text": {"things": quota}}).numbers)
        for quota in ({"lines": 10}, {"lines": 40}, {})
    )
    assert (len(few), len(more), every) == (10, 40, set(TEXTS))
    assert few < more


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # the exporter's
def test_a_teacher_in_int8_gives_nearly_its_own_vectors(tmp_path):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "my", "her", "is", *COLOURS, *THINGS]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 24}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)

    texts = [" ".join(text.split()[n % 3 :]) for n, text in enumerate(TEXTS)]
    quick, exact = (kind(str(tmp_path)).encode(texts) for kind in (QuantizedTeacher, Teacher))
    assert 0 < np.abs(quick - exact).max() < 0.05 < exact.std(axis=0).mean()
