"""The recipes of docs/integrations.md, run as they stand against the real libraries.

Each skips without its library. CI has the light ones, LangChain and polars.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_train.examples import faq

PAGE = (Path(__file__).parents[2] / "docs/integrations.md").read_text("utf-8")
CACHE = "A cache in front of a language model"


def run(title, package=None, blocks=1):
    if package:
        pytest.importorskip(package)
    code = re.findall(r"(?s)```python\n(.*?)```", PAGE.partition(f"## {title}\n")[2])[:blocks]
    texts = [row.text for row in faq() if row.language == "en"]
    exec("\n".join(code), names := {"model": sba_infer.load("base-2"), "texts": texts})
    return names


@pytest.mark.filterwarnings("ignore::sba_infer.errors.TruncationWarning")
def test_the_cache_answers_only_the_same_question_in_the_same_context():
    names = run(CACHE)
    assert names["answer"] == "Choose Forgot password."
    cache, long = names["cache"], "Summarize this report on our sales in the spring. " * 20
    assert cache.lookup("how can I reset my password", "another-llm") is None
    for asked, other in [
        ("book a table for 2 people", "book a table for 6 people"),
        ("trains from Leeds to York", "trains from York to Leeds"),
        ("how do I enable dark mode", "how do I disable dark mode"),
        ("what is the weather in Oslo", "what is the weather in Oslo on Friday"),
        (long + "Be brief.", long + "Be brief, please, and use a table."),
    ]:
        cache.update(asked, "", asked)
        assert (cache.lookup(asked), cache.lookup(other)) == (asked, None)


def test_the_cache_forgets_what_has_expired(monkeypatch):
    cache, now = run(CACHE)["cache"], [0]
    cache.clear()
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for now[0], question in (
        (0, "where is my parcel"),
        (10, "a refund"),
        (20, "where is my parcel"),
    ):
        cache.update(question, "", now[0])
    now[0] = 3615
    assert (cache.lookup("where is my parcel"), cache.lookup("a refund")) == (20, None)
    now[0] = 3620
    assert (cache.lookup("where is my parcel"), len(cache.index)) == (None, 0)


def test_the_cache_in_langchain(monkeypatch):
    pytest.importorskip("langchain_core")
    from langchain_core.language_models import FakeListChatModel, FakeListLLM

    monkeypatch.setattr("langchain_core.globals._llm_cache", None)  # so that it is put back
    run(CACHE, blocks=2)
    questions = (
        "Book a table for 2 people.",
        "book a table for 2 people",
        "book a table for 6 people",
    )
    llm, chat = FakeListLLM(responses=[*"abc"]), FakeListChatModel(responses=[*"abcdef"])
    assert [llm.invoke(question) for question in questions] == [*"aab"]
    assert [chat.invoke(question).content for question in questions] == [*"aab"]
    assert chat.invoke([("system", "Be rude."), ("human", questions[0])]).content == "c"
    parts = [[("human", [{"type": "text", "text": text}])] for text in "xxy"]
    assert [chat.invoke(messages).content for messages in parts] == [*"dde"]


def test_langchain():
    assert "parcel" in run("LangChain", "langchain_core")["found"][0].page_content


@pytest.mark.slow
def test_bertopic():
    names = run("BERTopic", "bertopic")
    assert len(names["topics"]) == len(names["texts"])
    assert len(set(names["topics"])) > 3
    (best, *_), _ = names["topic_model"].find_topics("my password")
    assert "password" in dict(names["topic_model"].get_topic(best))


@pytest.mark.slow
def test_keybert():
    assert "refund" in " ".join(dict(run("KeyBERT", "keybert")["keywords"]))


def test_polars():
    names = run("Data frames", "polars")
    assert np.array_equal(names["frame"]["vector"], names["model"].encode(names["texts"]))
