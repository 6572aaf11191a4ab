"""One model among threads, forks and other processes."""

import os
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sba_infer
from sba_infer.cpus import quotas
from tests import made_up


@pytest.mark.slow
def test_eight_threads_get_the_serial_answers(each_model, texts):
    batches = [texts[start : start + size] for start in range(0, 500, 25) for size in (1, 7, 90)]
    with ThreadPoolExecutor(8) as pool:
        for found, batch in zip(pool.map(each_model.encode, batches), batches, strict=True):
            assert np.array_equal(found, each_model.encode(batch))


@pytest.mark.parametrize("half", ["tokenizer", "encoder"])
def test_the_native_core_releases_the_gil(model, texts, half):
    tokenizer, backend = model.pipeline.tokenizer, model.pipeline.backend
    batch = tuple(texts * (100 if half == "tokenizer" else 10))
    ids, lengths, _ = tokenizer.ids(batch)
    finished = []

    def work():
        tokenizer.ids(batch) if half == "tokenizer" else backend.encode(ids, lengths, False)
        finished.append(True)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so this thread runs again only if the other lets go by itself
    try:
        (worker := threading.Thread(target=work)).start()
        ran_meanwhile = not finished
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert ran_meanwhile


@pytest.mark.posix
def test_a_forked_child_encodes_even_if_another_thread_was_encoding(python, bundle):
    code = """if True:
        import os, signal, sys, threading, sba_infer
        model = sba_infer.load(sys.argv[1], threads=2)
        texts = [f"cancel order {n} 取消订单" for n in range(500)]
        expected = model.encode(texts).tobytes()
        def keep_busy():
            while True:
                model.encode(texts[:70])
        threading.Thread(target=keep_busy, daemon=True).start()
        statuses = []
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(model.encode(texts).tobytes() != expected)
            statuses.append(os.waitpid(child, 0)[1])
        print(set(statuses))  # and the exit must be clean, with that thread still at work
    """
    assert python(code, bundle) == "{0}"


def test_another_process_gets_the_same_vectors_without_heavy_imports(python, own_bundle, tmp_path):
    code = """if True:
        import sys, sba_infer, sba_infer.cli
        print(sba_infer.load(sys.argv[1]).encode("取消 my zxqv 🦜").tobytes().hex())
        assert not {"torch", "onnxruntime", "sba_train", "sba_export"} & set(sys.modules)
    """
    found = python(code, own_bundle, HOME=str(tmp_path), SBA_CACHE_DIR="", PYTHONHASHSEED="7")
    assert found == sba_infer.load(own_bundle).encode("取消 my zxqv 🦜").tobytes().hex()


@pytest.mark.slow
def test_memory_stays_flat_over_long_distinct_texts(python, bundle):
    code = """if True:
        import sys, warnings, psutil, sba_infer
        warnings.simplefilter("ignore")
        model = sba_infer.load(sys.argv[1])
        def resident_after(numbers):
            for n in numbers:
                model.encode([chr(0x4E00 + n) + "退款订单" * 1000, f"{n}" * 4000])
            return psutil.Process().memory_info().rss
        warm = resident_after(range(500))
        print(resident_after(range(500, 2500)) - warm)
    """
    assert int(python(code, bundle)) < 8e6  # keeping the texts would take over 40 MB


def test_a_model_pickles_as_its_path_and_options(own_bundle, monkeypatch):
    monkeypatch.chdir(own_bundle.parent)
    model = sba_infer.load(own_bundle.name, "onnx-cpu")
    model.threshold = 0.25
    monkeypatch.chdir(os.sep)
    copy = pickle.loads(pickled := pickle.dumps(model))
    assert len(pickled) < 1000
    assert (copy.backend, copy.threshold) == ("onnx-cpu", 0.25)
    assert np.array_equal(copy.encode("hi"), model.encode("hi"))

    shutil.rmtree(own_bundle)
    shutil.copytree(made_up.MODELS.parent / "promises/stored/3/pairs.sba", own_bundle)
    with pytest.raises(sba_infer.SbaError, match="fingerprint"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, []),
        ({"cpu.max": "150000 100000"}, [2]),
        ({"pod/cpu.max": "50000 100000", "pod/app/cpu.max": "400000 100000"}, [1, 4]),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_container_quotas_are_read(tmp_path, files, expected):
    for name, content in {"membership": "0::/pod/app\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert sorted(quotas(tmp_path / "membership", tmp_path)) == expected
