"""The cuda back end's Python, on a double of the device, and the whole of it on a real one."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sba_infer
from sba_infer import SbaError
from sba_infer.backends.cuda import fused, kernel
from sba_infer.bundle import READY_MADE
from tests import made_up
from tests.gpu import double_bindings, double_cuda, kernels


@pytest.fixture
def quick(double, bundle):
    double.kernel = kernels.by_native(bundle)
    return double


def test_batches_are_cut_by_texts_and_by_tokens(quick, bundle, model, texts, monkeypatch):
    monkeypatch.setattr(fused, "TOKENS_PER_TEXT", 1)
    monkeypatch.setattr(fused, "LARGEST_MAX_TOKENS", 256)
    texts = ["", "order " * 128, "order " * 128, "", "hi", *[""] * 50, *texts[:100]]
    with sba_infer.load(bundle, "cuda") as gpu:
        assert (gpu.backend, gpu.precision) == ("cuda", "fp16")
        for size in (0, 1, 3, 5, 48, 49, 97, len(texts)):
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
            assert copy.pipeline.backend.detail == "NVRTC 13.0 on Double 1"


@pytest.mark.parametrize("blocks", [3, 7])
def test_launches_fill_the_device_and_the_next_are_queued_while_one_runs(
    quick, bundle, model, texts, blocks
):
    quick.size, run, launches = blocks, quick.kernel, []

    def watched(blocks, *rest):
        streams = [each for each in quick.held.values() if isinstance(each, double_cuda.Stream)]
        launches.append((blocks, sum(kind == "kernel" for s in streams for kind, _ in s.queue)))
        run(blocks, *rest)

    with sba_infer.load(bundle, "cuda") as gpu:
        quick.kernel = watched
        tokens = model.pipeline.ids(tuple(texts[: 5 * 16 * blocks]))
        found, expected = (m.pipeline.backend.encode(*tokens[:2], True) for m in (gpu, model))
    assert launches == [(blocks, queued) for queued in (3, 3, 2, 1, 0)]
    np.testing.assert_equal(found, expected)


def test_an_interrupted_call_leaves_nothing_queued(quick, bundle, model, texts, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with sba_infer.load(bundle, "cuda") as gpu:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(fused.KernelRunner, "_fetch", interrupt)
            gpu.encode(texts[:90])
        assert not any(getattr(each, "queue", None) for each in quick.held.values())
        np.testing.assert_array_equal(gpu.encode("hi"), model.encode("hi"))
    with pytest.raises(SbaError, match="closed"):
        gpu.encode("hi")


def test_the_kernel_is_compiled_once_for_each_width_and_gpu(quick, bundle, tmp_path, monkeypatch):
    compiled = []

    def compile_kernel(nvrtc, *target):
        compiled.append(target)
        return double_bindings.compile_kernel(nvrtc, *target)

    def load(path, capability=(8, 6)):
        quick.kernel, quick.capability = kernels.by_native(path), capability
        sba_infer.load(path, "cuda").close()
        return compiled.pop() if compiled else None

    monkeypatch.setattr(kernel, "compile_kernel", compile_kernel)
    assert [load(bundle), load(bundle)] == [("sm86", 32, 32), None]
    (cached,) = (kernel.cache_folder() / "kernels").iterdir()
    cached.write_bytes(cached.read_bytes()[:-1])
    assert [load(bundle), load(bundle)] == [("sm86", 32, 32), None]
    assert load(bundle, (9, 0)) == ("sm90", 32, 32)
    assert load(made_up.random_bundle(tmp_path, hidden=64, attention=100)) == ("sm86", 64, 128)
    monkeypatch.setattr(kernel, "cache_folder", lambda: cached)  # in which nothing can be written
    assert load(bundle) == ("sm86", 32, 32)


@pytest.mark.parametrize("error", [1e-2, np.nan])
def test_a_kernel_that_differs_from_native_is_refused(double, bundle, error):
    double.kernel = kernels.by_native(bundle, error)
    with pytest.raises(SbaError, match=r"off from native by (1.0e-02|nan) .* will not be used"):
        sba_infer.load(bundle, "cuda")


def test_auto_never_takes_it(quick, bundle):
    assert sba_infer.load(bundle).backend == "native"


def test_a_size_that_it_lacks_is_named(tmp_path):
    path = made_up.random_bundle(tmp_path, hidden=129)
    with pytest.raises(
        SbaError, match=r"hidden size of at most 128, .* has 129\. Use the tensorrt"
    ):
        sba_infer.load(path, "cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in READY_MADE.glob("*/config.json"))
)
def test_on_a_gpu_it_scores_as_native_does_in_any_batch(need_gpu, texts, name):
    need_gpu("cuda")
    texts = ["", "order " * 128, *texts * 8]
    expected = sba_infer.load(name, precision="fp32").encode(texts)
    with sba_infer.load(name, "cuda") as gpu:
        found = gpu.encode(texts)
        np.testing.assert_allclose(found @ found.T, expected @ expected.T, rtol=0, atol=5e-3)
        for size in (1, 2, 15, 16, 17, 256, 2113):
            assert gpu.encode(texts[:size]).tobytes() == found[:size].tobytes()


@pytest.mark.gpu
def test_on_a_gpu_it_classifies_as_native_does(need_gpu, tmp_path, texts):
    need_gpu("cuda")
    path = made_up.random_bundle(tmp_path, classes="abc", hidden=24)
    short = [text[:20] for text in texts]
    with sba_infer.load(path, "cuda") as gpu:
        expected = sba_infer.load(path, precision="fp32").encode(short)
        np.testing.assert_allclose(gpu.encode(short), expected, rtol=0, atol=5e-3)
