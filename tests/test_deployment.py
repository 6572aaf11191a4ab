"""Runs the examples of docs/deployment.md, as they stand on the page."""

import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

import sba_infer
from sba_infer.cli import main

CHECKOUT = Path(__file__).parents[1]
PAGE = (CHECKOUT / "docs/deployment.md").read_text(encoding="utf-8")

# What a pre-forking server does with `app`: each child accepts from the parent's socket.
PRE_FORK = """
import os, urllib.request, wsgiref.simple_server

server = wsgiref.simple_server.make_server("127.0.0.1", 0, app)
for _ in range(2):
    if not os.fork():
        server.handle_request()
        os._exit(0)
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
for _ in range(2):
    url = f"http://127.0.0.1:{server.server_port}/?a=%E9%80%80%E6%AC%BE&b=a+refund"
    print(client.open(url, timeout=60).read().decode())
    assert os.wait()[1] == 0
"""


def example(heading, language="python"):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    (code,) = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    return code


def needs(module):
    return pytest.mark.skipif(find_spec(module) is None, reason=f"{module} is not installed")


@pytest.fixture
def model(bundle, tmp_path):
    shutil.copytree(bundle, tmp_path / "model.sba")
    return sba_infer.load(bundle)


@pytest.mark.slow
def test_asyncio(python, model):
    no_match = "print(asyncio.run(best_match('a', [])))"
    assert python(example("In an asyncio service") + no_match) == "Cancel my order\nNone"


@pytest.mark.slow
@pytest.mark.posix
def test_pre_forking(python, model):
    answers = python(example("In a pre-forking service") + PRE_FORK).splitlines()
    assert list(map(json.loads, answers)) == [{"score": model.score("退款", "a refund")}] * 2


@pytest.mark.slow
@needs("faiss")
def test_faiss(python, sba, model, texts):
    texts = [*dict.fromkeys(texts[:100]), "Cancel my order"]
    Path("texts.txt").write_text("\n".join(texts), encoding="utf-8")
    sba(*shlex.split(example("In FAISS", "sh"))[1:])
    scores = model.score("cancel my order", texts)
    best = sorted(scores[scores >= model.threshold], reverse=True)[:5]
    assert best[0] == pytest.approx(1)
    assert scores[json.loads(python(example("In FAISS")))] == pytest.approx(best, abs=1e-5)


@pytest.mark.slow
@needs("semhash")
def test_semhash(python, model):
    kept = python(example("As semhash's encoder"), HF_HUB_OFFLINE="1")
    assert kept == "['Cancel my order', 'where is my parcel']"


def test_the_containers_command_is_one_that_sba_takes():
    (line,) = re.findall("^CMD (.*)", (CHECKOUT / "Dockerfile").read_text("utf-8"), re.MULTILINE)
    name, *arguments = json.loads(line)
    with main.commands[name].make_context(name, arguments) as context:
        assert (context.params["host"], context.params["port"]) == ("0.0.0.0", 8000)
