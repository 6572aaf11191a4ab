"""--out-dir: an output for each shard, and a second run that does only what is missing."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_infer.storage import with_checksum

MODEL = Path(__file__).parents[1] / "promises/stored/1/pairs.sba"


@pytest.fixture
def run(sba):
    write("in/1.csv", "text1,text2\nrefund,parcel\ncancel,order\n")
    write("in/day=2/1.csv", "text1,text2\npay,later\n")

    def run(*options, task="encode", model=MODEL, data=("in",), status=0):
        columns = ("--columns", "text1") * (task == "encode" and "--columns" not in options)
        arguments = (task, model, "--data", *data, "--out-dir", "out", "--json", *columns)
        result = sba(*arguments, *options, status=status)
        return result.stderr if status else (json.loads(result.stdout)["written"], result.stderr)

    return run


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)


def outputs():
    return {
        path.as_posix(): path.read_bytes() for path in Path("out").rglob("[!.]*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("command", "suffix"),
    [
        ("encode --columns 2", ".npy"),
        ("score", ".scores.csv"),
        ("score --json", ".scores.jsonl"),
    ],
)
def test_each_output_is_what_its_shard_gives_alone(sba, run, command, suffix):
    name, *options = command.split()
    sba(name, MODEL, *options, "--data", "in", "--out-dir", "out")
    expected = {}
    for shard in ("1.csv", "day=2/1.csv"):
        sba(name, MODEL, *options, "--data", f"in/{shard}", "--out", f"alone{suffix}")
        expected[f"out/{shard}{suffix}"] = Path(f"alone{suffix}").read_bytes()
    assert outputs() == expected


def test_a_second_run_does_only_what_is_missing(sba, run):
    assert run()[0] == 2
    before, inode = outputs(), Path("out/1.csv.npy").stat().st_ino
    Path("in/1.csv").touch()
    Path("out/1.csv.npy").chmod(0o444)
    assert run() == (0, "")
    Path("out/day=2/1.csv.npy").unlink()
    printed = sba("encode", MODEL, "--out-dir", "out", "--data", "in", "--columns", "text1").stdout
    assert printed.split() == "shards 2 written 1 rows 3 out out".split()
    assert (outputs(), Path("out/1.csv.npy").stat().st_ino) == (before, inode)


def test_the_data_and_the_outputs_may_move(run):
    run()
    shutil.copytree(Path("out").rename("earlier"), "out", copy_function=shutil.copy)
    assert run(data=[Path("in").rename("moved")]) == (0, "")
    write("moved/1.csv", "text1,text2\nbuy,later\n")
    assert run(data=["moved"])[0] == 1


def test_a_changed_input_is_noticed_though_its_size_and_time_are_the_same(run):
    run()
    before = Path("in/day=2/1.csv").stat()
    write("in/day=2/1.csv", "text1,text2\nbuy,later\n")
    os.utime("in/day=2/1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    written, notes = run()
    assert (written, "by a change of input" in notes) == (1, True)
    assert np.array_equal(np.load("out/day=2/1.csv.npy"), sba_infer.load(MODEL).encode(["buy"]))


@pytest.mark.parametrize(
    ("change", "options"),
    [("precision", ["--precision", "fp32"]), ("reading options", ["--columns", "text2"])],
)
def test_a_changed_option_is_noticed(run, change, options):
    run("--precision", "int16")
    before = outputs()
    assert run("--precision", "int16", "--threads", 1)[0] == 0
    assert run("--precision", "int16", *options)[1].count(f"by a change of {change}\n") == 2
    assert not outputs().items() & before.items()


def test_a_changed_model_is_noticed_and_a_threshold_only_by_scores(run):
    run()
    run(task="score")
    config = shutil.copytree(MODEL, Path("copy")) / "config.json"
    config.write_bytes(with_checksum(json.loads(config.read_bytes()) | {"threshold": 0.123}))
    assert (run(model="copy")[0], run(model="copy", task="score")[0]) == (0, 2)
    assert run("--checks", "none", model="copy", task="score")[0] == 2
    assert run(model="base-1")[1].count("by a change of model") == 2


@pytest.mark.parametrize("fault", ["another's", "edited", "damaged record"])
def test_a_file_that_is_not_as_we_left_it_is_never_replaced(run, fault):
    run()
    out, record = Path("out/day=2/1.csv.npy"), Path("out/day=2/.1.csv.npy.sba-record")
    if fault == "edited":
        np.save(out, np.load(out) * 2)
    elif fault == "damaged record":
        record.write_text("[1")
    else:
        record.unlink()
        Path("out/1.csv.npy").unlink()  # refused before the work, so this is not made again
    before = outputs()
    assert "1.csv.npy exists and is not" in run(status=1)
    assert outputs() == before


def test_a_bad_row_keeps_the_outputs_before_it_and_its_own_earlier_one(run):
    run()
    before = outputs()
    Path("out/1.csv.npy").unlink()
    write("in/day=2/1.csv", "text1,text2\na,b\none,too,many\n")
    assert "1.csv, line 3" in run(status=1)
    assert outputs() == before


def test_shards_of_one_name_never_share_an_output(run):
    for month in ("jan", "feb"):
        write(f"{month}/part.csv", f"text1\n{month}\n")
    run(data=["jan"])
    assert "is the output of" in run(data=["feb/part.csv"], status=1)
    run(data=["jan", "feb/../feb/part.csv"])
    assert sorted(outputs()) == ["out/feb/part.csv.npy", "out/jan/part.csv.npy", "out/part.csv.npy"]


def test_the_next_download_does_not_replace_the_outputs_of_a_deleted_one(run):
    run()
    before = outputs()
    shutil.rmtree("in")
    write("next/1.csv", "text1,text2\nbuy,later\n")
    assert "1.csv, so that of" in run(data=["next"], status=1)
    assert outputs() == before


def test_an_output_whose_shard_has_gone_is_named_and_kept(run):
    run()
    write("out/notes.txt", "not an output")
    Path("in/day=2/1.csv").unlink()
    _, warning = run()
    assert "has 1 output that no shard" in warning
    assert str(Path("day=2/1.csv.npy")) in warning
    Path("out/day=2/1.csv.npy").unlink()
    assert run() == (0, "")


def test_a_shard_without_rows_has_an_output_without_rows(run):
    write("in/1.csv", "text1,text2\n")
    assert "Its output has no rows" in run()[1]
    assert np.load("out/1.csv.npy").shape == (0, sba_infer.load(MODEL).dimension)


def test_outputs_that_land_on_another_disk_are_an_error(run, monkeypatch):
    monkeypatch.setattr("sba_infer.jobs.shards._write_output", lambda *_: (1, True))
    assert "at the same paths" in run(status=1)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("encode --data in", 2, "Missing option '--out'. Give it or --out-dir"),
        ("encode --data in --out a.npy --out-dir out", 2, "not both"),
        ("score a b --out-dir out", 2, "--out-dir is for files"),
        ("score --data - --out-dir out", 1, "can be read again"),
        ("score --data in --out-dir s3://bucket/out", 1, "s3://bucket/out is a URL"),
        ("score --data gs://bucket/in --out-dir out", 1, "gs://bucket/in is a URL"),
        ("score --data in --out-dir in/out", 1, "would be read as data. Choose another --out-dir"),
        ("score --data a in --out-dir .", 1, "would be read as data. Choose another --out-dir"),
        ("score --data in --out-dir a", 1, "is not a writable folder"),
        ("encode --data a a.npy --out-dir .", 1, "both a shard and an output"),
    ],
)
def test_a_wrong_command_is_refused(sba, run, line, status, message):
    for name in ("a", "a.npy"):
        write(name, "refund\n")
    name, *options = line.split()
    assert message in sba(name, MODEL, *options, status=status).stderr
