import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import sba_infer
from sba_export import export, graph, samples
from sba_export.tensorrt_compiler import compile_engine
from sba_infer import SbaError
from sba_infer.backends.cuda import tensorrt_library
from sba_infer.bundle import GRAPHS, SCALE, Bundle
from tests import made_up

SMALL = {"embedding": 6, "hidden": 5, "attention": 4, "dimension": 8}


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(samples, "standard", samples.odd_shapes)


@pytest.fixture
def small(tmp_path):
    made_up.untrained(**SMALL).save(path := tmp_path / "small.pt")
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("classifier", [False, True])
@pytest.mark.parametrize("precision", GRAPHS)
def test_the_graph_has_the_form_that_tensorrt_builds(precision, classifier):
    weights = made_up.weights(**SMALL, classifier=classifier)
    model = onnx.load_from_string(graph.onnx_graph(weights, precision))
    onnx.checker.check_model(model, full_check=True)

    def signature(value):
        tensor = value.type.tensor_type
        shape = [dim.dim_param or dim.dim_value for dim in tensor.shape.dim]
        return value.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name, shape

    assert [signature(value) for value in (*model.graph.input, *model.graph.output)] == [
        ("ids", "int32", ["batch", "tokens"]),
        ("lengths", "int32", ["batch"]),
        ("vectors", "float32", ["batch", 8]),
        ("attention", "float32", ["batch", "tokens"]),
    ]
    (lstm,) = (node for node in model.graph.node if node.op_type == "LSTM")
    assert len(lstm.input) == 4  # no sequence_lens
    (inputs,) = (each for each in model.graph.initializer if each.name == lstm.input[1])
    found = onnx.numpy_helper.to_array(inputs)
    assert (found.dtype, found.shape[2]) == {"fp32": ("f4", 7), "fp16": ("f2", 8)}[precision]
    assert model.opset_import[0].version == 17


@pytest.mark.slow
def test_tensorrt_builds_a_graph_whose_rows_are_in_int8():
    pytest.importorskip(tensorrt_library.RTX)
    weights = made_up.weights(**SMALL)
    weights |= {"embedding": np.ones((30, 6), np.int8), SCALE: np.ones(30, np.float32)}
    library = tensorrt_library.load(tensorrt_library.RTX)
    assert compile_engine(library, graph.onnx_graph(weights, "fp16"), 16, 32, None)


def test_the_fingerprint_covers_the_weights_and_not_the_threshold(sba, small):
    first = sba_infer.load(export(small))
    sba("export", small, "--out", "model.sba", "--threshold", "0.9")
    again = sba_infer.load("model.sba")
    assert (again.threshold, again.fingerprint) == (0.9, first.fingerprint)

    stored = torch.load(small)
    stored["weights"]["dense.bias"][0] += 1e-3
    torch.save(stored, "model.pt")
    assert "sba score model.sba" in sba("export", "model.pt").stdout
    assert sba_infer.load("model.sba").fingerprint != first.fingerprint


def test_the_checks_that_training_switched_off_stay_off(small):
    pair = ("a room for 2", "a room for 3")
    assert sba_infer.load(export(small, threshold=-1)).compare(*pair).conflict.kind == "number"
    replace(made_up.untrained(**SMALL), disabled_checks=["number"]).save(small)
    model = sba_infer.load(export(small, threshold=-1))
    assert "number" not in model.checks
    assert model.match(*pair)


def test_a_ready_made_model_keeps_its_vectors_and_its_rows_in_int8(tmp_path, texts):
    full = export("base-1", tmp_path / "full.sba")
    shipped = sba_infer.load("base-1", precision="int8")
    exported = sba_infer.load(full, precision="int8")
    assert exported.fingerprint == shipped.fingerprint
    assert np.array_equal(exported.encode(texts), shipped.encode(texts))
    sizes = {name: size for name, (size, _) in Bundle(full).files.items()}
    assert all(sizes[name] < 1.01 * sizes["weights.safetensors"] for name in GRAPHS.values())


@pytest.mark.skipif(os.name != "posix", reason="only POSIX has these modes")
def test_a_private_checkpoint_gives_a_private_bundle(small):
    small.chmod(0o600)
    assert not export(small).stat().st_mode & 0o077


def test_a_graph_that_fails_the_check_is_not_published(small, own_bundle, monkeypatch):
    before = contents(own_bundle.parent)
    monkeypatch.setattr(graph, "MASKED", 0.0)  # right at full length, wrong on padded rows
    with pytest.raises(SbaError, match=r"Nothing was exported.*onnx-cpu"):
        export(small, own_bundle)
    assert contents(own_bundle.parent) == before


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, ours: None, "does not exist"),
        (lambda path, ours: path.write_text("text"), "not a checkpoint"),
        (lambda path, ours: path.write_bytes(ours.read_bytes()[:-99]), "damaged"),
        (lambda path, ours: torch.save(torch.nn.Linear(1, 1), path), "not a checkpoint"),
        (lambda path, ours: torch.save({"a": torch.ones(1)}, path), "not a checkpoint"),
        (lambda path, ours: torch.save(torch.load(ours) | {"format_version": 9}, path), "newer"),
        (lambda path, ours: torch.save(torch.load(ours) | {"weights": {}}, path), "damaged"),
        (lambda path, ours: made_up.untrained(scale=float("nan")).save(path), "weight of nan"),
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
