"""The ready-made models: their names, and text as people type it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_export import samples
from sba_infer import SbaError
from sba_infer.backends import LoadOptions
from sba_infer.bundle import READY_MADE, Bundle
from sba_infer.jobs.ray import PackedBundle

LINK = "https://shop.example.org/faq/view?item=77120&src=mail"


@pytest.fixture(scope="module")
def base():
    return sba_infer.load("base-2")


def test_it_is_small_runs_in_int8_and_holds_nothing_of_pkuseg(base):
    assert sum(path.stat().st_size for path in (READY_MADE / "base-2").iterdir()) < 12e6
    assert (base.precision, base.segmenter) == ("int8", None)


@pytest.mark.slow
def test_an_faq_is_searched_in_either_language_with_no_training(sba):
    Path("faq.csv").write_text(
        "question,answer\nHow do I get a refund?,Write to us.\nWhere is my parcel?,See Orders.\n"
        "怎么修改密码,在设置里\n",
        encoding="utf-8",
    )
    sba("index", "base-2", "--data", "faq.csv", "--out", "faq.index")

    def answers(query):
        hits = json.loads(sba("search", "base-2", "faq.index", query, "--json").stdout)["hits"]
        return [hit["metadata"]["answer"] for hit in hits]

    assert answers("how do I get my money back") == ["Write to us."]
    assert answers("how can I change my password") == ["在设置里"]
    assert answers("what's the weather") == []
    assert json.loads(sba("score", "base-2", "怎么退款", "如何申请退款", "--json").stdout)["match"]


def test_a_folder_of_that_name_comes_first(base, own_bundle, model, tmp_path, monkeypatch):
    pickled = pickle.dumps(base)
    assert str(READY_MADE).encode() not in pickled  # so it opens in another environment too
    assert pickle.loads(pickled).fingerprint == base.fingerprint
    monkeypatch.chdir(tmp_path)
    own_bundle.rename("base-2")
    assert sba_infer.load("base-2").fingerprint == model.fingerprint
    with pytest.raises(SbaError, match="fingerprint has changed"):
        pickle.loads(pickled)


def test_a_ray_worker_gets_all_that_it_needs(base, texts):
    on_worker = PackedBundle(Bundle("base-2"), LoadOptions()).load()
    assert on_worker.encode(texts).tobytes() == base.encode(texts).tobytes()


@pytest.mark.slow
def test_the_other_back_ends_get_the_same_model_by_export(sba, base, texts, monkeypatch):
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)
    for command in (("score", "base-2", "a", "b", "--backend", "onnx-cpu"), ("build", "base-2")):
        assert "sba-export base-2 --out" in sba(*command, status=1).stderr
    sba("export", "base-2", "--out", "full")
    full = sba_infer.load("full", "onnx-cpu")
    assert (full.fingerprint, full.threshold) == (base.fingerprint, base.threshold)
    expected = sba_infer.load("base-2", precision="fp32").encode(texts)
    np.testing.assert_allclose(full.encode(texts), expected, atol=1e-5)
    assert sum(path.stat().st_size for path in Path("full").iterdir()) < 34e6
    assert "a bundle already" in sba("export", "full", status=1).stderr


@pytest.mark.parametrize(
    ("plain", "typed"),
    [
        ("快递还没送到", "快递还没送到！！！！！！！！！！！！"),
        ("my screen is frozen", "my screen is frozen???????? 😭😭😭😭😭"),
        ("发票怎么开", f"发票怎么开 {LINK}"),
        ("how do I renew my visa", f"{LINK} how do I renew my visa"),
        ("会员怎么续费", '<div class="q">会员怎么续费&nbsp;</div>'),
        ("押金要交两千元", "押金要交2000元"),
        ("book a table for twelve", "book a table for 12"),
        ("the printer is broken", "the pirnter is borken"),
    ],
)
def test_a_text_matches_itself_as_people_type_it(base, plain, typed):
    assert base.match(plain, typed)


@pytest.mark.parametrize(
    ("text", "paraphrase", "other"),
    [
        ("How do I get a refund?", "I want my money back", "How do I get a receipt?"),
        ("What time do you open?", "What are your opening hours?", "Where is your shop?"),
        ("试用期是30天吗", "试用期有三十天吗", "试用期是3天吗"),
        ("buses from Leeds to York", "Leeds to York by bus", "buses from York to Leeds"),
    ],
)
def test_an_everyday_paraphrase_matches_and_another_question_does_not(text, paraphrase, other):
    assert sba_infer.load("base-2").match(text, [paraphrase, other]).tolist() == [True, False]


def test_a_shared_link_makes_no_duplicates(base):
    questions = [
        "发票怎么开",
        "会员怎么续费",
        "快递到哪了",
        "Is parking free?",
        "Can I bring a dog?",
    ]
    assert not sba_infer.deduplicate(base, [f"{text} {LINK}" for text in questions]).dropped
