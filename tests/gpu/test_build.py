"""Building engines, with NVIDIA's real builder where that runs, and storing them."""

import json
import os
import shlex
import sys

import onnx
import pytest

import sba_export
import sba_infer
from sba_export.tensorrt_compiler import compile_engine
from sba_infer import SbaError
from sba_infer.backends.cuda import engines, tensorrt_library
from sba_infer.backends.cuda.tensorrt import EngineRunner
from sba_infer.bundle import GRAPHS
from sba_infer.storage import with_checksum
from tests import made_up


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_rtx_builds_a_trained_model_with_no_gpu_and_no_torch(
    rtx, python, own_bundle, tmp_path, precision
):
    code = """if True:
        import sys
        from sba_export.cli import build
        sys.stderr = sys.stdout
        build(sys.argv[1:], standalone_mode=False)
        assert not {"torch", "onnx"} & set(sys.modules)
    """
    shown = python(code, own_bundle, "--precision", precision, CUDA_VISIBLE_DEVICES="")
    assert "the engine has not been run" in shown
    ((path, record),) = engines.records(own_bundle / "engines").items()
    assert f"Wrote {path}." in shown
    assert path.stat().st_size > (own_bundle / GRAPHS[precision]).stat().st_size / 2
    assert (record.precision, record.max_batch, record.max_tokens) == (precision, 256, 128)
    assert {"sm86", "sm120"} <= set(record.architectures)


@pytest.mark.slow
def test_without_a_gpu_the_next_step_runs_here(rtx, no_gpu, sba, bundle, monkeypatch):
    monkeypatch.setattr(sba_export.building, "compile_engine", lambda *_: b"an engine")
    result = sba("build", bundle, "--engine-dir", "engines")
    assert "Copy it to such a machine, and run sba-parity there" in result.stderr
    _, *command = shlex.split(result.stdout.partition("Next: ")[2])
    assert "1.0" in sba(*command).stdout


def test_in_fp16_the_lstms_input_fits_tensor_cores(bundle):
    graph = onnx.load(bundle / GRAPHS["fp16"]).graph
    weights = next(node for node in graph.node if node.op_type == "LSTM").input[1]
    assert next(each.dims for each in graph.initializer if each.name == weights) == [2, 4 * 24, 32]


def test_rtx_gives_its_parsers_errors_in_full(rtx, bundle):
    graph = onnx.load(bundle / GRAPHS["fp16"])
    next(node for node in graph.graph.node if node.op_type == "LSTM").input[4] = "lengths"
    library = tensorrt_library.load("tensorrt_rtx")
    with pytest.raises(SbaError, match=r"(?s)could not parse.*In node \d+ with name: \S+LSTM"):
        compile_engine(library, graph.SerializeToString(), 8, 8, None)


@pytest.mark.slow
def test_rtx_builds_for_the_gpu_at_hand_or_says_that_it_cannot(rtx, double, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(sba_export.building, "_check", lambda *_: None)  # it takes a real GPU
    small = made_up.unchecked_bundle(tmp_path, made_up.untrained(hidden=8))
    assert "-sm86-" in sba_export.build(small, max_batch=1, max_tokens=1).path.name
    for capability in ((7, 5), (9, 0)):
        double.capability = capability
        with pytest.raises(SbaError, match=r"cannot run this model on the Double 0.*-cu13\]"):
            sba_export.build(small)


@pytest.mark.slow
def test_with_a_gpu_the_build_ends_with_a_parity_check(double, sba, bundle, model):
    options = ("--engine-dir", "my engines", "--device", 1)
    before = sorted(bundle.iterdir())
    built = json.loads(sba("build", bundle, "--max-tokens", 20, "--json", *options).stdout)
    assert (built["precision"], built["parity"]["passed"]) == ("fp16", True)
    assert built["parity"]["detail"] == "tensorrt 11.0.0 on Double 1"
    assert sorted(bundle.iterdir()) == before

    advice = sba("build", bundle, "--max-tokens", 20, *options).stdout.partition("Next: ")[2]
    assert "--backend tensorrt" in advice
    sba(*shlex.split(advice)[1:])

    pair = (bundle, "refund", "my order", "--backend", "tensorrt", "--json", *options)
    score = json.loads(sba("score", *pair).stdout)["score"]
    assert score == pytest.approx(model.score("refund", "my order"), abs=5e-3)
    error = sba("score", *pair, "--precision", "fp32", status=1).stderr
    assert "no fp32 engine of this model. Run: sba-build" in error


def test_an_engine_is_kept_only_within_a_gpus_bounds(double, own_bundle, monkeypatch):
    encode = EngineRunner.encode

    def slightly_off(*arguments):
        vectors, attention = encode(*arguments)
        return vectors + error, attention

    monkeypatch.setattr(EngineRunner, "encode", slightly_off)
    monkeypatch.setattr(sba_export.samples, "standard", sba_export.samples.odd_shapes)
    error = 1e-3
    with pytest.raises(SbaError, match=r"not kept.*off by 1.0e-03"):
        sba_export.build(own_bundle, precision="fp32")
    assert not list(own_bundle.rglob("*.engine"))
    error = 1e-4  # too much for FP32 on a CPU
    assert sba_export.build(own_bundle, precision="fp32").path.exists()


def test_each_of_the_parsers_errors_is_shown(double):
    double.stack().append(0)
    with pytest.raises(SbaError, match="error 0\nerror 1"):
        compile_engine(tensorrt_library.load("tensorrt"), b"", 8, 8, None)
    double.stack().pop()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"architectures": ["sm75"]}, "for sm75, and this is .* with the Double 0"),
        ({"library": "tensorrt 10.3"}, "by tensorrt 10.3 .*, and this is tensorrt 11.0.0"),
        ({"system": "windows amd64"}, "on windows amd64"),
        ({"sha256": "0" * 64}, "is damaged"),
    ],
)
def test_a_mismatch_is_refused_with_the_command_that_rebuilds(
    on_double, sba, bundle, tmp_path, monkeypatch, change, cause
):
    on_double(max_batch=64, max_tokens=50)
    (path,) = (tmp_path / "engines").glob("*.json")
    path.write_bytes(with_checksum(json.loads(path.read_text()) | change))
    options = {"backend": "tensorrt", "precision": "fp32", "engine_dir": path.parent}
    with pytest.raises(SbaError, match=cause) as caught:
        sba_infer.load(bundle, **options)

    command, *arguments = shlex.split(str(caught.value).partition("Run: ")[2])
    assert command == "sba-build"
    monkeypatch.setattr(sba_export.samples, "standard", sba_export.samples.odd_shapes)
    sba("build", *arguments)
    (record,) = engines.records(path.parent).values()
    assert (record.max_batch, record.max_tokens) == (64, 50)
    sba_infer.load(bundle, **options).close()


@pytest.mark.parametrize("damage", ["", "[]", '{"max_batch": 1}'])
def test_a_damaged_record_is_no_engine(on_double, bundle, tmp_path, damage):
    on_double()
    next((tmp_path / "engines").glob("*.json")).write_text(damage)
    with pytest.raises(SbaError, match=r"no fp32 engine of this model\. Run: sba-build"):
        sba_infer.load(bundle, "tensorrt", "fp32", engine_dir=tmp_path / "engines")


def test_a_read_only_bundle_is_told_of_engine_dir(sba, bundle, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert "--engine-dir" in sba("build", bundle, status=1).stderr


@pytest.mark.parametrize("option", ["--max-batch", "--max-tokens"])
def test_an_empty_profile_is_refused(sba, bundle, option):
    assert "from 1 to 4096" in sba("build", bundle, option, 0, status=1).stderr


@pytest.mark.slow
def test_exporting_again_keeps_the_engines_that_still_fit(double, tmp_path, monkeypatch):
    monkeypatch.setattr(sba_export.samples, "standard", sba_export.samples.odd_shapes)
    made_up.untrained(hidden=8).save(checkpoint := tmp_path / "model.pt")
    bundle = sba_export.export(checkpoint)
    sba_export.build(bundle)
    sba_export.export(checkpoint, threshold=0.9)
    with sba_infer.load(bundle, "tensorrt") as again:
        assert (again.threshold, again.precision) == (0.9, "fp16")

    made_up.untrained(seed=1, hidden=8).save(checkpoint)
    sba_export.export(checkpoint)
    assert not list(bundle.glob("engines/*"))
    (bundle / "engines").mkdir(exist_ok=True)
    (bundle / "engines" / "mine.engine").touch()
    with pytest.raises(SbaError, match="will not be replaced"):
        sba_export.export(checkpoint)
