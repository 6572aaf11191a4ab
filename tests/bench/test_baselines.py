"""The baselines: that they run our network, that they are tuned, and what is reported of them."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from sba_bench import timing
from sba_bench.speed import graphs, peers, stock, tuning
from sba_infer.bundle import BASE, Bundle
from sba_train.normalization import has_chinese


@pytest.fixture
def hub(tmp_path, monkeypatch, texts):
    """A folder in the Hub's place, whose MiniLM is a table with a row for each character."""
    onnx, tokenizers, _ = map(pytest.importorskip, ("onnx", "tokenizers", "huggingface_hub"))
    characters = ["[UNK]", *sorted(set("".join(texts)))]
    vocabulary = {character: number for number, character in enumerate(characters)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex("."), "isolated")
    tokenizer.enable_padding(length=128)
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        minilm (int64[b, t] input_ids, int64[b, t] attention_mask, int64[b, t] token_type_ids)
        => (float[b, t, 8] last_hidden_state) { last_hidden_state = Gather(table, input_ids) }"""
    )
    table = np.random.default_rng(0).normal(size=(len(characters), 8)).astype(np.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    folder = tmp_path / "hub" / peers.MINILM_REPOSITORY
    (folder / "onnx").mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    onnx.save(graph, folder / peers.MINILM_GRAPH)

    def download(repository, name, **_):
        if not (path := tmp_path / "hub" / repository / name).exists():
            raise OSError("404 Not Found")
        return str(path)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return vocabulary, table


@pytest.mark.slow
def test_one_run_sets_us_beside_each_peer(sba, own_bundle, stock_pkuseg, texts, hub, monkeypatch):
    monkeypatch.setattr(peers, "WIDE", own_bundle)
    both = [*filter(has_chinese, texts)][:8] + [text for text in texts if text.isascii()][:8]
    Path("texts.txt").write_text("\n".join(both), encoding="utf-8")
    before = dict(os.environ)
    arguments = ("--backend", "native", "--data", "texts.txt", "--batch", 4, "--peers", "--json")
    report = json.loads(sba("bench", *arguments).stdout)
    assert (report["skipped"], dict(os.environ)) == ([], before)
    rows = {row["backend"]: row for row in report["results"]}
    ours = rows["native"]
    for peer in ("paper", "minilm"):
        gain = ours["texts_per_second"] / rows[peer]["texts_per_second"]
        assert ours[f"{peer}_speedup"] == pytest.approx(gain)
    gain = rows["onnxruntime"]["encoder_us"] / ours["encoder_us"]
    assert ours["runtime_speedup"] == pytest.approx(gain)
    assert "spacy-pkuseg and onnxruntime at width" in rows["paper"]["detail"]


@pytest.mark.slow
def test_every_form_that_tuning_may_choose_runs_our_network(bundle, model, texts):
    sample = (*texts[:23], "")
    tokens, expected = model.pipeline.tokenizer.ids(sample)[:2], model.encode(sample)
    for form, graph in graphs.forms(Bundle(bundle)).items():
        bounds = {graph: 1e-5} | ({} if form == tuning.CHANNEL else {graphs.quantized(graph): 0.1})
        for each, bound in bounds.items():
            encoder = tuning.Encoder(form, graphs.session(each, 1), 8)
            np.testing.assert_allclose(encoder.run(encoder.pad(*tokens)), expected, atol=bound)


def test_the_stock_stack_cuts_chinese_as_a_model_without_pkuseg_does():
    base, texts = Bundle(BASE), ["我想修改收货地址", "退款到现在都没到账"]
    found = stock.StockTokenizer(base, None)(texts)
    np.testing.assert_equal(found, base.tokenizer().ids(tuple(texts))[:2])


def test_tuning_keeps_the_fastest_form_and_batch_size(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def form(cost):
        def network(ids, lengths):
            clock[0] += cost * (16 + len(ids) ** 2)  # least, for a text, in batches of 4
            return ids

        return network

    def tokenize(texts):
        return np.ones(len(texts), np.int32), np.ones(len(texts), np.int32)

    forms = {"slow": form(3), "fast": form(1), "middling": form(2)}
    best = tuning.tuned(forms, (1, 4, 16, 64), tokenize, [["text"] * 16])
    assert (best.form, best.size) == ("fast", 4)


def test_minilm_averages_the_real_tokens_alone(hub, texts):
    vocabulary, table = hub
    sums = np.array([table[[vocabulary[c] for c in text]].sum(axis=0) for text in texts[:9]])
    minilm = peers.minilm(Bundle(BASE), 1).contender("minilm", "int8", 1, [texts[:9]])
    found = minilm.whole.run(texts[:9])
    np.testing.assert_allclose(found, sums / np.linalg.norm(sums, axis=1)[:, None], atol=1e-5)


def test_a_peer_that_cannot_be_downloaded_is_listed_with_the_cause(hub, monkeypatch):
    monkeypatch.setattr(peers, "MINILM_GRAPH", "a.onnx")
    monkeypatch.setattr(graphs, "forms", None)  # so that the other peers take no time
    with ExitStack() as stack:
        _, skipped = peers.start(Bundle(BASE), 1, [["my order"]], True, stack)
    assert (skipped[-1].backend, skipped[-1].reason) == ("minilm", "OSError: 404 Not Found.")
