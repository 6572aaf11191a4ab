from pathlib import Path

import onnx
import pytest
import torch

import sba_infer
from sba_export import export, graph, samples
from sba_infer import SbaError
from sba_infer.bundle import GRAPHS
from tests import made_up


@pytest.fixture(autouse=True)
def _small_sample(bundle, monkeypatch):
    """The session's bundle has been through the check on the whole sample."""
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", GRAPHS.values())
def test_the_graph_has_the_form_that_tensorrt_builds(bundle, name):
    model = onnx.load(bundle / name, load_external_data=False)
    onnx.checker.check_model(model, full_check=True)

    def signature(value):
        tensor = value.type.tensor_type
        shape = [dim.dim_param or dim.dim_value for dim in tensor.shape.dim]
        return value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, shape

    assert [signature(value) for value in (*model.graph.input, *model.graph.output)] == [
        ("ids", "int32", ["batch", "tokens"]),
        ("lengths", "int32", ["batch"]),
        ("vectors", "float32", ["batch", 128]),
        ("attention", "float32", ["batch", "tokens"]),
    ]
    (lstm,) = (node for node in model.graph.node if node.op_type == "LSTM")
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in lstm.attribute}
    assert (attributes["direction"], attributes.get("layout", 0)) == (b"bidirectional", 0)
    assert lstm.input[4] == ""  # no sequence_lens
    assert model.opset_import[0].version == 17


@pytest.mark.slow
def test_the_fingerprint_covers_the_weights_and_not_the_threshold(sba, checkpoint, model):
    sba("export", checkpoint, "--out", "model.sba", "--threshold", "0.9")
    again = sba_infer.load("model.sba")
    assert (again.threshold, again.fingerprint) == (0.9, model.fingerprint)

    stored = torch.load(checkpoint)
    stored["weights"]["dense.bias"][0] += 1e-3
    torch.save(stored, "model.pt")
    assert "sba score model.sba" in sba("export", "model.pt").stdout
    assert sba_infer.load("model.sba").fingerprint != model.fingerprint


@pytest.mark.slow
def test_a_graph_that_fails_the_check_is_not_published(checkpoint, own_bundle, monkeypatch):
    before = contents(own_bundle.parent)
    monkeypatch.setattr(graph, "MASKED", 0.0)  # right at full length, wrong on padded rows
    with pytest.raises(SbaError, match=r"Nothing was exported.*onnx-cpu"):
        export(checkpoint, own_bundle)
    assert contents(own_bundle.parent) == before


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, ours: None, "does not exist"),
        (lambda path, ours: path.write_text("text"), "not a checkpoint"),
        (lambda path, ours: path.write_bytes(ours.read_bytes()[:-99]), "damaged"),
        (lambda path, ours: torch.save(torch.nn.Linear(1, 1), path), "not a checkpoint"),
        (lambda path, ours: torch.save({"a": torch.ones(1)}, path), "not a checkpoint"),
        (lambda path, ours: torch.save(torch.load(ours) | {"format_version": 3}, path), "newer"),
        (lambda path, ours: torch.save(torch.load(ours) | {"weights": {}}, path), "damaged"),
        (lambda path, ours: made_up.untrained(scale=float("nan")).save(path), "not finite"),
    ],
)
def test_a_bad_checkpoint_is_named_and_leaves_the_bundle(
    sba, checkpoint, own_bundle, write, message
):
    before = contents(own_bundle)
    write(Path("model.pt"), checkpoint)
    error = sba("export", "model.pt", status=1).stderr
    assert "model.pt" in error
    assert message in error
    assert contents(own_bundle) == before


def test_a_folder_with_the_users_own_files_is_never_replaced(checkpoint, own_bundle):
    (own_bundle / "notes.txt").write_text("mine")
    for out in (own_bundle, own_bundle / "notes.txt", own_bundle.parent):
        with pytest.raises(SbaError, match="will not be replaced"):
            export(checkpoint, out)
    assert (own_bundle / "notes.txt").read_text() == "mine"


def test_a_threshold_that_is_no_score_is_refused(checkpoint, tmp_path):
    with pytest.raises(ValueError, match="from -1 to 1"):
        export(checkpoint, tmp_path / "model.sba", threshold=80)
