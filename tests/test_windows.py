"""The installed commands, with files and consoles as Windows has them: `make test-windows`."""

import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

import pytest

import sba_infer
from sba_infer.bundle import BASE
from sba_infer.system import command_line

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="`make test-windows` runs these")

CHECKOUT = Path(__file__).parents[1]
FAQ = "问题,答案\r\n怎么申请退款,请在订单页申请。\r\n如何开发票,请联系客服 ☎。\r\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "我的 文档").mkdir()
    (folder / "常见 问题.csv").write_bytes(FAQ.encode("utf-8-sig"))
    return folder


def run(folder, program, *arguments, status=0, encoding="utf-8"):
    """A pipe or a redirected output has the system's code page, which `encoding` stands for."""
    # Wine's desktop process may start meanwhile, and would keep a pipe open for ever.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        done = subprocess.run(
            [Path(sys.executable).with_name(f"{program}.exe"), *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONIOENCODING": encoding},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=errors,
        )
        out.seek(0)
        errors.seek(0)
        done.stdout, done.stderr = out.read(), errors.read()
    assert done.returncode == status, done.stderr
    assert b"Traceback" not in done.stderr
    return done


@contextmanager
def held_as_by_excel(path):
    """Excel lets others read a file that it has open, but neither write nor delete it."""
    kernel32, read_and_write, share_read, existing = ctypes.WinDLL("kernel32"), 3 << 30, 1, 3
    handle = kernel32.CreateFileW(str(path), read_and_write, share_read, None, existing, 0, None)
    assert handle != -1
    yield
    kernel32.CloseHandle(handle)


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readmes_commands_run_on_the_plain_install(folder, readme):
    shutil.copytree(CHECKOUT / "docs/guide", folder / "docs/guide")
    text = (CHECKOUT / readme).read_text(encoding="utf-8")
    first = re.search(r"(?s)```(?:sh|console)\n(.*?)```", text)[1]
    commands = re.findall(r"(?m)^(?:\$ )?(sba .*)", first)
    assert commands
    for command in commands:
        assert run(folder, *shlex.split(command, comments=True)).stdout
    for code in re.findall(r"(?s)```python\n(.*?)```", text)[:1]:
        run(folder, "python", "-c", code)


def test_every_command_starts(folder):
    listed = run(folder, "sba", "--help").stdout.decode().partition("Commands:")[2]
    commands = re.findall(r"(?m)^  (\w+) ", listed)
    assert {"serve", "train", "bench", "triton"} <= set(commands)
    for command in commands:
        run(folder, "sba", command, "--help")


def test_the_commands_work_on_files(folder):
    faq, texts = ("--data", "常见 问题.csv"), ("--data", "提问 记录.txt")
    (folder / texts[1]).write_bytes("怎么退款\r\n怎么退款？\r\n如何开发票\r\n".encode("gbk"))
    pairs = "text1,text2,label\r\n怎么退款,如何申请退款,1\r\n怎么退款,发票怎么开,0\r\n"
    (folder / "句对.csv").write_bytes(pairs.encode("gbk"))
    classifier = CHECKOUT / "tests/promises/stored/1/classes.sba"
    for command in (
        ("index", BASE, *faq, "--out", "问答 索引"),
        ("index", BASE, *faq, "--out", "问答 索引"),  # over the earlier one
        ("search", BASE, "问答 索引", *texts, "--out", "回答 1.csv"),
        ("encode", BASE, *texts, "--out", "向量 1.npy"),
        ("dedup", BASE, *texts, "--out", "去重 1.txt"),
        ("cluster", BASE, *texts, "--out", "分组 1.csv", "--report", "分组 1.html"),
        ("evaluate", BASE, "--data", "句对.csv", "--report", "评估 1.html"),
        ("triton", BASE, "--out", "模型 仓库"),
    ):
        run(folder, "sba", *command)
        assert (folder / command[-1]).exists()
    assert (folder / "去重 1.txt").read_text("utf-8-sig").split() == ["怎么退款", "如何开发票"]
    assert "请联系客服 ☎。" in (folder / "回答 1.csv").read_text("utf-8")
    assert "退" in run(folder, "sba", "explain", BASE, "怎么退款", "如何退款").stdout.decode()
    assert run(folder, "sba", "classify", classifier, "怎么退款").stdout
    full = CHECKOUT / "tests/models/faq.sba"  # parity needs the graphs
    for command in (("demo",), ("bench", BASE, "--backend", "native"), ("parity", full)):
        assert b"native" in run(folder, "sba", *command).stdout


def test_training_and_export(folder):
    if not any(distributions(name="torch")):
        pytest.skip("PyTorch is not installed: `EXTRAS=train make test-windows` does that")
    shutil.copy(CHECKOUT / "docs/guide/zh/faq_more.csv", folder / "训练 数据.csv")
    run(folder, "sba-train", "训练 数据.csv", "--out", "模型 1.pt", encoding="cp1252")
    run(folder, "sba-export", "模型 1.pt", "--out", "模型 1.sba", encoding="cp1252")
    assert sba_infer.load(folder / "模型 1.sba").match("怎么退款", "如何申请退款")


@pytest.mark.parametrize("text", ["常见 问题.cs?", "*", "is it %OS% or $OS", "~ 100%%"])
def test_a_text_is_not_taken_for_files_or_a_variable(folder, text):
    found = json.loads(run(folder, "sba", "score", BASE, text, "a question", "--json").stdout)
    assert found["score"] == sba_infer.load(BASE).score(text, "a question")


def test_a_suggested_command_runs_in_cmd(folder):
    command = command_line(Path(sys.executable).with_name("sba.exe"), "index", BASE, "--data")
    rest = command_line(folder / "常见 问题.csv", "--out", folder / "Q&A(1)")
    subprocess.run(f"{command} {rest}", shell=True, check=True, stdin=subprocess.DEVNULL)
    assert (folder / "Q&A(1)").is_dir()


@pytest.mark.parametrize("encoding", ["cp936", "cp1252"])
def test_a_code_page_loses_no_result(folder, encoding):
    def sba(*arguments, **options):
        return run(folder, "sba", *arguments, encoding=encoding, **options)

    sba("index", BASE, "--data", "常见 问题.csv", "--out", "问答 索引")
    search = ("search", BASE, "问答 索引", "发票怎么开")
    assert "请联系客服 ☎。" in json.dumps(
        json.loads(sba(*search, "--json").stdout), ensure_ascii=False
    )
    shown = sba(*search).stdout
    assert b"?" not in shown
    assert encoding != "cp936" or "请联系客服".encode(encoding) in shown
    assert b"Error" in sba("index", BASE, "--data", "没有.csv", "--out", "x", status=1).stderr


def test_an_output_that_excel_holds_is_named_and_kept(folder):
    (folder / "句对.csv").write_bytes("text1,text2\r\n怎么退款,如何申请退款\r\n".encode("gbk"))
    score = ("sba", "score", BASE, "--data", "句对.csv", "--out", "结果 1.csv")
    run(folder, *score)
    before = (folder / "结果 1.csv").read_bytes()
    assert "怎么退款".encode() in before
    with held_as_by_excel(folder / "结果 1.csv"):
        assert "结果 1.csv cannot be replaced" in run(folder, *score, status=1).stderr.decode()
    assert (folder / "结果 1.csv").read_bytes() == before
    with held_as_by_excel(folder / "句对.csv"):  # an input may stay open
        run(folder, *score)
