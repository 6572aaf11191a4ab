"""The benchmarks that are run as modules."""

import runpy
import sys

import click
import pytest
from click.testing import CliRunner

from sba_bench import memory
from sba_bench.system import dedup, reading, search, segmenter, soak
from sba_infer import SbaError

MODEL_FLAGS = "--backend --precision --threads --device --engine-dir"
FLAGS = {
    "bulk": f"{MODEL_FLAGS} --data --task --rows",
    "dedup": f"{MODEL_FLAGS} --texts --only --static --threshold",
    "experiments": "--out --only --vectors",
    "reading": "--rows",
    "search": f"{MODEL_FLAGS} --size",
    "segmenter": "--segmenter",
    "service": "--data --seconds --rounds --json",
    "soak": f"{MODEL_FLAGS} --texts",
}


def run(module, *arguments):
    result = CliRunner().invoke(module.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def data(texts, tmp_path):
    (path := tmp_path / "texts.txt").write_text("\n".join(texts), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", FLAGS)
def test_each_documented_module_starts_and_has_its_flags(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(f"sba_bench.{name}", run_name="__main__")
    assert set(FLAGS[name].split()) <= set(capsys.readouterr().out.split())


@pytest.mark.slow
def test_a_childs_peak_is_its_own_and_its_failure_is_named():
    assert memory.in_child("sba_bench.memory:peak_mb") < memory.resident_mb() / 2
    with pytest.raises(SbaError, match="failed: ValueError: invalid literal"):
        memory.in_child("builtins:int", "ten")


@pytest.mark.parametrize("format", reading.FORMATS)
def test_each_format_is_read_back_whole(format, tmp_path):
    rows = [(f"an order {n}", f'"late", {n}', n % 2) for n in range(20)]
    reading.write(format, rows, tmp_path / "20")
    assert reading.read(format, 20, tmp_path)[1] > 0
    with pytest.raises(click.ClickException, match="were lost"):
        reading.read(format, 21, (tmp_path / "20").rename(tmp_path / "21").parent)


@pytest.mark.slow
def test_reading_gives_time_and_memory_at_both_sizes():
    header, row = run(reading, "csv", "--rows", 20).splitlines()
    assert header.endswith("ratio  20 rows, MB  200 rows, MB")
    assert min(map(float, row.split()[-2:])) > 0


@pytest.mark.slow
def test_dedup_is_graded_in_a_process_of_its_own(bundle, tmp_path):
    (path := tmp_path / "pairs.csv").write_text("text1,text2,label\nmy order,My order,1\n")
    shown = run(dedup, bundle, path, "--only", "sba")
    found = dict(zip(*(line.split("\t") for line in shown.splitlines()), strict=True))
    assert (found["texts"], found["dropped"], found["f1"]) == ("2", "1", "1.0000")


@pytest.mark.slow
def test_search_is_set_beside_faiss(bundle, data, monkeypatch):
    pytest.importorskip("faiss")
    for name, value in {"_QUERIES": 256, "_FAQ": 20, "_ROUNDS": 1}.items():
        monkeypatch.setattr(search, name, value)
    shown = run(search, bundle, data, "--size", 30, "--threads", 1)
    assert [line.split()[1] for line in shown.splitlines()[-3:]] == ["1", "16", "256"]


@pytest.mark.slow
def test_the_segmenters_are_compared(pkuseg_folder, data, monkeypatch):
    monkeypatch.setattr(segmenter, "generated_texts", lambda real, count: ["一百 abc"])
    assert "different 0" in " ".join(run(segmenter, data, "--segmenter", pkuseg_folder).split())


def test_the_soak_passes_a_sound_model(bundle, data):
    assert run(soak, bundle, data, "--texts", 800).splitlines()[-1].split()[:2] == ["800", "0"]


def test_the_soak_notices_one_wrong_bit(model, texts):
    serial = model.encode(texts[:1])
    serial.view("u4")[0, 5] ^= 1
    assert soak.count_wrong(model, texts[:1], serial, 10, seed=0) == 10
