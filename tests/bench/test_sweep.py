"""The sweep's settings, ratios and figure. No test here depends on how fast anything is."""

import json
import mmap
import sys
from pathlib import Path
from threading import get_ident
from types import SimpleNamespace

import numpy as np
import pytest

from sba_bench import memory, timing
from sba_bench.speed import plot, sweep
from sba_infer import SbaError
from sba_infer.backends import PRECISIONS
from tests.gpu import kernels

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset the peak")


@pytest.fixture
def small(monkeypatch, texts, sba):
    sizes = {"TURN_TEXTS": 8, "THREAD_TEXTS": 8, "BATCHES": (1, 8), "THREAD_BATCHES": (1, 8)}
    for name, value in {**sizes, "ROUNDS": 1, "COUNTS": (10, 100)}.items():
        monkeypatch.setattr(sweep, name, value)
    monkeypatch.setattr(sweep, "usable_cpus", lambda: 2)
    Path("texts.txt").write_text("\n".join(texts[:60]), encoding="utf-8")
    return "bench", "--data", "texts.txt", "--batch", 4


@pytest.mark.slow
def test_each_point_is_set_against_the_first_of_its_line(sba, own_bundle, small):
    found = json.loads(sba(*small, "--sweep", "--json").stdout)

    keys = "model data cpu detail threads texts rounds points agreement skipped"
    assert " ".join(found) == keys
    keys = "axis backend precision value batch texts_per_second p50_ms p99_ms tokens_per_text ratio"
    assert " ".join(found["points"][0]) == f"{keys} extra_mb"
    assert (
        " ".join(found["agreement"][0])
        == "backend precision pairs score_error flipped auc same_bits"
    )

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


@pytest.mark.slow
def test_a_plot_comes_with_the_tables_and_may_be_drawn_again(sba, own_bundle, small, monkeypatch):
    matplotlib = pytest.importorskip("matplotlib")
    monkeypatch.setitem(matplotlib.rcParams, "savefig.bbox", "tight")  # as a user's may be
    monkeypatch.setattr(memory, "in_child", lambda *_: 1.5)
    monkeypatch.setattr(plot, "draw", lambda *job, draw=plot.draw: jobs.append(job) or draw(*job))
    jobs = []
    shown = sba(*small, "--backend", "native", "--plot", "speed.png").stdout
    assert "is the fastest, with" in shown.splitlines()[0]
    assert "peak MB beyond the output" in shown
    for name in ("speed.svg", "speed.pdf"):
        plot.draw(jobs[0][0], Path(name))
    assert all(plot.FIGURE.is_ours(Path(f"speed{suffix}")) for suffix in plot.FORMATS)


def test_a_figure_that_an_earlier_release_drew_is_ours():
    assert plot.FIGURE.is_ours(Path(__file__).parents[2] / "docs" / "speed.png")


@pytest.mark.parametrize("suffix", plot.FORMATS)
def test_a_users_own_figure_is_not_replaced(tmp_path, suffix):
    pytest.importorskip("matplotlib.figure").Figure().savefig(drawn := tmp_path / f"drawn{suffix}")
    (other := tmp_path / f"other{suffix}").write_text("Not matplotlib's")
    for path in (drawn, other):
        with pytest.raises(SbaError, match="is not a figure that sba-bench drew"):
            plot.check(path)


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
    stage = timing.Stage(lambda text: calls.append((get_ident(), text)))
    sweep.Point(sweep.CALLERS, 2, SimpleNamespace(whole=stage), 1, 6, iter("abcdefgh")).turn(0)
    by_thread = {"".join(text[0] for who, text in calls if who == thread) for thread, _ in calls}
    assert by_thread == {"ace", "bdf"}


def test_long_texts_are_cut_so_that_ten_joined_are_read_whole(model, texts):
    tokenizer = model.pipeline.tokenizer
    given = [texts[0] * 40, texts[1] * 40, "退款"]
    short = sweep.short_texts(given, tokenizer, 12)
    assert all(0 < length <= 12 for length in tokenizer.ids(tuple(short)).lengths)
    assert all(map(str.startswith, given, short))


def test_bits_that_depend_on_the_batch_are_noticed(texts):
    assert not sweep.same_bits([lambda batch: np.full(len(batch), len(batch))], texts)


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

    found = memory.peak_beyond_output(lambda: SimpleNamespace(encode=encode), ["text"] * 1000)
    assert found == pytest.approx(scratch, abs=10)


@pytest.mark.slow
def test_a_gpu_is_swept_beside_the_cpu(double, sba, own_bundle, small, monkeypatch):
    double.kernel = kernels.by_native(own_bundle)
    monkeypatch.setattr(memory, "in_child", lambda *_: None)  # a child has no double
    points = json.loads(sba(*small, "--sweep", "--backend", "cuda", "--json").stdout)["points"]
    assert {point["backend"] for point in points if point["axis"] == "batch"} == {"cuda", "native"}
