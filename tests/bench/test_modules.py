"""The benchmarks that are run as modules. No test here depends on how fast anything is."""

import json
import shutil

import pytest
from click.testing import CliRunner

from sba_bench import bulk, dedup, search, service
from sba_infer.bundle import BASE


def run(module, *arguments):
    arguments = list(map(str, [BASE, *arguments]))
    result = CliRunner().invoke(module.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def data(texts, tmp_path):
    rows = (f"{a}\t{b}\t0\n" for a, b in zip(texts[:40], texts[40:80], strict=True))
    (path := tmp_path / "pairs.tsv").write_text("text1\ttext2\tlabel\n" + "".join(rows), "utf-8")
    return path


def test_dedup_is_run(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("text1,text2,label\nmy order,My order,1\n")
    found = dict(zip(*(line.split("\t") for line in run(dedup, path).splitlines()), strict=True))
    assert (found["texts"], found["dropped"]) == ("2", "1")


@pytest.mark.slow
def test_a_file_is_set_beside_a_list(data, monkeypatch):
    monkeypatch.setattr(bulk, "ROUNDS", 1)
    assert "texts 100 " in " ".join(run(bulk, "--data", data, "--rows", 100).split())


@pytest.mark.slow
def test_search_is_set_beside_faiss(data, monkeypatch):
    pytest.importorskip("faiss")
    for name, value in {"QUERIES": 32, "FAQ_ENTRIES": 20, "ROUNDS": 1, "CALLS": {16: 2}}.items():
        monkeypatch.setattr(search, name, value)
    monkeypatch.setattr(bulk, "ROUNDS", 1)
    assert run(search, data, "--threads", 1).splitlines()[-1].split()[:2] == ["48", "16"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wrk"), reason="wrk is not on PATH")
def test_wrk_meets_no_error_at_64_connections(data, monkeypatch):
    pytest.importorskip("uvicorn", reason="the serve extra is not installed")
    monkeypatch.setattr(service, "CASES", [(1, 64)])
    row = json.loads(run(service, "--data", data, "--seconds", 1, "--rounds", 1, "--json"))
    assert row["errors"] == 0
    assert 0 < row["p50_ms"] <= row["p99_ms"]
    assert row["requests_per_second"] > 0
