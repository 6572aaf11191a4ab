"""What users stored with any release opens whole. Never edit the samples in stored/.

This file uses no fixture of conftest.py, so that it can also test a wheel that has no extras.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import sba_export
import sba_infer
from sba_infer.conflicts import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::sba_infer.errors.TruncationWarning")

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
each_model = pytest.mark.parametrize("name", ["pairs", "classes"])


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_bytes())


def check(model, expected, name, bound):
    texts = expected["texts"]
    assert [model.tokenize(text) for text in texts] == expected[name]["tokens"]
    np.testing.assert_allclose(model.encode(texts), expected[name]["vectors"], rtol=0, atol=bound)
    if name == "classes":
        assert [label for label, _ in model.classify(texts)] == expected["labels"]
    else:
        assert [model.segmenter.cut(text) for text in texts] == expected["words"]
        assert model.threshold == expected["threshold"]
        assert {*KINDS} - {*model.checks} == {*expected.get("disabled_checks", ())}
        assert model.probability(*texts[:2]) == pytest.approx(expected["probability"], abs=bound)
    # An index goes by the fingerprint, so a checkpoint that is exported again must keep it too.
    assert model.fingerprint == expected[name]["fingerprint"]


@each_model
@pytest.mark.parametrize(
    ("backend", "precision", "bound"),
    [("native", "fp32", 1e-5), ("native", "int16", 2e-3), ("onnx-cpu", "fp32", 1e-5)],
)
def test_a_stored_bundle_gives_its_answers(folder, expected, name, backend, precision, bound):
    if backend == "onnx-cpu":
        pytest.importorskip("onnxruntime")
    check(sba_infer.load(folder / f"{name}.sba", backend, precision), expected, name, bound)


@pytest.mark.slow
@each_model
def test_a_stored_checkpoint_exports_to_the_same_model(
    folder, expected, name, tmp_path, monkeypatch
):
    pytest.importorskip("torch")
    from sba_export import samples

    monkeypatch.setattr(samples, "standard", samples.odd_shapes)
    monkeypatch.setattr("spacy_pkuseg.__path__", [str(folder / "pkuseg")])  # for its dictionary
    monkeypatch.setenv("SBA_CACHE_DIR", str(tmp_path / "cache"))
    segmenter = folder / "pkuseg" if name == "pairs" else None
    path = sba_export.export(folder / f"{name}.pt", tmp_path / "model.sba", segmenter=segmenter)
    check(sba_infer.load(path, precision="fp32"), expected, name, 1e-5)
    stored, again = (sba_infer.load(p, precision="int8") for p in (folder / f"{name}.sba", path))
    assert np.array_equal(stored.encode(expected["texts"]), again.encode(expected["texts"]))


def test_a_stored_index_gives_its_hits(folder, expected):
    model = sba_infer.load(folder / "pairs.sba", precision="fp32")
    index = sba_infer.Index.load(folder / "pairs.index", model)
    found = [(h.id, h.text, h.score, h.metadata) for h in index.search(expected["texts"][0])]
    assert found == [(i, t, pytest.approx(s, abs=2e-5), m) for i, t, s, m, *_ in expected["hits"]]
    assert index.min_score == expected.get("min_score", model.threshold)
    assert index.add(["one more"]) == [expected["next_id"]]
