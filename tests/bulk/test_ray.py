"""Commands on real Ray nodes, which these tests start on loopback. Starting one takes seconds."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from sba_bench.system.ray_nodes import kill, two_nodes
from sba_infer.texts import BLOCK

pytestmark = [
    pytest.mark.skipif(find_spec("ray") is None, reason="ray is not installed"),
    pytest.mark.skipif(sys.platform != "linux", reason="the tests read /proc"),
]

# A test run in the background hands down a SIGINT that is ignored.
SBA = """
import signal, sba_infer.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sba_infer.cli.main()
"""
ROWS = 16 * BLOCK  # more than are ever on their way at once


@pytest.fixture(scope="module")
def nodes():
    with two_nodes() as nodes:
        yield nodes


@contextmanager
def started(*arguments, environment):
    command = [sys.executable, "-c", SBA, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, env=environment, bufsize=0, process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            kill(process)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def with_a_model(parent):
    """The processes below `parent` that have mapped a copy of the bundle, with that copy's path."""
    found = {}
    for process in parent.children(recursive=True):
        with suppress(psutil.Error, OSError):
            for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
                if "/sba-bundle-" in line and line.endswith("(deleted)"):
                    found[process] = Path(line.split()[5]).parent
    return found


def lines_of(rows):
    return "".join(f"{number},订单 {number % 97}\n" for number in range(rows))


def test_shards_give_the_same_vectors_with_no_shared_disk(sba, own_bundle, nodes, texts):
    pandas = pytest.importorskip("pandas")
    Path("in").mkdir()
    first = "id,words\n" + lines_of(BLOCK) + "bad,row,here\n" + f"1,{'long ' * 200}\n"
    Path("in/part-1.csv").write_text(first)
    Path("in/part-2.jsonl").write_text(json.dumps({"id": 1, "words": "lone \ud800"}))
    pandas.DataFrame({"id": 1, "words": texts * 8}).to_parquet("in/part-10.parquet")
    encode = ("encode", own_bundle, "--data", "in", "--columns", "words", "--skip-bad-rows")
    local = sba(*encode, "--out", "out.npy", "--json")
    expected = Path("out.npy").read_bytes()
    Path("out.npy").unlink()

    Path("in/part-1.csv").unlink()
    os.mkfifo("in/part-1.csv")
    environment = nodes.environment | {"RAY_ADDRESS": nodes.address}  # as `ray job submit` sets
    with started(
        *encode, "--out", "out.npy", "--json", "--ray", "auto", environment=environment
    ) as run:
        with Path("in/part-1.csv").open("w") as pipe:  # opens once the command has read the bundle
            shutil.rmtree(own_bundle)
            pipe.write(first)
        out, err = run.communicate(timeout=180)
    assert (run.returncode, out.decode()) == (0, local.stdout), err
    assert Path("out.npy").read_bytes() == expected
    assert sorted(err.decode().splitlines()) == sorted(local.stderr.splitlines())
    assert b"more than 128 tokens" in err
    assert b"skipped 1 bad row" in err


def test_a_gpu_back_end_asks_for_a_gpu(sba, bundle, nodes):
    Path("in.txt").write_text("a\n")
    encode = ("encode", bundle, "--data", "in.txt", "--out", "out.npy", "--ray", nodes.address)
    with started(*encode, "--backend", "tensorrt", environment=nodes.environment) as run:
        out, err = run.communicate(timeout=180)
    assert (run.returncode, out) == (1, b"")
    (line,) = err.decode().splitlines()[1:]
    assert "No Ray node has the 1 CPU and 1 GPU" in line
    assert list(Path().iterdir()) == [Path("in.txt")]


def test_scores_survive_a_killed_worker_and_a_lost_node(sba, bundle, nodes):
    """It ends the second node, so it is the last test to use the two."""
    Path("in.csv").write_text("text1,text2\n" + lines_of(ROWS) + "bad,row,here\n")
    score = ("score", bundle, "--data", "in.csv", "--json")
    local = sba(*score, status=1)
    with started(*score, "--ray", nodes.address, environment=nodes.environment) as run:
        # The command waits while we do not read, so the faults come part-way.
        received = b""
        while received.count(b"\n") < BLOCK:
            received += (data := run.stdout.read(1 << 20))
            assert data, run.stderr.read()
        workers = wait_for(lambda: len(found := with_a_model(nodes.holder)) == 2 and found)
        (on_second,) = with_a_model(nodes.second)
        wait_for(lambda: not any(copy.exists() for copy in workers.values()))
        (on_head,) = workers.keys() - {on_second}
        on_head.kill()
        kill(nodes.second)
        out, err = run.communicate(timeout=180)
    assert run.returncode == 1, err
    assert (received + out).splitlines(True) == local.stdout_bytes.splitlines(True)
    # Ray's core may add a line of its own, which starts with the time.
    note, *lost, error = (line for line in err.decode().splitlines() if not line.startswith("["))
    assert [note, error] == local.stderr.splitlines()
    assert f"line {ROWS + 2}" in error
    assert set(lost) == {"Warning: A Ray worker was lost. Its rows are being sent again."}


def test_a_private_cluster_stays_on_loopback_and_ends_with_ctrl_c(sba, bundle):
    Path("1.txt").write_text(lines_of(ROWS))
    os.mkfifo("2.txt")  # never written, so the command cannot finish
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # where any web request would arrive
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = os.environ | {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        encode = ("encode", bundle, "--data", "1.txt", "2.txt", "--out", "out.npy")
        with started(*encode, "--threads", 1, "--ray", environment=environment) as run:
            wait_for(lambda: any(p.stat().st_size > 1000 for p in Path().glob(".out.npy*")))
            processes = [run, *run.children(recursive=True)]
            hosts, homes = set(), set()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    homes.add(process.environ().get("HOME"))
                    ends = [e for c in process.net_connections() for e in (c.laddr, c.raddr) if e]
                    hosts |= {end.ip.removeprefix("::ffff:") for end in ends}
            os.killpg(run.pid, signal.SIGINT)
            out, err = run.communicate(timeout=180)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert hosts - {"::1"} == {"127.0.0.1"}
    assert (run.returncode, out, err.decode().split("\n", 1)[1].split()) == (1, b"", ["Aborted!"])
    assert sorted(path.name for path in Path().iterdir()) == ["1.txt", "2.txt"]
    (home,) = homes - {os.environ.get("HOME"), None}
    wait_for(lambda: not any(map(is_alive, processes)))
    assert not Path(home).exists()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
