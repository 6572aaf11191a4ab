"""Att-BiLSTM, from a file of classes to every command."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import sba_export
import sba_infer
from sba_export.parity import bounds_of
from sba_infer import SbaError
from sba_train import train
from sba_train.examples import faq

pytestmark = pytest.mark.slow

ROWS = [(phrasing.text, phrasing.topic) for phrasing in faq()]
SEEN, UNSEEN = [row for n, row in enumerate(ROWS) if n % 5], ROWS[::5]


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier") / "model.pt"
    return sba_export.export(train(SEEN, out, task="classify", segmenter="chars", epochs=1))


def test_every_back_end_gives_the_classes_of_unseen_texts(classifier, load_fp32):
    texts, labels = zip(*UNSEEN, strict=True)
    model = load_fp32(classifier)
    found, chances = zip(*model.classify(texts), strict=True)
    assert np.mean(np.array(found) == labels) > 0.6  # of twelve classes
    expected = sba_infer.load(classifier, precision="fp32").classify(texts)
    assert list(found) == [label for label, _ in expected]
    bound = bounds_of(model.backend, "fp32").vector
    assert chances == pytest.approx([chance for _, chance in expected], abs=bound)
    assert model.classify(texts[0]) == (found[0], pytest.approx(chances[0], abs=bound))
    assert (model.classify([]), model.classify("")[1]) == ([], 0)


def test_each_kind_of_model_refuses_the_others_work(classifier, model):
    with pytest.raises(SbaError, match="Use classify"):
        sba_infer.load(classifier).score("a", "b")
    with pytest.raises(SbaError, match="--task classify"):
        model.classify("a")


def test_the_commands(sba, classifier):
    model = sba_infer.load(classifier)
    Path("test.tsv").write_text("text\tlabel\n" + "".join(f"{t}\t{y}\n" for t, y in UNSEEN))
    expected = model.classify([text for text, _ in UNSEEN])
    lines = sba("classify", classifier, "--data", "test.tsv", "--json").stdout.splitlines()
    assert [(row["label"], row["probability"]) for row in map(json.loads, lines)] == expected
    assert sba("classify", classifier, UNSEEN[0][0]).stdout.split()[3] == expected[0][0]
    explained = json.loads(sba("explain", classifier, UNSEEN[0][0], "--json").stdout)
    assert explained["label"] == expected[0][0]

    shown = sba("evaluate", classifier, "--data", "test.tsv", "--json", "--report", "report.html")
    right = [found == label for (found, _), (_, label) in zip(expected, UNSEEN, strict=True)]
    assert json.loads(shown.stdout)["accuracy"] == pytest.approx(np.mean(right))
    assert json.loads(sba("parity", classifier, "--data", "test.tsv", "--json").stdout)["passed"]


def test_tensorrt_builds_a_classifier(classifier, tmp_path):
    if not find_spec("tensorrt_rtx"):
        pytest.skip("tensorrt-rtx is not installed")
    assert sba_export.build(classifier, precision="fp16", engine_dir=tmp_path).path.stat().st_size


def test_labels_stay_as_written_and_init_adds_classes(trained, tmp_path):
    (path := tmp_path / "data.csv").write_text("label,text\n" + "01,good food\n1.0,bad news\n" * 9)
    earlier, _ = trained(path, "earlier", task="classify")
    assert earlier.classes == ["01", "1.0"]
    rows = [("good food", "01"), ("so so", "中")] * 15
    later, model = trained(rows, task="classify", init=tmp_path / "earlier.pt", epochs=6)
    assert later.classes == ["01", "1.0", "中"]
    assert [label for label, _ in model.classify(["so so", "good food"])] == ["中", "01"]
