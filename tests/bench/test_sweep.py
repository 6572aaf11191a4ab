"""The sweep's settings, ratios and figure. No test here depends on how fast anything is."""

import json
import mmap
import sys
from itertools import cycle
from pathlib import Path
from threading import get_ident
from types import SimpleNamespace

import numpy as np
import pytest

from sba_bench import footprint, sweep
from sba_infer.backends import PRECISIONS
from sba_infer.model import pipeline_of

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset the peak")


@pytest.fixture
def small(monkeypatch, texts, sba):
    sizes = {"TURN_TEXTS": 8, "THREAD_TEXTS": 8, "BATCHES": (1, 8), "THREAD_BATCHES": (1, 8)}
    for name, value in {**sizes, "ROUNDS": 1, "COUNTS": (10, 100)}.items():
        monkeypatch.setattr(sweep, name, value)
    monkeypatch.setattr(sweep, "usable_cpus", lambda: 2)
    Path("texts.txt").write_text("\n".join(texts[:60]), encoding="utf-8")
    return "bench", "--data", "texts.txt", "--batch", 4


def test_each_point_is_set_against_the_first_of_its_line(sba, own_bundle, small):
    found = json.loads(sba(*small, "--sweep", "--json").stdout)

    def line(axis):
        return [point for point in found["points"] if point["axis"] == axis]

    def speeds(a, b):
        return pytest.approx(a["texts_per_second"] / b["texts_per_second"])

    assert {(p["backend"], p["precision"], p["value"]) for p in line("batch")} == {
        (name, precision, size)
        for name in ("native", "onnx-cpu")
        for precision in PRECISIONS[name]
        for size in (1, 8)
    }
    short, *_, long = line("length")
    assert long["tokens_per_text"] / short["tokens_per_text"] == pytest.approx(10, rel=0.05)
    assert long["ratio"] == speeds(short, long)
    few, many = line("count")
    assert many["ratio"] / 10 == speeds(few, many)
    assert (many["extra_mb"] is not None) == (sys.platform == "linux")
    alone = {p["batch"]: p for p in line("model threads") if p["value"] == 1}
    for axis in ("model threads", "python threads"):
        two = [p for p in line(axis) if p["value"] == 2]
        assert [p["ratio"] for p in two] == [speeds(p, alone[p["batch"]]) for p in two]
        assert [p["batch"] for p in two] == [1, 8]
    agreement = {each["precision"]: each for each in found["agreement"]}
    assert tuple(agreement) == PRECISIONS["native"]
    assert all(each["same_bits"] for each in agreement.values())
    assert agreement["fp32"]["score_error"] == 0


def test_a_plot_comes_with_the_tables(sba, own_bundle, small, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr(footprint, "measure_call", lambda job: 1.5)
    shown = sba(*small, "--backend", "native", "--plot", "speed.png").stdout
    assert "peak MB beyond the output" in shown
    assert Path("speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--plot", "pairs.csv"), 1, "ends in .png"),
        (("--sweep", "--peers"), 2, "a run of its own"),
        (("--sweep", "--data", "few.txt"), 1, "needs 1,024 distinct texts"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_at_once(sba, own_bundle, arguments, status, message):
    Path("few.txt").write_text("one text\nanother text\n")
    assert message in sba("bench", *arguments, status=status).stderr


def test_python_threads_each_encode_texts_of_their_own():
    calls = []
    model = SimpleNamespace(encode=lambda text: calls.append((get_ident(), text)))
    setting = sweep._Setting(sweep.CALLERS, 2, model, 1, 6, cycle("abcdefgh"), callers=2)
    with sweep.ThreadPoolExecutor(2) as pool:
        setting.take_turn(pool)
    by_thread = {"".join(text for who, text in calls if who == thread) for thread, _ in calls}
    assert by_thread == {"abc", "def"}


def test_long_texts_are_cut_so_that_ten_joined_are_read_whole(model, texts):
    tokenizer = pipeline_of(model).tokenizer
    given = [texts[0] * 40, texts[1] * 40, "退款"]
    short = sweep.short_texts(given, tokenizer, 12)
    assert all(0 < length <= 12 for length in tokenizer.ids(tuple(short)).lengths)
    assert all(map(str.startswith, given, short))


def test_bits_that_depend_on_the_batch_are_noticed(texts):
    model = SimpleNamespace(encode=lambda batch: np.full(len(batch), len(batch)))
    assert not sweep.same_bits([model], texts)


@on_linux
@pytest.mark.parametrize("scratch", [0, 40])
def test_the_peak_counts_scratch_memory_and_not_the_output(scratch):
    def fresh(size):  # malloc would reuse pages that earlier tests have left resident
        (array := np.frombuffer(mmap.mmap(-1, size), np.uint8)).fill(1)
        return array

    def encode(texts):
        vectors = fresh(len(texts) * 70_000)
        vectors[0] = fresh(len(texts) * scratch * 1000 + 1)[0]
        return vectors

    assert footprint.peak_beyond_output(encode, ["text"] * 1000) == pytest.approx(scratch, abs=10)
