"""What the benchmark runs and reports. No test here depends on how fast anything is."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sba_bench import cli, memory, timing
from sba_bench.speed import comparison, contenders, gpu, quality, stock
from sba_bench.texts import example_texts, in_rounds
from sba_infer import SbaError, _native
from sba_infer.backends import ON_GPU, PRECISIONS, LoadOptions
from sba_infer.bundle import Bundle
from sba_infer.data import Pair
from sba_train.examples import everyday, faq, unseen_pairs
from tests.gpu import kernels

REPORT_KEYS = """model data cpu batch threads texts rounds results skipped fastest_runtime
    segmenters judged_pairs"""
RESULT_KEYS = """backend precision detail texts_per_second pairs_per_second speedup p50_ms p95_ms
    p99_ms tokenizer_us encoder_us copies_us compute_us encoder_speedup tokens_per_text load_seconds
    resident_mb timed_texts runtime_speedup minilm_speedup peak peak_share score_error flipped
    auc"""


@pytest.fixture
def quick(monkeypatch):
    """Few texts, in small batches, and no child process."""
    monkeypatch.setattr(cli, "example_texts", lambda bundle, *_: example_texts(bundle, 4, 16))
    monkeypatch.setattr(comparison, "in_rounds", lambda texts, _: in_rounds(texts, 4))
    monkeypatch.setattr(memory, "in_child", lambda *_: (None, None))


@pytest.mark.slow
def test_the_report_sets_each_back_end_beside_the_stock_stack(sba, own_bundle, texts):
    Path("texts.txt").write_text("\n".join(texts * 2), encoding="utf-8")
    report = json.loads(sba("bench", "--data", "texts.txt", "--batch", "20", "--json").stdout)
    assert (report["model"], report["data"], report["texts"]) == ("model.sba", "texts.txt", 540)
    assert report.keys() == set(REPORT_KEYS.split())
    assert all(row.keys() == set(RESULT_KEYS.split()) for row in report["results"])
    assert all(row.keys() == {"backend", "precision", "reason"} for row in report["skipped"])
    rows = {row["backend"]: row for row in report["results"] if row["precision"] == "fp32"}
    assert rows.keys() >= {"native", "onnx-cpu", "stock"}
    assert "spacy-pkuseg" in rows["stock"]["detail"]
    for row in rows.values():
        assert row["speedup"] == pytest.approx(
            row["texts_per_second"] / rows["stock"]["texts_per_second"]
        )
        assert row["pairs_per_second"] == pytest.approx(row["texts_per_second"] / 2)
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
        assert min(row["load_seconds"], row["resident_mb"]) > 0


@pytest.mark.slow
def test_bare_it_has_a_headline_defines_its_terms_and_names_its_model_and_texts(sba, quick):
    shown = sba("bench", "--backend", "native", "--batch", 4).stdout
    headline = r"(native \w+) encodes (\S+) texts a second, (\S+) times as many as the stock stack"
    label, rate, speedup = re.match(headline, shown).groups()
    assert re.search(rf"\n{label} +{rate} +\S+ +{speedup}x", shown)
    assert "stock is the same model on off-the-shelf parts" in shown
    assert "Model: base-1. Texts: made from the package's examples." in shown
    assert "\nstock fp32" in shown


def test_the_stock_stack_and_its_copy_for_another_process_run_the_same_network(bundle, model):
    texts = ["how", "what", "the order", "can the order", ""]
    (found,) = stock.stack(Bundle(bundle), 1, [texts])
    expected = model.pipeline.backend.encode(*found.tokenize(texts), False)[0]
    np.testing.assert_allclose(found.whole.run(texts), expected, atol=1e-5)
    np.testing.assert_allclose(found.loader().encode(texts), expected, atol=1e-5)


@pytest.fixture
def torch_on_cpu(monkeypatch):
    monkeypatch.setattr(gpu, "device_for", lambda torch, _: torch.device("cpu"))


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_the_pytorch_baseline_runs_the_same_network(
    double, torch_on_cpu, bundle, model, texts, precision, bound
):
    with ExitStack() as stack:
        options = LoadOptions(precision, threads=1)
        (baseline,) = contenders.back_end(Bundle(bundle), contenders.CUDNN, options, stack)
        found = baseline.whole.run(texts[:9])
    np.testing.assert_allclose(found, model.encode(texts[:9]), atol=bound)


@pytest.mark.slow
def test_on_a_gpu_copies_and_compute_are_told_apart(
    double, torch_on_cpu, quick, sba, own_bundle, texts, monkeypatch
):
    def clock():
        """Counts the work that the double has finished, and no time."""
        return sum(1e-6 if kind == "copy" else 1e-3 for kind in double.done)

    def split(*arguments, real=gpu.split):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(timing, "perf_counter", clock)
            return real(*arguments)

    monkeypatch.setattr(gpu, "split", split)
    Path("texts.txt").write_text("\n".join(texts[:16]), encoding="utf-8")
    sba("build", "--max-batch", 2)
    command = ("bench", "--backend", "tensorrt", "--data", "texts.txt", "--batch", 4)
    report = json.loads(sba(*command, "--json").stdout)
    rows = {(row["backend"], row["precision"]): row for row in report["results"]}
    assert {name for name, _ in rows} == {"native", "tensorrt", "pytorch-cudnn", "stock"}
    # Each two texts take three copies and one run.
    parts = [rows["tensorrt", "fp16"][part] for part in ("copies_us", "compute_us")]
    assert parts == pytest.approx([1.5, 500])
    assert rows["native", "fp32"]["compute_us"] is None
    assert "no fp32 engine" in report["skipped"][0]["reason"]


@pytest.mark.slow
def test_the_fused_kernel_is_timed_beside_the_other_gpu_back_ends(
    double, torch_on_cpu, quick, sba, own_bundle
):
    double.kernel = kernels.by_native(own_bundle)
    sba("build", "--max-batch", 2)
    report = json.loads(sba("bench", "--batch", 4, "--json").stdout)
    split = {row["backend"] for row in report["results"] if row["compute_us"] is not None}
    assert split == {"cuda", "tensorrt", "pytorch-cudnn"}
    assert "onnx-cuda" in {row["backend"] for row in report["skipped"]}


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ON_GPU)
def test_a_real_gpu_is_timed(need_gpu, sba, own_bundle, backend):
    need_gpu(backend)
    if backend == "tensorrt":
        sba("build")
    shown = sba("bench", "--backend", backend).stdout
    assert "compute µs" in shown
    assert f"\n{backend} fp16 " in shown


def test_contenders_take_turns_and_see_each_text_once():
    calls = []
    turns = {
        n: timing.Stage(lambda batch, n=n: calls.append(n + "".join(batch))).turn for n in "ab"
    }
    timing.take_turns(turns, in_rounds(list("123456789"), 2))
    assert " ".join(calls) == "a12 b12 a34 b34 a56 b56 a78 b78"


def test_a_timing_is_the_median_of_its_rounds():
    found = timing.Timing.of([np.array([[0, 1, end]]) for end in (2, 4, 60)])
    assert (found.per_call, found.latencies.tolist()) == (2, [1, 1, 1, 3, 1, 59])
    assert timing.Timing.of([np.array([[0, 3], [1, 4]])]).per_call == 2  # two threads


def test_a_slow_stage_takes_the_same_start_of_every_round(monkeypatch):
    seen = []
    monkeypatch.setattr(timing, "perf_counter", lambda: len(seen))  # a second for each text
    monkeypatch.setattr(comparison, "LEAST_TEXTS", 1)
    monkeypatch.setattr(comparison, "TURN_SECONDS", 3)
    rounds = in_rounds([str(number) for number in range(100)], 2)
    stage = comparison.shortened(timing.Stage(seen.extend), rounds[0])
    seen.clear()
    turns = timing.take_turns({"slow": stage.turn}, rounds)["slow"]
    assert seen == [str(first + i) for first in range(0, 100, 10) for i in range(4)]
    assert timing.Timing.of(turns).per_call == 2


def test_a_lone_text_is_passed_as_a_str():
    prepare = contenders.as_users_call(print).prepare
    assert (prepare(["a"]), prepare(["a", "b"])) == ("a", ["a", "b"])


def test_multiply_adds_leave_out_the_first_steps_and_empty_texts(bundle):
    recurrent, attention, dense = 2 * 512 * 128, 256 * 128 + 128 + 256, 256 * 128
    found = comparison.multiply_adds(Bundle(bundle), np.array([1, 0, 10], np.int32))
    assert found == 8 * recurrent + 11 * attention + 2 * dense


def test_the_share_of_peak_is_the_encoders_rate_over_that_of_all_its_threads(
    bundle, model, texts, monkeypatch
):
    monkeypatch.setattr(_native, "peak", lambda path, precision: {"fp32": 1e9}.get(precision, 2e9))
    report = comparison.compare(
        contenders.Job(Bundle(bundle), texts[:16], 4, "native", LoadOptions("", 2))
    )
    *native, baseline = report["results"]
    needed = comparison.multiply_adds(
        Bundle(bundle), model.pipeline.tokenizer.ids(tuple(texts[4:16])).lengths
    )
    for row in native:
        assert row["peak"] == (1e9 if row["precision"] == "fp32" else 2e9)
        assert row["peak_share"] == pytest.approx(
            needed / 12 / row["encoder_us"] * 1e6 / 2 / row["peak"]
        )
    assert (len(native), baseline["peak_share"]) == (len(PRECISIONS["native"]), None)


def test_quality_finds_the_one_score_that_is_wrong(bundle, model, texts):
    pairs = [Pair(texts[0], texts[0], 1.0), Pair(texts[1], texts[2], 0.0)]
    reference = quality.Reference(Bundle(bundle), pairs, [], 10)
    right = contenders.Contender("", "", "", timing.Stage(model.encode), our_tokens=True)
    assert reference.quality(right) == {"score_error": 0, "flipped": 0, "auc": 1}
    wrong = timing.Stage(lambda batch: model.encode(batch) * [[-1], [1], [1], [1]])
    found = reference.quality(replace(right, whole=wrong))
    assert found == {"score_error": pytest.approx(2), "flipped": 1, "auc": 0}


def test_too_few_texts_are_refused_rather_than_repeated():
    with pytest.raises(SbaError, match="needs 1,024 distinct texts"):
        in_rounds(["text"] * 1000, 256)


@pytest.mark.slow
def test_the_demo_scores_unseen_pairs_in_both_languages(sba, quick, monkeypatch):
    monkeypatch.setattr(cli, "_for_every_back_end", lambda bundle: bundle)  # as a plain install
    shown = sba("demo").stdout
    seen = {p.text for p in faq()} | {text for pair in everyday() for e in pair for text in e}
    for a, b, _ in unseen_pairs():
        assert not {a, b} & seen
        assert a in shown
    assert " texts a second.\n" in shown
    assert "Not run: stock fp32" in shown
    assert "sba score base-1" in shown


@pytest.mark.slow
def test_the_demo_can_fine_tune_and_write_a_bundle(sba, quick, monkeypatch):
    monkeypatch.setattr(cli, "faq", lambda: faq()[:42:7])
    assert "sba score demo.sba" in sba("demo", "--segmenter", "chars", "--out", "demo.sba").stdout
    assert Bundle("demo.sba").checked["native"]


def test_the_stock_stack_cuts_chinese_as_a_model_without_pkuseg_does():
    base, texts = Bundle("base-1"), ["我想修改收货地址", "退款到现在都没到账"]
    found = stock.StockTokenizer(base, None)(texts)
    np.testing.assert_equal(found, base.tokenizer().ids(tuple(texts))[:2])
