"""The tensorrt back end's own code, on a double of the device."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from sba_infer import SbaError
from sba_infer.backends.cuda import driver, tensorrt, tensorrt_library
from sba_infer.errors import TruncationWarning
from sba_infer.tokenizer import Tokenizer
from tests.gpu import double_cuda, double_tensorrt

ODD = ["", " ", "hi", "🦜", "\ud800", "a\0b", "order " * 128]


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_it_gives_the_cpus_answers_in_batches_of_any_size(
    on_double, model, texts, precision, bound
):
    gpu = on_double(precision, max_batch=20)
    texts = [*ODD, *texts]
    for size in (0, 1, 8, 9, 20, 21, 40, 150, 2):
        found, expected = gpu.encode(texts[:size]), model.encode(texts[:size])
        np.testing.assert_allclose(found, expected, rtol=0, atol=bound, strict=True)
    assert dict(gpu.explain("cancel my order")) == pytest.approx(
        dict(model.explain("cancel my order")), abs=bound
    )
    assert gpu.score("", "hi") == 0


def test_each_batch_takes_the_profile_that_was_built_for_it(on_double, double, texts):
    gpu = on_double(max_batch=20)
    double.done.clear()
    gpu.encode(texts[:21])
    assert double.done == [
        step for n in "10" for step in ("copy", "copy", f"compute in profile {n}", "copy")
    ]


def test_an_engine_for_single_texts_works(on_double, model, texts):
    found = on_double(max_batch=1).encode(texts[:3])
    np.testing.assert_allclose(found, model.encode(texts[:3]), atol=1e-5)


def test_without_the_synchronisation_the_vectors_are_garbage(on_double, monkeypatch):
    gpu = on_double()
    assert np.isfinite(on_double().encode("hi")).all()
    with monkeypatch.context() as patch:
        patch.setattr(double_cuda.Stream, "synchronize", lambda self: None)
        assert np.isnan(gpu.encode("hi")).all()


def test_without_the_context_push_a_call_fails(on_double, monkeypatch):
    gpu = on_double()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "current", lambda gpu: nullcontext())
        with pytest.raises(double_cuda.Error, match="context"):
            gpu.encode("hi")
    gc.collect()  # the double's frames, unlike pycuda's, hold the device's memory


def test_a_shape_outside_the_profile_fails(on_double, texts, monkeypatch):
    gpu = on_double()
    monkeypatch.setattr(tensorrt, "LATENCY_BATCH", 9)
    with pytest.raises(SbaError, match=r"could not set the shape of ids.*sba-build"):
        gpu.encode(texts[:9])


def test_a_text_that_is_too_long_for_the_engine_is_refused(on_double):
    gpu = on_double(max_tokens=5, max_batch=4)
    assert gpu.encode("order " * 5).any()
    with pytest.raises(SbaError, match=r"6 tokens.*at most 5.*sba-build.*--max-batch 4 --engine"):
        gpu.encode("order " * 6)


def test_the_next_batch_is_tokenized_while_this_one_runs(on_double, texts, monkeypatch):
    gpu = on_double(max_batch=10)
    tokenized, computing = threading.Semaphore(0), threading.Semaphore(1)
    ids, wait, overlapped = Tokenizer.ids, double_cuda.Stream.synchronize, []

    def tokenize_once_the_gpu_is_busy(*arguments, **options):
        assert computing.acquire(timeout=10)
        tokens = ids(*arguments, **options)
        tokenized.release()
        return tokens

    def stay_busy_until_it_is_tokenized(stream):
        computing.release()
        if len(overlapped) < 3:
            ahead = 1 if overlapped else 2
            overlapped.append(all(tokenized.acquire(timeout=10) for _ in range(ahead)))
        wait(stream)

    monkeypatch.setattr(Tokenizer, "ids", tokenize_once_the_gpu_is_busy)
    monkeypatch.setattr(double_cuda.Stream, "synchronize", stay_busy_until_it_is_tokenized)
    gpu.encode(texts[:40])
    assert overlapped == [True] * 3


def test_a_cut_is_reported_from_the_callers_line(on_double, texts):
    with pytest.warns(TruncationWarning) as caught:
        on_double(max_batch=4).encode(["order " * 200, *texts[:8]])
    assert [warning.filename for warning in caught] == [__file__]


def test_threads_share_a_second_gpu_and_allocate_nothing(on_double, double, model, texts):
    gpu = on_double(device=1, max_batch=16)
    held = set(double.held)
    assert {each.device for each in double.held.values()} == {1}
    batches = [texts[start : start + size] for start in range(0, 500, 50) for size in (1, 7, 40)]
    with ThreadPoolExecutor(8) as pool:
        for found, batch in zip(pool.map(gpu.encode, batches), batches, strict=True):
            np.testing.assert_allclose(found, model.encode(batch), atol=1e-5)
        assert next(double.addresses) == max(held) + 256
        pool.submit(gpu.close).result()
    assert not double.held
    with pytest.raises(SbaError, match="closed"):
        gpu.encode("hi")


def test_a_pickled_model_keeps_its_options_and_frees_itself(on_double, double):
    pickled = pickle.dumps(gpu := on_double(device=1))
    gpu.close()
    copy = pickle.loads(pickled)
    assert "Double 1" in copy.pipeline.backend.detail
    del copy
    assert not double.held


@pytest.mark.parametrize(
    ("owner", "name", "failure"),
    [
        ("Runtime", "deserialize_cuda_engine", None),
        ("ICudaEngine", "create_execution_context", None),
        ("IExecutionContext", "set_optimization_profile_async", RuntimeError),
        ("IExecutionContext", "set_tensor_address", False),
        ("IExecutionContext", "set_input_shape", False),
        ("IExecutionContext", "execute_async_v3", False),
    ],
)
def test_every_failure_is_reported_with_tensorrts_reason(
    on_double, monkeypatch, owner, name, failure
):
    def fail(*_):
        logger = tensorrt_library.load("tensorrt").logger
        logger.log(double_tensorrt.ILogger.Severity.ERROR, "Out of\nluck.")
        if failure is RuntimeError:
            raise RuntimeError("Error in set optimization profile async.")
        return failure

    monkeypatch.setattr(getattr(double_tensorrt, owner), name, fail)
    with pytest.raises(SbaError, match=r"tensorrt 11.0.0 could not .*: Out of luck\."):
        on_double().encode("hi")


def test_an_interrupted_call_leaves_nothing_queued(on_double, double, model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    gpu = on_double()
    with monkeypatch.context() as patch:
        patch.setattr(double_cuda, "memcpy_dtoh_async", interrupt)
        with pytest.raises(KeyboardInterrupt):
            gpu.encode("cancel my order")
    assert not any(getattr(each, "queue", None) for each in double.held.values())
    np.testing.assert_allclose(gpu.encode("hi"), model.encode("hi"), atol=1e-5)


@pytest.mark.slow
def test_a_fork_is_refused_and_only_the_parent_frees_at_exit(on_double, python, bundle, tmp_path):
    on_double()
    code = """if True:
        import atexit, os, sys, pytest, sba_infer
        from tests.gpu.installing import install_double
        machine = install_double(pytest.MonkeyPatch())
        atexit.register(lambda: print("holds:", bool(machine.held), machine.faults))
        load = lambda: sba_infer.load(sys.argv[1], "tensorrt", "fp32", engine_dir=sys.argv[2])
        model = load()
        if child := os.fork():
            os.waitpid(child, 0)
            assert model.encode("hi").any()
        else:
            for use in (lambda: model.encode("hi"), load):
                with pytest.raises(sba_infer.SbaError, match="forked.*spawn"):
                    use()
            del model
            print("refused")
            atexit._run_exitfuncs()
            sys.stdout.flush()
            os._exit(0)  # the double's onnxruntime hangs in a forked child's exit()
    """
    checkout = str(Path(__file__).parents[2])
    printed = python(code, bundle, tmp_path / "engines", PYTHONPATH=checkout)
    assert printed.splitlines() == ["refused", "holds: True []", "holds: False []"]
