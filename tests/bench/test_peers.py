"""The peers: that they run our network, that they are tuned, and what is reported of them."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from sba_bench import timing
from sba_bench.speed import display, peers, runtimes, tuning
from sba_bench.speed.contenders import STATIC_REPOSITORY
from sba_infer import _native
from sba_infer.backends import PRECISIONS
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError
from sba_infer.evaluation.metrics import auc

PACKAGES = ("jieba", "model2vec", "openvino", "rjieba", "tokenizers")
needs_peers = pytest.mark.skipif(
    not all(map(find_spec, PACKAGES)), reason="the peers extra is not installed"
)


@pytest.fixture
def hub(tmp_path, monkeypatch, texts):
    """A folder in the Hub's place, whose MiniLM is a table with a row for each character."""
    import tokenizers
    from model2vec import StaticModel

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
    onnx.save(graph, folder / peers.MINILM_GRAPHS[0])
    tokenizer.no_padding()
    StaticModel(-table, tokenizer).save_pretrained(tmp_path / "hub" / STATIC_REPOSITORY)

    def download(repository, name, **_):
        if not (path := tmp_path / "hub" / repository / name).exists():
            raise OSError("404 Not Found")
        return str(path)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return vocabulary, table


@pytest.mark.slow
@needs_peers
def test_peers_and_every_cpu_path_stand_in_one_report(
    sba, own_bundle, model, pairs, hub, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "jieba", None)  # absent, and it takes a second to load
    chosen = [pair for pair in pairs[::3] if pair[2]][:20] + [p for p in pairs if not p[2]][:20]
    rows = "".join(f"{a}\t{b}\t{label:g}\n" for a, b, label in chosen)
    Path("pairs.tsv").write_text(rows, encoding="utf-8")
    before = dict(os.environ), torch.get_num_threads()
    arguments = ("--backend", "native", "--data", "pairs.tsv", "--batch", 4, "--peers", "--json")
    report = json.loads(sba("bench", *arguments).stdout)

    native = [row for row in report["results"] if row["backend"] == "native"]
    assert sorted((row["precision"], row["detail"]) for row in native) == sorted(
        (precision, path)
        for precision in PRECISIONS["native"]
        for path in _native.instruction_sets()
    )
    others = {f"{r['backend']} {r['precision']}": r for r in report["results"] if r not in native}
    general = {name: row for name, row in others.items() if row["runtime_speedup"]}
    assert general.keys() >= {
        "pytorch fp32",
        "onnxruntime fp32",
        "onnxruntime int8",
        "openvino fp32",
    }
    assert others.keys() - general.keys() == {"stock fp32", "minilm int8", "model2vec fp32"}
    best = min(general, key=lambda name: general[name]["encoder_us"])
    assert report["fastest_runtime"] == best
    for row in native:
        assert row["runtime_speedup"] * row["encoder_us"] == pytest.approx(
            general[best]["encoder_us"]
        )
        assert row["texts_per_second"] / row["minilm_speedup"] == pytest.approx(
            others["minilm int8"]["texts_per_second"]
        )

    a, b, labels = zip(*chosen, strict=True)
    expected = auc(model.score(a, b), np.array(labels) == 1)
    assert report["judged_pairs"] == 40
    assert others["pytorch fp32"]["auc"] == pytest.approx(expected, abs=0.003)
    assert others["pytorch fp32"]["score_error"] < 2e-5 < others["onnxruntime int8"]["score_error"]
    assert others["minilm int8"]["score_error"] is None
    assert 0 < others["model2vec fp32"]["auc"] <= 1

    assert {row["name"] for row in report["segmenters"]} == {"native", "pkuseg", "rjieba"}
    assert all(
        r.keys() == {"name", "detail", "us_per_text", "times_ours"} for r in report["segmenters"]
    )
    assert [(s["backend"], s["reason"][:22]) for s in report["skipped"]] == [
        ("jieba", "jieba is not installed")
    ]
    display.print_comparison(report, "", "native")
    assert "rjieba segmenter" in capsys.readouterr().out
    assert (dict(os.environ), torch.get_num_threads()) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pytorch", "onnxruntime fp32", "onnxruntime int8", "openvino"])
def test_every_form_that_tuning_may_choose_runs_our_network(
    bundle, model, texts, name, monkeypatch
):
    if name == "openvino" and not find_spec("openvino"):
        pytest.skip("openvino is not installed")
    sample, errors = [*texts[:23], ""], []

    def try_each(forms, sizes, tokenize, warm_up):
        for encoder in (tuning.Encoder(*form, 8) for form in forms.items()):
            vectors = encoder.run(encoder.pad(*tokenize(sample)))
            errors.append(np.abs(vectors - model.encode(sample)).max())
        return encoder

    monkeypatch.setattr(tuning, "tuned", try_each)
    method, *precision = name.split()
    first = next(getattr(runtimes.Runtimes(Bundle(bundle), 1, [sample]), method)(*precision))
    assert len(errors) >= 2
    assert max(errors) < (1e-5 if first.precision == "fp32" else 0.1)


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


@needs_peers
def test_minilm_averages_the_real_tokens_alone(hub, texts):
    vocabulary, table = hub
    sums = np.array([table[[vocabulary[c] for c in text]].sum(axis=0) for text in texts[:9]])
    found = next(peers.minilm(1, [texts[:9]])).whole.run(texts[:9])
    np.testing.assert_allclose(found, sums / np.linalg.norm(sums, axis=1)[:, None], atol=1e-5)


@needs_peers
def test_model2vec_takes_a_name_or_a_folder(hub, texts, tmp_path):
    vocabulary, table = hub
    mean = -table[[vocabulary[c] for c in texts[0]]].mean(axis=0)
    for source in (STATIC_REPOSITORY, str(tmp_path / "hub" / STATIC_REPOSITORY)):
        np.testing.assert_allclose(
            next(peers.model2vec(source)).whole.run(texts[0]), mean, atol=1e-6
        )


@needs_peers
def test_a_failed_download_names_the_file_and_the_cause(hub):
    with pytest.raises(UnavailableError, match=r"a\.onnx of b/c cannot be downloaded: 404"):
        peers.download("b/c", "a.onnx")


@pytest.mark.slow
@needs_peers
def test_openvino_is_imported_without_its_telemetry(python, tmp_path):
    (home := tmp_path / "home").mkdir()
    code = """if True:
        import sys

        class Guard:  # so that nothing is sent even when this test fails
            def find_spec(name, *_):
                assert "openvino_telemetry" not in name

        sys.meta_path.insert(0, Guard)
        from sba_bench.speed.runtimes import import_openvino
        core = import_openvino().Core
        print(core.__name__, [n for n, module in sys.modules.items() if module and ".ovc" in n])
    """
    assert python(code, HOME=str(home)) == "Core []"
    assert not list(home.iterdir())
