"""Writes tiny samples of today's formats into a new folder, for test_stored.py.

    python -m tests.promises.store tests/promises/stored/NAME

Run it when a format gets a new version. A folder that is there already is never changed.
"""

import json
import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import spacy_pkuseg

import sba_export
import sba_infer
from sba_infer.tokenizer import NEWEST_RULES, Vocabulary
from sba_train import pkuseg
from sba_train.network import quantized
from sba_train.normalization import normalization_tables
from tests import made_up

TEXTS = [
    "我的电动车在上海",
    "取消我的订单退款",
    "電動車在線，訂單取消",
    "The ＶＩＰ refund, café 15",
    "can’t cancel 🦜 C++",
    "refund " * 12,
    "订 单 refnud",
    "z",
    "",
]
VOCABULARY = Vocabulary(
    (
        *"电动车在线上海退款订单取消我1",
        "电动",
        "订单",
        "refund",
        "can",
        "n't",
        "##5",
        "##cel",
        "c++",
    ),
    buckets=512,
    max_tokens=12,
    stop_words=("the", "的"),
    user_words=("电动", "C++"),
    rules=NEWEST_RULES,
)


def few_normalizations():
    """The real tables, without the rows that TEXTS does not need."""
    tables, needed = normalization_tables(), set(map(ord, "".join(TEXTS)))
    codes, ends = tables["folds"].T
    folds = [
        f for f in zip(codes, np.split(tables["folded"], ends), strict=False) if f[0] in needed
    ]
    ends = np.cumsum([len(folded) for _, folded in folds])
    return tables | {
        "folds": np.array([[code for code, _ in folds], ends], np.int32).T.copy(),
        "folded": np.concatenate([folded for _, folded in folds]),
        "compositions": tables["compositions"][np.isin(tables["compositions"][:, 2], [*needed])],
    }


def store(name, vocabulary, segmenter, classes=()):
    sizes = {"embedding": 6, "hidden": 5, "attention": 4, "dimension": len(classes) or 8}
    checkpoint = made_up.untrained(scale=4.0, classes=classes, vocabulary=vocabulary, **sizes)
    rows, scale = quantized(checkpoint.weights["embedding.weight"])
    checkpoint.weights["embedding.weight"] = rows * scale[:, None]
    checkpoint.normalization, checkpoint.segmenter = few_normalizations(), segmenter
    checkpoint.int8_embedding, checkpoint.disabled_checks = True, [] if classes else ["number"]
    checkpoint.save(Path(f"{name}.pt"))
    bundle = sba_export.export(f"{name}.pt", segmenter=segmenter and "pkuseg")
    model = sba_infer.load(bundle, precision="fp32")
    return model, {
        "fingerprint": model.fingerprint,
        "tokens": [model.tokenize(text) for text in TEXTS],
        "vectors": model.encode(TEXTS).astype(float).round(7).tolist(),
    }


def main(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    made_up.pkuseg_model(Path("pkuseg"), words=12)
    # spacy-pkuseg's own dictionary would compile to 12 MB.
    Path("pkuseg/dicts").mkdir()
    Path("pkuseg/dicts/default.pkl").write_bytes(pickle.dumps("车在上海\n我的电动\n退款"))
    spacy_pkuseg.__path__ = ["pkuseg"]
    with np.load("pkuseg/weights.npz") as stored:
        arrays = dict(stored)
    arrays["w"][::50] += 1e-5  # too fine for the compiled segmenter's narrow rows
    np.savez_compressed("pkuseg/weights.npz", **arrays)

    segmenter = {"name": "pkuseg", "sha256": pkuseg.find("./pkuseg").sha256}
    model, pairs = store("pairs", VOCABULARY, segmenter)
    plain = replace(VOCABULARY, stop_words=(), user_words=())  # so that it has a tokenizer.json
    classifier, classes = store("classes", plain, None, ["好", "bad", "3"])
    index = sba_infer.Index(model)
    index.add(TEXTS[:3], metadata=[{"答案": "是"}, None, [1, 2.5]])
    index.add(TEXTS[3:5], ids=["vip", 7])
    index.remove(7)
    index.min_score = 0.125
    index.save("pairs.index")
    expected = {
        "texts": TEXTS,
        "pairs": pairs,
        "classes": classes,
        "words": [model.segmenter.cut(text) for text in TEXTS],
        "threshold": model.threshold,
        "disabled_checks": ["number"],
        "probability": model.probability(*TEXTS[:2]),
        "labels": [label for label, _ in classifier.classify(TEXTS)],
        "hits": index.search(TEXTS[0]),
        "min_score": index.min_score,
        "next_id": index.add("one more")[0],
    }
    lines = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in expected.items())
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
