"""Commands in the surroundings that shells give them: odd arguments, streams and signals."""

import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sba_infer

MODEL = Path(__file__).parent / "promises/stored/1/pairs.sba"
SBA = [sys.executable, "-c", "from sba_infer.cli import main; main()"]


@pytest.fixture
def shell(tmp_path):
    """Runs a line in which "$@" is the command."""
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/a.tsv").write_text("text1\ttext2\nrefund\tparcel\n")

    def run(line):
        command = ["bash", "-c", line, "bash", *SBA, "score", MODEL]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"$@" --data shards >&-', "Standard output is closed"),
        ('"$@" a b --json >&-', "Standard output is closed"),
        ('"$@" --data shards >/dev/full', "No space left"),
        ('"$@" --data /dev/zero', "is not UTF-8 text"),
        ('"$@" --data shards/a.tsv >>shards/a.tsv', "is also standard output"),
        ('ln -s . shards/loop; "$@" --data shards', "a link to a folder that holds it"),
        ('ln -s loop loop; "$@" --data loop', "a link that leads nowhere"),
    ],
)
def test_one_message_and_no_traceback(shell, line, message):
    done = shell(line)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_output_that_lands_among_the_shards_is_not_read(shell, tmp_path):
    assert shell('"$@" --data shards >shards/out.tsv').returncode == 0
    assert len((tmp_path / "shards/out.tsv").read_text().splitlines()) == 2


@pytest.mark.slow
def test_sigterm_gets_one_message_and_leaves_no_draft(tmp_path):
    command = [*SBA, "encode", MODEL, "--data", "-", "--out", tmp_path / "out.npy"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"refund please\n" * 100_000)  # more than the reader samples
        process.stdin.flush()
        assert b"text in column" in process.stderr.readline()
        process.terminate()
        assert process.communicate()[1].endswith(b"Stopped by SIGTERM.\n")
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


@pytest.mark.parametrize(
    "command", [("score", "a"), ("explain",), ("classify",), ("search", "index")]
)
def test_an_argument_that_is_not_utf8_is_refused(sba, command):
    text = "退款".encode("gbk").decode(errors="surrogateescape")
    assert "not valid UTF-8" in sba(command[0], MODEL, *command[1:], text, status=1).stderr


def test_a_threshold_is_checked_when_it_is_assigned():
    model = sba_infer.load(MODEL)
    with pytest.warns(UserWarning, match="no pair matches at threshold 80"):
        model.threshold = 80
    for wrong in ("0.8", None):
        with pytest.raises(TypeError, match="`threshold` must be a number"):
            model.threshold = wrong
    assert pickle.loads(pickle.dumps(model)).threshold == 80


@pytest.mark.slow
@pytest.mark.parametrize(("threshold", "other"), [(-1, "parcel"), (1.01, "refund")])
@pytest.mark.filterwarnings("ignore:Scores are from")
def test_a_match_and_a_probability_that_seem_at_odds_are_explained(
    sba, monkeypatch, threshold, other
):
    assert not sba("score", "base-1", "refund", other).stderr
    model = sba_infer.load("base-1")
    model.threshold = threshold
    monkeypatch.setattr("sba_infer.cli.bulk.open_model", lambda *_: model)
    assert "Both hold" in sba("score", "base-1", "refund", other).stderr


def test_a_clone_without_the_compiled_core_says_what_to_do(tmp_path):
    (tmp_path / "sba_infer").mkdir()
    shutil.copy(sba_infer.__file__, tmp_path / "sba_infer")
    command = [sys.executable, "-SE", "-c", "import sba_infer"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "start Python in another folder" in said
