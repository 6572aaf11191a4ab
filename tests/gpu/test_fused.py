"""The cuda back end's Python, on a double of the device, and the whole of it on a real one."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sba_infer
from sba_infer import SbaError
from sba_infer.backends.cuda import fused
from tests import made_up
from tests.gpu import kernels


@pytest.fixture
def quick(double, bundle):
    double.kernel = kernels.by_native(bundle)
    return double


def test_batches_are_cut_by_texts_and_by_tokens(quick, bundle, model, texts, monkeypatch):
    monkeypatch.setattr(fused, "TEXTS", 40)
    monkeypatch.setattr(fused, "TOKENS", 256)
    texts = ["", "order " * 128, "order " * 128, "", "hi", *[""] * 50, *texts[:100]]
    with sba_infer.load(bundle, "cuda") as gpu:
        assert (gpu.backend, gpu.precision) == ("cuda", "fp16")
        for size in (0, 1, 3, 5, 40, 41, len(texts)):
            expected = model.encode(texts[:size])
            np.testing.assert_array_equal(gpu.encode(texts[:size]), expected, strict=True)
        ids, lengths, _ = model.pipeline.ids(tuple(texts))
        found, expected = (m.pipeline.backend.encode(ids, lengths, True) for m in (gpu, model))
        np.testing.assert_array_equal(found[1], expected[1], strict=True)
        assert (gpu.explain("my order"), gpu.explain("")) == (model.explain("my order"), [])


def test_threads_take_one_launch_and_two_copies_a_batch(quick, bundle, model, texts):
    with sba_infer.load(bundle, "cuda", device=1) as gpu, ThreadPoolExecutor(4) as pool:
        quick.done.clear()
        held = set(quick.held)
        batches = [texts[start : start + 30] for start in range(0, 240, 30)]
        for found, batch in zip(pool.map(gpu.encode, batches), batches, strict=True):
            np.testing.assert_array_equal(found, model.encode(batch))
        assert quick.done == ["copy", "kernel", "copy"] * len(batches)
        assert next(quick.addresses) == max(held) + 256
        with pickle.loads(pickle.dumps(gpu)) as copy:
            assert copy.pipeline.backend.detail == "nvcc 13.0 on Double 1"


@pytest.mark.parametrize("error", [1e-2, np.nan])
def test_a_kernel_that_differs_from_native_is_refused(double, bundle, error):
    double.kernel = kernels.by_native(bundle, error)
    with pytest.raises(SbaError, match=r"off from native by (1.0e-02|nan) .* will not be used"):
        sba_infer.load(bundle, "cuda")


def test_auto_never_takes_it(quick, bundle):
    assert sba_infer.load(bundle).backend == "native"


@pytest.mark.parametrize("size", ["hidden", "attention"])
def test_a_size_that_it_lacks_is_named(tmp_path, size):
    path = made_up.unchecked_bundle(tmp_path, made_up.untrained(**{"hidden": 8, size: 129}))
    with pytest.raises(SbaError, match=rf"at most 128 .* has {size} size 129\. Use the tensorrt"):
        sba_infer.load(path, "cuda")


@pytest.mark.gpu
def test_on_a_gpu_it_scores_as_native_does_in_any_batch(need_gpu, texts):
    need_gpu("cuda")
    texts = ["", "order " * 128, *texts * 4]
    expected = sba_infer.load("base-1", precision="fp32").encode(texts)
    with sba_infer.load("base-1", "cuda") as gpu:
        found = gpu.encode(texts)
        np.testing.assert_allclose(found @ found.T, expected @ expected.T, rtol=0, atol=5e-3)
        for size in (1, 2, 15, 16, 17, 256, 1025):
            assert gpu.encode(texts[:size]).tobytes() == found[:size].tobytes()


@pytest.mark.gpu
def test_on_a_gpu_it_classifies_as_native_does(need_gpu, tmp_path, texts):
    need_gpu("cuda")
    checkpoint = made_up.untrained(scale=4, classes="abc", hidden=24, dimension=3)
    path = made_up.unchecked_bundle(tmp_path, checkpoint)
    short = [text[:20] for text in texts]
    with sba_infer.load(path, "cuda") as gpu:
        expected = sba_infer.load(path, precision="fp32").encode(short)
        np.testing.assert_allclose(gpu.encode(short), expected, rtol=0, atol=5e-3)
