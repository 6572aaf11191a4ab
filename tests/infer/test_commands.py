import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import sba_infer


@pytest.fixture
def model(bundle):
    return sba_infer.load(bundle)


@pytest.fixture
def data(sba, pairs):
    with Path("pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text1", "text2", "label"), *pairs[:300]])
    return tuple(zip(*pairs[:300], strict=True))


def test_help_lists_every_command(sba):
    listed = {line.split()[0] for line in sba("--help").stdout.split("Commands:\n")[1].splitlines()}
    assert listed >= {
        "bench",
        "demo",
        "encode",
        "evaluate",
        "explain",
        "export",
        "parity",
        "score",
        "train",
    }


def test_score_of_two_texts(sba, bundle, model):
    a, b = "怎么取消订单", "如何取消订单"
    assert sba("score", bundle, a, b).stdout.split()[:2] == ["score", f"{model.score(a, b):.4f}"]
    assert json.loads(sba("score", bundle, a, b, "--json").stdout) == {
        "score": model.score(a, b),
        "match": model.match(a, b),
        "probability": model.probability(a, b),
        "conflict": None,
    }


def test_score_of_a_file_prints_json_lines(sba, bundle, model, data):
    a, b, _ = data
    result = sba("score", bundle, "--data", "pairs.csv", "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [row["score"] for row in rows] == model.score(a, b).tolist()
    assert [row["match"] for row in rows] == model.match(a, b).tolist()
    assert "pairs.csv" in result.stderr


@pytest.mark.parametrize("out", ["scores.csv", "scores.jsonl"])
def test_score_replaces_only_its_own_output(sba, bundle, data, out):
    for _ in range(2):
        assert "300 scores" in sba("score", bundle, "--data", "pairs.csv", "--out", out).stderr
    assert len(Path(out).read_text("utf-8").splitlines()) == 300 + out.endswith(".csv")
    assert "input" in sba("score", bundle, "--data", out, "--out", out, status=1).stderr
    Path(out).write_text("my notes")
    assert "not be replaced" in sba("score", bundle, "a", "b", "--out", out, status=1).stderr
    assert Path(out).read_text("utf-8") == "my notes"


def test_encode_writes_the_vectors_in_order(sba, bundle, model, texts):
    Path("texts.txt").write_text("\n".join(texts), encoding="utf-8")
    for _ in range(2):
        sba("encode", bundle, "--data", "texts.txt", "--out", "vectors.npy")
    assert np.array_equal(np.load("vectors.npy"), model.encode(texts))

    sba("encode", bundle, "--data", "absent.txt", "--out", "vectors.npy", status=1)
    sba("encode", bundle, "--data", "texts.txt", "--out", "texts.txt", status=1)
    assert len(np.load("vectors.npy")) == len(Path("texts.txt").read_text("utf-8").splitlines())


def test_evaluate(sba, bundle, model, data):
    a, b, labels = data
    figures = json.loads(sba("evaluate", bundle, "--data", "pairs.csv", "--json").stdout)
    assert figures["pairs"] == 300
    assert figures["auc"] == pytest.approx(roc_auc_score(labels, model.score(a, b)))
    assert figures["f1"] == pytest.approx(f1_score(labels, model.match(a, b)))
    assert {"accuracy", "precision", "recall", "pearson", "spearman"} < figures.keys()


def test_evaluate_takes_a_stray_number_for_a_bad_label(sba, bundle, data):
    with Path("pairs.csv").open("a") as file:
        file.write("one text,another,2\n")
    assert "line 302" in sba("evaluate", bundle, "--data", "pairs.csv", status=1).stderr


def test_explain(sba, bundle, model):
    result = json.loads(sba("explain", bundle, "cancel my order", "取消", "--json").stdout)
    found = [(entry["token"], entry["weight"]) for entry in result["texts"][0]["tokens"]]
    assert found == model.explain("cancel my order")
    assert result["score"] == model.score("cancel my order", "取消")
    assert "cancel" in sba("explain", bundle, "cancel my order").stdout


def test_control_characters_do_not_reach_the_terminal(sba, bundle):
    Path("pairs.jsonl").write_text(json.dumps({"text1": "a\x1b[2Jb\x9b", "text2": "\u202ec"}))
    shown = sba("score", bundle, "--data", "pairs.jsonl").stdout
    assert "a\\u001b[2Jb\\u009b\t\\u202ec" in shown


def test_a_warning_is_one_line_on_standard_error(sba, bundle):
    result = sba("score", bundle, "a " * 200, "b", "--json")
    assert result.stderr.startswith("Warning: A text has more than 128 tokens")
    assert result.stderr.count("\n") == result.stdout.count("\n") == 1


def test_mistakes_end_with_one_message(sba, bundle):
    assert "two texts" in sba("score", bundle, "only one", status=2).stderr
    assert sba("score", "absent.sba", "a", "b", status=1).stderr.count("\n") == 1
