"""The fused kernel's source: compiled by nvcc, and run on the CPU under the sanitizers."""

import re
import shutil
import sys

import numpy as np
import pytest

import sba_infer
from sba_export.parity import BOUNDS
from sba_infer import SbaError
from sba_infer.backends.cuda import fused
from tests import made_up
from tests.gpu import kernels

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="CUDA and the stand-in are for Linux"),
]

BARRIERS = [
    number
    for number, line in enumerate(fused.SOURCE.read_text().splitlines(), 1)
    if "__syncthreads()" in line
]
TEXTS = [
    *("How do I reset my password?", "I forgot my password, how can I change it?"),
    *("怎么申请退款", "如何退款", "我的订单什么时候发货？", "订单还没有发货，要等多久"),
    *("cancel my order", "please cancel the order that I placed on 12 March"),
    *("", "hi", "🦜", " ", "iPhone 15 的电池能换吗", "can the battery of an iPhone 15 be replaced"),
    *("is it going to rain", "今天会下雨吗", "where is my parcel", "track a parcel", "退", "a"),
]


@pytest.mark.parametrize("architecture", ["sm75", "sm80", "sm90", "sm120"])
def test_nvcc_compiles_it_with_no_spills(architecture):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not on PATH: .ci/run shows how pip installs it")
    cubin, usage = fused.compile_kernel(architecture)
    assert cubin.startswith(b"\x7fELF")
    assert f"entry function 'encode' for '{architecture.replace('sm', 'sm_')}'" in usage
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in usage
    assert "warning" not in usage
    registers, shared = map(int, re.search(r"(\d+) registers.* (\d+) bytes smem", usage).groups())
    assert registers * fused.THREADS <= 65536
    assert shared <= 48 * 1024  # more would have to be asked for at the launch


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    program = tmp_path_factory.mktemp("address") / "launch"
    return kernels.compile_stand_in(program, "address,undefined,float-cast-overflow")


@pytest.fixture(scope="module")
def thread(tmp_path_factory):
    return kernels.compile_stand_in(tmp_path_factory.mktemp("thread") / "launch", "thread")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Of sizes that are all padded."""
    sizes = {"embedding": 21, "hidden": 19, "attention": 10, "dimension": 7}
    return made_up.unchecked_bundle(tmp_path_factory.mktemp("small"), made_up.untrained(**sizes))


@pytest.fixture
def load(double, monkeypatch):
    monkeypatch.setattr(fused, "TOKENS", 512)  # less for the sanitizers to follow

    def load(path, program, without_line=0):
        double.kernel = kernels.on_threads(program, without_line)
        return sba_infer.load(path, "cuda")

    return load


def assert_agrees_with_native(gpu, path, texts):
    native = sba_infer.load(path, precision="fp32").pipeline
    ids, lengths, _ = native.ids(tuple(texts))
    vectors, attention = gpu.pipeline.backend.encode(ids, lengths, True)
    expected, weights = native.backend.encode(ids, lengths, True)
    bounds = BOUNDS["fp16"]
    np.testing.assert_allclose(vectors, expected, rtol=0, atol=bounds.vector, strict=True)
    np.testing.assert_allclose(attention, weights, rtol=0, atol=bounds.attention, strict=True)
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, rtol=0, atol=5e-3)
    assert not vectors[lengths == 0].any()
    return vectors, lengths


def test_the_ready_made_model_scores_as_native_does(load, address):
    longest = " ".join((" ".join(TEXTS[:2]).replace(",", "").replace("?", "").split() * 9)[:128])
    with load("base-1", address) as gpu:
        texts = [*TEXTS, longest, TEXTS[0]]
        vectors, lengths = assert_agrees_with_native(gpu, "base-1", texts)
    assert (lengths.min(), lengths.max()) == (0, 128)
    assert vectors[0].tobytes() == vectors[-1].tobytes()


def test_a_classifier_with_more_classes_than_a_product_has_columns(load, address, tmp_path):
    classes = [f"class {n}" for n in range(150)]
    checkpoint = made_up.untrained(scale=8, classes=classes, hidden=24, dimension=150)
    path = made_up.unchecked_bundle(tmp_path, checkpoint)
    with load(path, address) as gpu:
        chances, _ = assert_agrees_with_native(gpu, path, ["a b c", "", "hello there", "z"])
    assert chances.max() > 0.1  # so that the bound says something


def test_no_thread_races_and_a_vector_does_not_depend_on_its_batch(load, thread, small):
    with load(small, thread) as gpu:
        vectors, _ = assert_agrees_with_native(gpu, small, ["a b c", "", "hello you"])
        assert gpu.encode("a b c").tobytes() == vectors[0].tobytes()
        assert not gpu.encode("").any()


@pytest.mark.parametrize("line", BARRIERS)
def test_taking_out_any_barrier_fails(load, thread, small, line):
    with pytest.raises(SbaError, match=r"ThreadSanitizer: (data race|SEGV)|DEADLYSIGNAL"):
        load(small, thread, without_line=line)
