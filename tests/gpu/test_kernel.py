"""The fused kernel's source: compiled by NVRTC, and run on the CPU under the sanitizers."""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_export.parity import BOUNDS
from sba_infer.backends.cuda import kernel
from sba_infer.bundle import BASE, READY_MADE
from tests import made_up
from tests.gpu import double_cuda, kernels

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="CUDA and the stand-in are for Linux"),
]

BARRIERS = [
    number
    for number, line in enumerate(kernel.SOURCE.read_text().splitlines(), 1)
    if "__syncthreads()" in line
]
TEXTS = [
    *("How do I reset my password?", "I forgot my password, how can I change it?"),
    *("怎么申请退款", "如何退款", "我的订单什么时候发货？", "订单还没有发货，要等多久"),
    *("cancel my order", "please cancel the order that I placed on 12 March"),
    *("", "hi", "🦜", " ", "iPhone 15 的电池能换吗", "can the battery of an iPhone 15 be replaced"),
    *("is it going to rain", "今天会下雨吗", "where is my parcel", "track a parcel", "退", "a"),
]


@pytest.fixture
def nvrtc():
    return pytest.importorskip("cuda.bindings.nvrtc", reason="it comes with the 'cuda' extra")


@pytest.mark.parametrize("units", [64, 128])
@pytest.mark.parametrize("architecture", ["sm75", "sm80", "sm90", "sm120"])
def test_nvrtc_compiles_it_with_no_spills_and_no_host_compiler(
    nvrtc, architecture, units, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    cubin, usage = kernel.compile_kernel(nvrtc, architecture, units, units)
    assert cubin.startswith(b"\x7fELF"), usage
    assert f"entry function 'encode' for '{architecture.replace('sm', 'sm_')}'" in usage
    assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in usage
    assert "warning" not in usage
    registers, shared = map(int, re.search(r"(\d+) registers.* (\d+) bytes smem", usage).groups())
    assert registers * 2 * units <= 65536
    assert shared <= 48 * 1024  # more would have to be asked for at the launch


def test_nvidias_bindings_take_our_calls(nvrtc, bundle, tmp_path):
    library, source = tmp_path / "libcuda.so.1", kernels.STAND_IN / "libcuda.c"
    link = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run(["cc", source, *link], check=True)
    command = [sys.executable, "-m", "tests.gpu.real_bindings", library, bundle]
    environment = os.environ | {"SBA_CACHE_DIR": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(r"NVRTC 1\d\.\d+ on Double 0\n", done.stdout)


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    @functools.cache
    def program(*options):
        return kernels.compile_stand_in(tmp_path_factory.mktemp("stand_in") / "launch", *options)

    return program


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A model whose sizes are all padded, and whose attention takes two passes."""
    sizes = {"embedding": 21, "hidden": 19, "attention": 40, "dimension": 7}
    return made_up.random_bundle(tmp_path_factory.mktemp("small"), **sizes)


@pytest.fixture
def load(double, stand_in, monkeypatch):
    """Loads a model whose kernel is the real source, compiled for the CPU at the model's sizes."""

    def load(path, sanitizers="address,undefined,float-cast-overflow", without_line=0):
        def compile_kernel(nvrtc, architecture, *sizes):
            double.kernel = kernels.on_threads(stand_in(sanitizers, *sizes), without_line)
            return b"sm_86", ""

        monkeypatch.setattr(kernel, "compile_kernel", compile_kernel)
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


@pytest.mark.parametrize(
    "path", sorted(path.parent.name for path in READY_MADE.glob("*/config.json"))
)
def test_a_ready_made_model_scores_as_native_does(load, path):
    tokens = 128 if path == BASE else 30  # each step of each thread waits at a barrier
    longest = " ".join((" ".join(TEXTS[:2]).replace(",", "").replace("?", "").split() * 9)[:tokens])
    with load(path) as gpu:
        texts = [*TEXTS, longest, TEXTS[0]]
        vectors, lengths = assert_agrees_with_native(gpu, path, texts)
    assert (lengths.min(), lengths.max()) == (0, tokens)
    assert vectors[0].tobytes() == vectors[-1].tobytes()


def test_a_classifier_with_more_classes_than_a_product_has_columns(load, tmp_path):
    classes = [f"class {n}" for n in range(150)]
    path = made_up.random_bundle(tmp_path, scale=3, classes=classes, hidden=50)
    with load(path) as gpu:
        chances, _ = assert_agrees_with_native(gpu, path, ["a b c", "", "hello there", "z"])
    assert chances.max() > 0.1  # so that the bound says something


def test_no_thread_races_and_a_vector_does_not_depend_on_its_batch(load, small):
    with load(small, "thread") as gpu:
        vectors, _ = assert_agrees_with_native(gpu, small, ["a b c", "", "hello you"])
        assert gpu.encode("a b c").tobytes() == vectors[0].tobytes()
        assert not gpu.encode("").any()


@pytest.mark.parametrize("line", BARRIERS)
def test_taking_out_any_barrier_fails(load, small, line):
    with pytest.raises(double_cuda.Error, match=r"ThreadSanitizer: (data race|SEGV)|DEADLYSIGNAL"):
        load(small, "thread", without_line=line)
