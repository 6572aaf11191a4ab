"""`--log`."""

import json
import re
import sys
from pathlib import Path

import psutil
import pytest

from tests.service.servers import serving, suspended, until

pytestmark = pytest.mark.slow

SENT = "transfer 100 dollars to my savings account"


@pytest.fixture(scope="module")
def folder(index, tmp_path_factory):
    index.save(folder := tmp_path_factory.mktemp("logged") / "index")
    return folder


def lines(log):
    """Those that are whole. The server may be writing the next."""
    return [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]


def test_each_query_has_a_line_with_its_best_hit_or_none(bundle, folder, tmp_path):
    queries = [SENT, SENT.replace("100", "900"), "", 'a "line"\nbreak, 退款 \ud83d']
    with serving(bundle, "--index", folder, "--log", log := tmp_path / "查询 log") as server:
        results = server.post("/search", queries=queries)["results"]
        server.post("/score", pairs=[["not", "logged"]])
        found = until(lambda: lines(log))
        assert [line["query"] for line in found] == queries
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", found[0]["time"])
        assert found[0]["hit"] == {"id": "transfer", "text": SENT, "score": 1, "conflict": None}
        assert found[1]["hit"].items() < results[1]["hits"][0].items()
        assert found[2]["hit"] is None

        if sys.platform != "win32":  # there, a process cannot be sent SIGTERM
            log.rename(tmp_path / "last week")
            server.post("/search", queries=["next"])
            server.process.terminate()
            assert server.process.wait(60) == 0
            assert [line["query"] for line in lines(log)] == ["next"]
            assert log.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")
def test_workers_share_a_private_log_and_a_full_disk_fails_no_request(bundle, folder, tmp_path):
    def ask(*queries):
        for resting in server.workers():
            with suspended(resting):  # so that the other answers
                server.post("/search", queries=queries)

    def limit_files(size):  # it stands in for a full disk
        for worker in server.workers():
            worker.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    (log := tmp_path / "queries.jsonl").write_bytes(b'{"time":"","query":"old","hit":null}\n')
    log.chmod(0o644)
    queries = [f"query {n} " + "x" * 5000 for n in range(20)]
    with serving(bundle, "--index", folder, "--log", log, "--workers=2") as server:
        assert log.stat().st_mode & 0o777 == 0o600
        counts = Path(psutil.Process(server.process.pid).environ()["TMPDIR"]).glob("*/*.db")
        assert min(512 * path.stat().st_blocks / path.stat().st_size for path in counts) >= 1
        ask(*queries)
        until(lambda: len(lines(log)) == 41)
        limit_files(log.stat().st_size + 1000)
        ask("too long for the room that is left " * 100)
        until(lambda: "left out" in server.log)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert server.log.splitlines()[1:] == [
            f"Warning: Queries are left out of {log}: No space left on device."
        ]
    assert sorted(line["query"] for line in lines(log)) == sorted(["old", *queries * 2])
    assert log.read_bytes().endswith(b"\n")


def test_a_file_of_the_users_is_not_taken_for_a_log(sba, bundle, folder, tmp_path):
    (faq := tmp_path / "faq.csv").write_bytes(b"question,answer\n")
    for log, words in ((faq, "not a log of queries"), ("missing/log", "missing")):
        options = "--port=0", "--index", folder, "--log", log
        assert words in sba("serve", bundle, *options, status=1).stderr
    assert faq.read_bytes() == b"question,answer\n"
