"""What `sba-bench` and the demo run and report. No test here depends on how fast anything is."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from sba_bench import cli, timing
from sba_bench.speed import comparison, contenders, gpu, plot
from sba_bench.texts import example_texts, in_rounds
from sba_infer import SbaError
from sba_infer.backends import ON_GPU, PRECISIONS, LoadOptions
from sba_infer.bundle import BASE, Bundle
from sba_train.examples import faq, unseen_pairs
from tests.gpu import kernels


@pytest.fixture
def quick(monkeypatch):
    """Few texts, in small batches."""
    monkeypatch.setattr(cli, "example_texts", lambda bundle, *_: example_texts(bundle, 4, 16))
    monkeypatch.setattr(comparison, "in_rounds", lambda texts, _: in_rounds(texts, 4))


@pytest.fixture
def plain_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)


@pytest.mark.slow
def test_the_report_sets_each_back_end_beside_the_stock_stack(sba, own_bundle, texts, stock_pkuseg):
    Path("texts.txt").write_text("\n".join(texts[:40] * 2), encoding="utf-8")
    report = json.loads(sba("bench", "--data", "texts.txt", "--batch", 4, "--json").stdout)
    assert (report["model"], report["data"], report["texts"]) == ("model.sba", "texts.txt", 36)
    rows = {row["backend"]: row for row in report["results"] if row["precision"] == "fp32"}
    assert rows.keys() >= {"native", "onnx-cpu", "stock"}
    assert "spacy-pkuseg" in rows["stock"]["detail"]
    for row in rows.values():
        gain = row["texts_per_second"] / rows["stock"]["texts_per_second"]
        assert row["speedup"] == pytest.approx(gain)
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]


def test_bare_it_times_the_ready_made_model_and_says_what_cannot_run(sba, quick, plain_install):
    shown = sba("bench", "--backend", "native", "--batch", 4).stdout
    label, rate = re.match(r"(native \w+) encodes (\S+) texts a second\.", shown).groups()
    assert re.search(rf"\n{label} +{rate} ", shown)
    assert f"Model: {BASE}. Texts: made from the package's examples." in shown
    assert "Not run: stock fp32" in shown


def test_the_demo_shows_each_decision_with_its_conflict(sba, quick, plain_install, monkeypatch):
    assert not {text for a, b, _ in unseen_pairs() for text in (a, b)} & {p.text for p in faq()}
    pairs = [*unseen_pairs(), ("please send me 10 boxes", "please send me 20 boxes", 0)]
    lenient = cli.load(BASE)
    lenient.threshold = -1  # only a pair that reaches it is checked
    monkeypatch.setattr(cli, "load", lambda _: lenient)
    monkeypatch.setattr(cli, "unseen_pairs", lambda: pairs)
    shown = sba("demo").stdout
    assert all(a in shown for a, _, _ in pairs)
    assert re.search(r" no +no +please send me 10 .* number: 10, 20\n", shown)
    assert f"sba score {BASE}" in shown


@pytest.mark.slow
def test_the_demo_can_fine_tune_and_write_a_bundle(sba, quick, monkeypatch):
    monkeypatch.setattr(cli, "faq", lambda: faq()[:42:7])
    assert "sba score demo.sba" in sba("demo", "--segmenter", "chars", "--out", "demo.sba").stdout
    assert Bundle("demo.sba").checked["native"]


def test_contenders_take_turns_and_see_each_text_once():
    calls = []
    turns = {
        n: timing.Stage(lambda batch, n=n: calls.append(n + "".join(batch))).turn for n in "ab"
    }
    timing.take_turns(turns, in_rounds(list("123456789"), 2))
    assert " ".join(calls) == "a12 b12 a34 b34 a56 b56 a78 b78"


def test_one_slow_round_does_not_move_a_timing():
    assert timing.per_call([np.array([1, late]) for late in (1, 3, 59)]) == 2


def test_a_slow_stage_takes_the_same_start_of_every_round(monkeypatch):
    seen = []
    monkeypatch.setattr(timing, "perf_counter", lambda: len(seen))  # a second for each text
    monkeypatch.setattr(comparison, "LEAST_TEXTS", 1)
    monkeypatch.setattr(comparison, "TURN_SECONDS", 3)
    rounds = in_rounds([str(number) for number in range(100)], 2)
    stage = comparison.shortened(timing.Stage(seen.extend), rounds[0])
    seen.clear()
    timing.take_turns({"slow": stage.turn}, rounds)
    assert seen == [str(first + i) for first in range(0, 100, 10) for i in range(4)]


def test_too_few_texts_are_refused_rather_than_repeated():
    with pytest.raises(SbaError, match="needs 1,024 distinct texts"):
        in_rounds(["text"] * 1000, 256)


@pytest.fixture
def small_sweep(monkeypatch):
    """Too few texts for any batch above 16."""
    monkeypatch.setattr(cli, "example_texts", lambda bundle, _: example_texts(bundle, 16, 64))
    monkeypatch.setattr(comparison, "usable_cpus", lambda: 2)


@pytest.mark.slow
def test_a_sweep_is_drawn_and_replaces_only_its_own_figure(sba, small_sweep, plain_install):
    figure = pytest.importorskip("matplotlib.figure").Figure(figsize=(12, 3.8))
    command = ("bench", "--backend", "native", "--batch", 4, "--plot", "speed.png")
    points = json.loads(sba(*command, "--json").stdout)["results"]
    swept = {(p["precision"], p["batch"]) for p in points if p["threads"] == 1}
    assert swept == {(precision, n) for precision in PRECISIONS["native"] for n in (1, 4, 16)}
    assert [p["batch"] for p in points if p["threads"] == 2] == [1, 4, 16]
    plot.check(Path("speed.png"))
    figure.savefig("speed.png", dpi=90)
    assert "will not be replaced" in sba(*command, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--plot", "pairs.csv"), 1, "ends in .png"),
        (("--sweep", "--peers"), 2, "a run of its own"),
        (("--sweep", "--data", "few.txt"), 1, "needs 4 distinct texts"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(sba, plain_install, arguments, status, message):
    Path("few.txt").write_text("one text\nanother text\n")
    assert message in sba("bench", *arguments, status=status).stderr


@pytest.fixture
def torch_on_cpu(monkeypatch):
    monkeypatch.setattr(gpu, "device_for", lambda *_: "cpu")


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_the_pytorch_baseline_runs_the_same_network(
    double, torch_on_cpu, bundle, model, texts, precision, bound
):
    with ExitStack() as stack:
        options = LoadOptions(precision, threads=1, backend=contenders.CUDNN)
        found = contenders.back_end(Bundle(bundle), options, stack).whole.run(texts[:9])
    np.testing.assert_allclose(found, model.encode(texts[:9]), atol=bound)


@pytest.mark.slow
def test_a_gpu_is_timed_beside_what_would_run_in_its_place(
    double, torch_on_cpu, quick, sba, own_bundle, stock_pkuseg
):
    sba("build", "--max-batch", 2)
    report = json.loads(sba("bench", "--backend", "tensorrt", "--batch", 4, "--json").stdout)
    timed = {row["backend"] for row in report["results"]}
    assert timed == {"native", "tensorrt", "pytorch-cudnn", "stock"}


@pytest.mark.slow
def test_a_gpu_is_swept_beside_the_cpu(double, sba, own_bundle, small_sweep):
    double.kernel = kernels.by_native(own_bundle)
    shown = sba("bench", "--batch", 4, "--sweep", "--backend", "cuda").stdout
    assert all(f"\n{label} " in shown for label in ("cuda fp16", "native int8"))


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ON_GPU)
def test_a_real_gpu_is_timed(need_gpu, sba, own_bundle, backend):
    need_gpu(backend)
    if backend == "tensorrt":
        sba("build")
    shown = sba("bench", "--backend", backend).stdout
    assert f"\n{backend} fp16 " in shown
