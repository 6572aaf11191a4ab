import csv
import gzip
import io
import json
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_infer.jobs.bulk import Runner, in_blocks
from sba_infer.texts import BLOCK


@pytest.fixture(scope="module")
def model(bundle):
    return sba_infer.load(bundle)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def encoded(sba, bundle, *data, **options):
    sba("encode", bundle, "--data", *data, "--out", "out.npy", **options)
    return np.load("out.npy")


def test_a_folder_is_read_in_natural_order(sba, bundle, model):
    names = ["day=2/part-9", "day=2/part-10", "day=10/part-1", "last"]
    for number, name in enumerate(names):
        write(f"in/{name}", f"order {number}\n")
    for name in ("_SUCCESS", ".part-9.crc", "_temporary/part-0"):
        write(f"in/{name}", "not data\n")
    expected = model.encode(f"order {number}" for number in range(4))
    assert np.array_equal(encoded(sba, bundle, "in"), expected)


def test_named_files_are_read_in_the_order_given(sba, bundle, model):
    write("a", "cancel\n")
    write("b", "refund\n")
    expected = model.encode(["refund", "parcel", "cancel"])
    for data in (["b", "-", "a"], ["b", "--data", "-", "--data", "a"]):
        assert np.array_equal(encoded(sba, bundle, *data, stdin="parcel\n"), expected)


def test_shards_may_differ_in_format(sba, bundle, model):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    write("in/1.csv", "text1,text2\n怎么退款,如何申请退款\n".encode("utf-16"))
    write("in/2.jsonl.gz", gzip.compress(b'{"text1": "pay", "text2": "pay later"}\n'))
    pandas.DataFrame({"text1": ["NA"], "text2": ["null"]}).to_parquet("in/3.parquet")
    for data in (["in"], sorted(Path("in").iterdir())):
        lines = sba("score", bundle, "--data", *data, "--json").stdout.splitlines()
        expected = model.score(["怎么退款", "pay", "NA"], ["如何申请退款", "pay later", "null"])
        assert [json.loads(line)["score"] for line in lines] == expected.tolist()


def test_a_bad_row_is_named_by_its_shard_and_line(sba, bundle):
    write("in/1.csv", "text1,text2\na,b\nc,d\n")
    write("in/2.csv", "text1,text2\ne,f\ng,h,too many\ni,j\n")
    score = ("score", bundle, "--data", "in", "--out", "out.csv")
    assert "2.csv, line 3" in sba(*score, status=1).stderr
    assert list(Path().iterdir()) == [Path("in")]
    assert "Wrote 4 scores" in sba(*score, "--skip-bad-rows").stderr


def test_shards_without_rows_are_skipped_unless_all_are(sba, bundle):
    write("in/1.csv", "")
    write("in/2.csv", "text1,text2\n")
    assert "None of the 2" in sba("score", bundle, "--data", "in", status=1).stderr
    write("in/3.csv", "text1,text2\na,b\n")
    result = sba("score", bundle, "--data", "in", "--json")
    assert (result.stdout.count("\n"), result.stderr.count("It is skipped")) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "--out", "in/new.jsonl"], "would be read as data"),
        (["in/1.jsonl", "in/2.jsonl", "--out", "in/2.jsonl"], "never overwritten"),
        (["in", "--data", "absent.csv"], "absent.csv does not exist"),
        (["in", "absent.csv"], "absent.csv is not a file"),
        (["in", "in", "--data", "in"], "after one --data"),
        (["-", "-"], "only once"),
        (["empty"], "no data files"),
    ],
)
def test_a_wrong_list_of_files_is_refused_before_any_is_read(sba, bundle, arguments, message):
    for number in (1, 2):
        write(f"in/{number}.jsonl", '{"text1": "a", "text2": "b", "probability": 1}\n')
    Path("empty").mkdir()
    usage = message in ("absent.csv is not a file", "after one --data")
    result = sba("score", bundle, "--data", *arguments, status=1 + usage)
    assert message in result.stderr
    assert "JSON" not in result.stderr


def test_a_text_over_the_limit_is_named_by_its_shard(sba, bundle):
    write("in/1.txt", "short\n")
    write("in/2.txt", "short\n" + "长" * 400_000)
    result = sba("encode", bundle, "--data", "in", "--out", "out.npy", status=1)
    assert "2.txt, line 2" in result.stderr


def test_long_texts_make_short_blocks():
    assert [*map(len, in_blocks(iter(["a"] * (BLOCK + 1))))] == [BLOCK, 1]
    assert [*map(len, in_blocks(iter(["a" * 20_000] * 70)))] == [64, 6]


def test_the_next_block_is_read_while_one_is_encoded(model):
    read = [threading.Event() for _ in range(4)]

    def blocks():
        for number in range(3):
            read[number].set()
            yield number
        read[3].set()

    assert all(Runner(model).stream(lambda _, number: read[number + 1].wait(60), blocks()))


def test_the_blocks_above_a_bad_row_are_printed(sba, bundle):
    write("in.csv", "text1,text2\n" + "a,a\n" * BLOCK + "one,too,many\n")
    assert sba("score", bundle, "--data", "in.csv", "--json", status=1).stdout.count("\n") == BLOCK


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json"])
def test_the_suffix_decides_and_blocks_join_up(sba, suffix, as_json, monkeypatch):
    monkeypatch.setattr("sba_infer.jobs.bulk.BLOCK", 32)
    form = 'why was my "card" charged again for the hotel booking,\nroom {}'
    pairs = [(form.format(n), form.format(7)) for n in range(40)]
    write("in.jsonl", "\n".join(map(json.dumps, pairs)))
    sba("score", "base-1", "--data", "in.jsonl", "--out", f"out.{suffix}", *as_json)
    text = Path(f"out.{suffix}").read_text("utf-8-sig")
    if suffix == "csv":
        rows, conflicts = list(csv.DictReader(io.StringIO(text))), ["", "number: 8, 7"]
    else:
        rows = json.loads(text) if suffix == "json" else list(map(json.loads, text.splitlines()))
        conflicts = [None, {"kind": "number", "a": "8", "b": "7"}]
    assert [(row["text1"], row["text2"]) for row in rows] == pairs
    assert [row["conflict"] for row in rows[7:9]] == conflicts


def test_a_redirected_table_runs_no_formula(sba, bundle):
    write("in.csv", "text1,text2\n=1+1,-300\n")
    assert "\t'=1+1\t-300" in sba("score", bundle, "--data", "in.csv").stdout


def test_the_printed_table_has_one_header(sba, bundle):
    write("in.csv", "text1,text2\n" + "a,a\n" * (BLOCK + 1))
    header, *rows = sba("score", bundle, "--data", "in.csv").stdout.splitlines()
    assert header.startswith("score\tmatch\tprobability\ttext1\ttext2")
    assert len(rows) == BLOCK + 1
    assert {row[:11] for row in rows} == {"1.0000\tyes\t"}


def test_memory_does_not_grow_with_the_rows(sba, bundle, monkeypatch):
    monkeypatch.setattr("sba_infer.jobs.bulk.BLOCK", 256)
    peaks = []
    for rows in (10, 3_000, 12_000):  # the first run imports
        write("in.txt", f"a{' ' * 400}b\n" * rows)
        tracemalloc.start()
        sba("encode", bundle, "--data", "in.txt", "--out", "out.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 500_000  # the texts would take 4 MB, and so would their vectors
