"""The parts of --ray that need no cluster."""

import socket
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_infer.backends import LoadOptions
from sba_infer.bundle import GRAPH, WEIGHTS, Bundle
from sba_infer.jobs.ray import PackedBundle

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="ray is not installed")


@pytest.fixture
def refused(sba, bundle):
    Path("in.txt").write_text("a\n")

    def run(*options, model=bundle):
        result = sba("encode", model, "--data", "in.txt", "--out", "out.npy", *options, status=1)
        (line,) = result.stderr.splitlines()
        assert (result.stdout, list(Path().glob("*out.npy*"))) == ("", [])
        return line

    return run


@pytest.mark.parametrize("backend", ["native", "onnx-cpu"])
def test_a_packed_bundle_loads_and_leaves_no_copy(bundle, texts, backend, tmp_path, monkeypatch):
    if backend != "native":
        pytest.importorskip("onnxruntime")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    packed = PackedBundle(Bundle(bundle), LoadOptions("fp32", backend=backend))
    assert (GRAPH in packed.files) == (backend != "native")
    model = packed.load()
    assert not list(tmp_path.glob("sba-*"))
    expected = sba_infer.load(bundle, backend, "fp32", 1).encode(texts[:50])
    assert np.array_equal(model.encode(texts[:50]), expected)


def test_a_packed_bundle_for_tensorrt_takes_the_engines(bundle, tmp_path):
    (tmp_path / "fp16-tensorrt-10.engine").write_bytes(b"engine")
    packed = PackedBundle(Bundle(bundle), LoadOptions("fp16", 1, 0, tmp_path, "tensorrt"))
    assert packed.files["engines/fp16-tensorrt-10.engine"].tobytes() == b"engine"


def test_a_missing_extra_is_one_line(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert 'pip install ".[ray]"' in refused("--ray")


@needs_ray
@pytest.mark.parametrize(
    "address", ["", "127.0.0.1", "127.0.0.1:port", "ray://127.0.0.1:1", "127.0.0.1:99999", "[::1"]
)
def test_a_malformed_address_is_one_line(refused, address):
    assert "is not HOST:PORT" in refused(f"--ray={address}")


@needs_ray
def test_an_address_where_nothing_listens_is_one_line(refused):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert f"No Ray cluster answers at {address}" in refused("--ray", address)


@needs_ray
def test_a_private_cluster_needs_a_ray_that_asks_for_a_token(refused, monkeypatch):
    monkeypatch.setattr("sba_infer.jobs.ray.version", lambda _: "2.9.3")
    monkeypatch.delattr("sba_infer.jobs.ray.connected")
    assert "Before 2.52" in refused("--ray")


@needs_ray
def test_mistakes_are_found_before_ray_starts(refused, own_bundle, monkeypatch):
    monkeypatch.delattr("sba_infer.jobs.ray.connected")
    assert "Leave out --device" in refused("--device", 1, "--ray")
    assert "nothing" in refused("--columns", "nothing", "--ray")
    (own_bundle / WEIGHTS).write_bytes(b"")
    assert "damaged" in refused("--ray", model=own_bundle)


def test_two_texts_do_not_go_to_ray(sba, bundle):
    assert "--ray is for files" in sba("score", bundle, "a", "b", "--ray", status=2).stderr
