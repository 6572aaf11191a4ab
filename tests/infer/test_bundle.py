import json
import shutil

import numpy as np
import pytest

import sba_infer
from sba_infer import SbaError, storage
from sba_infer import bundle as files

OPENED = [files.WEIGHTS, files.VOCABULARY, files.NORMALIZATION, files.SEGMENTER, files.GRAPH]


def edit_config(bundle, **changes):
    path = bundle / files.CONFIG
    path.write_bytes(storage.with_checksum(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize("name", OPENED)
@pytest.mark.parametrize("fault", ["truncated", "altered", "missing"])
def test_a_damaged_file_is_refused_by_name(own_bundle, name, fault):
    data = bytearray((own_bundle / name).read_bytes())
    data[-9] ^= 1
    (own_bundle / name).unlink()
    if fault != "missing":
        (own_bundle / name).write_bytes(data[:-1] if fault == "truncated" else data)
    with pytest.raises(SbaError, match=name):
        sba_infer.load(own_bundle, "onnx-cpu" if name == files.GRAPH else "native")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": files.FORMAT.version + 1}, "newer"),
        ({"format": "other"}, "not a bundle"),
        ({"threshold": "high"}, "config.json is damaged"),
        ({"threshold": float("nan")}, "config.json is damaged"),
        ({"files": {}}, "config.json is damaged"),
        ({"network": {"dimension": 128}}, "config.json is damaged"),
        ({"int8_version": 3}, "config.json is damaged"),
        ({"labels": ["one"]}, "config.json is damaged"),
    ],
)
def test_a_bad_config_is_refused(own_bundle, changes, message):
    edit_config(own_bundle, **changes)
    with pytest.raises(SbaError, match=message):
        sba_infer.load(own_bundle)


def test_a_graph_that_onnxruntime_rejects_is_refused_by_name(own_bundle):
    (graph := own_bundle / files.GRAPH).write_bytes(b"junk")
    entry = {files.GRAPH: {"bytes": 4, "sha256": storage.file_hash(graph)}}
    edit_config(own_bundle, files=files.Bundle(own_bundle).config["files"] | entry)
    with pytest.raises(SbaError, match=files.GRAPH):
        sba_infer.load(own_bundle, "onnx-cpu")


@pytest.mark.slow
def test_no_changed_byte_of_the_config_goes_unnoticed(own_bundle):
    path = own_bundle / files.CONFIG
    whole = path.read_bytes()
    values, refusals = json.loads(whole), []
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert files.Bundle(own_bundle).config == values  # a digit beyond a float's precision
        except SbaError as error:
            refusals.append(str(error))
    assert len(refusals) > len(whole) - 5
    assert all(files.CONFIG in refusal for refusal in refusals)


def test_a_config_that_is_only_laid_out_anew_still_loads(own_bundle, model):
    path = own_bundle / files.CONFIG
    text = json.dumps(json.loads(path.read_bytes()), indent="\t", sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert sba_infer.load(own_bundle).fingerprint == model.fingerprint


def test_what_is_not_a_bundle_is_named_with_the_remedy(checkpoint, tmp_path):
    for path, message in [
        (tmp_path / "absent.sba", "absent.sba does not exist"),
        (tmp_path, "no config.json"),
        (checkpoint, "run: sba-export"),
    ]:
        with pytest.raises(SbaError, match=message):
            sba_infer.load(path)


def test_loading_starts_again_if_the_bundle_is_swapped_meanwhile(own_bundle, monkeypatch):
    stale = files.Bundle(own_bundle)
    stale.manifest = {}
    stale.files[files.WEIGHTS] = (0, "the hash of the weights that were here before")
    bundles = iter([stale, files.Bundle(own_bundle)])
    monkeypatch.setattr(sba_infer.model, "Bundle", lambda _: next(bundles))
    assert sba_infer.load(own_bundle).encode("hi").any()


@pytest.mark.parametrize("in_one_step", [True, False])
def test_a_running_model_keeps_a_bundle_that_is_replaced(
    own_bundle, texts, monkeypatch, in_one_step
):
    if not in_one_step:
        monkeypatch.setattr(storage.writing, "_exchange", lambda *_: False)
    model = sba_infer.load(own_bundle)
    before = model.encode(texts)
    with storage.new_folder(own_bundle) as draft:
        (draft / "new").touch()
    assert [path.name for path in own_bundle.parent.rglob("*")] == ["model.sba", "new"]
    assert np.array_equal(model.encode(texts), before)


@pytest.mark.parametrize("backend", ["native", "onnx-cpu"])
@pytest.mark.parametrize("kept", [0, 1], ids=["emptied", "zeroed"])
def test_a_loaded_model_does_not_change_with_its_files(own_bundle, texts, backend, kept):
    """`cp` empties each file, and then writes into it."""
    if backend == "onnx-cpu":
        pytest.importorskip("onnxruntime")
    model = sba_infer.load(own_bundle, backend)
    before = model.encode(texts), model.segmenter.cut(texts[0]), model.fingerprint
    for path in own_bundle.iterdir():
        path.write_bytes(bytes(kept * path.stat().st_size))
    assert np.array_equal(model.encode(texts), before[0])
    assert (model.segmenter.cut(texts[0]), model.fingerprint) == before[1:]
    shutil.rmtree(own_bundle)  # which Windows refuses while a file is open or mapped


@pytest.mark.parametrize("name", [path.name for path in files.READY_MADE.glob("base-*")])
def test_a_ready_made_name_yields_to_a_path(name, own_bundle, monkeypatch):
    monkeypatch.chdir(own_bundle.parent)
    assert files.Bundle(name).ready_made
    with pytest.raises(SbaError, match="does not exist"):
        files.Bundle(f"elsewhere/{name}")
    own_bundle.rename(name)
    assert not files.Bundle(name).ready_made
