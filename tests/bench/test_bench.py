"""What the benchmark runs and reports. No test here depends on how fast anything is."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from sba_bench import cli, contenders, cudnn, footprint, gpu, peak, quality, speed, stock, timing
from sba_infer import SbaError, _native
from sba_infer.backends import ON_GPU, PRECISIONS, BackendOptions
from sba_infer.bundle import Bundle
from sba_infer.data import Pair
from sba_infer.model import pipeline_of
from sba_train.examples import everyday, faq, unseen_pairs


def test_the_report_sets_each_back_end_beside_the_stock_stack(sba, own_bundle, texts):
    Path("texts.txt").write_text("\n".join(texts * 2), encoding="utf-8")
    report = json.loads(sba("bench", "--data", "texts.txt", "--batch", "20", "--json").stdout)
    assert (report["model"], report["data"], report["texts"]) == ("model.sba", "texts.txt", 540)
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


def test_bare_it_takes_the_ready_made_model_and_example_texts_and_says_so(sba):
    result = sba("bench", "--backend", "native")
    assert "Model: base-1. Texts: made from the package's examples." in result.stdout
    assert "\nstock fp32" in result.stdout
    assert "6,912 distinct texts" in result.stdout


@pytest.mark.parametrize("sequence_lens", [False, True])
def test_the_stock_stack_runs_the_same_network(bundle, model, texts, sequence_lens):
    ids, lengths, _ = pipeline_of(model).tokenizer.ids(tuple(texts))
    rows = [row.tolist() for row in np.split(ids, lengths.cumsum()[:-1])]
    graph = stock.graph_for(Bundle(bundle), stock.Setting(sequence_lens, 16))
    encoder = stock.StockEncoder(graph, 128, threads=1, batch=16)
    np.testing.assert_allclose(encoder.run(encoder.pad(rows)), model.encode(texts), atol=1e-5)


@pytest.fixture
def torch_on_cpu(monkeypatch):
    monkeypatch.setattr(cudnn, "device_for", lambda gpu: torch.device("cpu"))


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_the_pytorch_baseline_runs_the_same_network(
    double, torch_on_cpu, bundle, model, texts, precision, bound
):
    baseline = contenders.pytorch(Bundle(bundle), BackendOptions(precision, threads=1))
    np.testing.assert_allclose(baseline.whole.run(texts[:9]), model.encode(texts[:9]), atol=bound)


def test_on_a_gpu_copies_and_compute_are_told_apart(
    double, torch_on_cpu, sba, own_bundle, texts, monkeypatch
):
    def clock():
        """Counts the work that the double has finished, and no time."""
        return sum(1e-6 if kind == "copy" else 1e-3 for kind in double.done)

    monkeypatch.setattr(gpu, "perf_counter", clock)
    monkeypatch.setattr(footprint, "measure", lambda job: (None, None))  # it would see no double
    Path("texts.txt").write_text("\n".join(texts[:16]), encoding="utf-8")
    sba("build", "--max-batch", 2)
    command = ("bench", "--backend", "tensorrt", "--data", "texts.txt", "--batch", 4)
    report = json.loads(sba(*command, "--json").stdout)
    rows = {(row["backend"], row["precision"]): row for row in report["results"]}
    assert {name for name, _ in rows} == {"native", "tensorrt", "pytorch-cudnn", "stock"}
    # Each two texts take three copies and one run.
    split = [rows["tensorrt", "fp16"][part] for part in ("copies_us", "compute_us")]
    assert split == pytest.approx([1.5, 500])
    assert rows["native", "fp32"]["compute_us"] is None
    assert "no fp32 engine" in report["skipped"][0]["reason"]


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
    stages = {name: timing.Stage(lambda batch, n=name: calls.append((n, *batch))) for name in "ab"}
    timing.take_turns(stages, timing.plan(list("123456789"), 2))
    assert ["".join(call) for call in calls] == [
        "a12",
        "b12",
        "a34",
        "b34",
        "a56",
        "b56",
        "a78",
        "b78",
    ]


def test_a_slow_stage_takes_the_same_start_of_every_round(monkeypatch):
    seen = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: len(seen))  # a second for each text
    monkeypatch.setattr(timing, "LEAST_TEXTS", 1)
    schedule = timing.plan([str(number) for number in range(100)], 2)
    stage = timing.limited(timing.Stage(seen.extend), schedule.warm_up, seconds=3)
    seen.clear()
    found = timing.take_turns({"slow": stage}, schedule)["slow"]
    assert seen == [str(first + i) for first in range(0, 100, 10) for i in range(4)]
    assert found.per_text == 1


def test_a_lone_text_is_passed_as_a_str():
    prepare = contenders.as_users_call(print).prepare
    assert (prepare(["a"]), prepare(["a", "b"])) == ("a", ["a", "b"])


def test_multiply_adds_leave_out_the_first_steps_and_empty_texts(bundle):
    recurrent, attention, dense = 2 * 512 * 128, 256 * 128 + 128 + 256, 256 * 128
    found = peak.multiply_adds(Bundle(bundle), np.array([1, 0, 10], np.int32))
    assert found == 8 * recurrent + 11 * attention + 2 * dense


def test_the_share_of_peak_is_the_encoders_rate_over_that_of_all_its_threads(
    bundle, model, texts, monkeypatch
):
    monkeypatch.setattr(_native, "peak", lambda path, precision: {"fp32": 1e9}.get(precision, 2e9))
    report = speed.benchmark(Bundle(bundle), texts[:16], 4, 2, "native", footprints=False)
    *native, baseline = report.results
    needed = peak.multiply_adds(
        Bundle(bundle), pipeline_of(model).tokenizer.ids(tuple(texts[4:16])).lengths
    )
    for row in native:
        assert row.peak == (1e9 if row.precision == "fp32" else 2e9)
        assert row.peak_share == pytest.approx(needed / 12 / row.encoder_us * 1e6 / 2 / row.peak)
    assert (len(native), baseline.peak_share) == (len(PRECISIONS["native"]), None)


def test_quality_finds_the_one_score_that_is_wrong(bundle, model, texts):
    pairs = [Pair(texts[0], texts[0], 1.0), Pair(texts[1], texts[2], 0.0)]
    judge = quality.Judge(Bundle(bundle), pairs, [], 10)
    assert judge.quality(model.encode, True) == quality.Quality(0, 0, auc=1)
    found = judge.quality(lambda batch: model.encode(batch) * [[-1], [1], [1], [1]], True)
    assert found == quality.Quality(pytest.approx(2), flipped=1, auc=0)


def test_too_few_texts_are_refused_rather_than_repeated():
    with pytest.raises(SbaError, match="needs 1,024 distinct texts"):
        timing.plan(["text"] * 1000, 256)


def test_the_demo_scores_unseen_pairs_in_both_languages(sba):
    shown = sba("demo").stdout
    seen = {p.text for p in faq()} | {text for pair in everyday() for e in pair for text in e}
    for a, b, _ in unseen_pairs():
        assert not {a, b} & seen
        assert a in shown
    assert "vs stock" in shown
    assert "sba score base-1" in shown


def test_the_demo_can_fine_tune_and_write_a_bundle(sba, monkeypatch):
    monkeypatch.setattr(cli, "faq", lambda: faq()[:42:7])
    assert "sba score demo.sba" in sba("demo", "--segmenter", "chars", "--out", "demo.sba").stdout
    assert Bundle("demo.sba").checked["native"]


def test_the_stock_stack_cuts_chinese_as_a_model_without_pkuseg_does():
    base, texts = Bundle("base-1"), ["我想修改收货地址", "退款到现在都没到账"]
    rows = stock.StockTokenizer(base, None)(texts)
    assert rows == [base.tokenizer().ids((text,)).ids.tolist() for text in texts]
