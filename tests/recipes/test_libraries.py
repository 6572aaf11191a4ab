"""The recipes of docs/integrations.md, run as they stand against the real libraries.

They need the `recipes` extra, and skip without it.
"""

import re
from pathlib import Path

import numpy as np
import pytest

import sba_infer
from sba_train.examples import faq

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/integrations.md").read_text("utf-8")


def run(title, package):
    pytest.importorskip(package)
    code = re.search(rf"(?s)## {title}\n.*?```python\n(.*?)```", PAGE)[1]
    texts = [row.text for row in faq() if row.language == "en"]
    exec(code, names := {"model": sba_infer.load("base-1"), "texts": texts})
    return names


def test_langchain():
    assert "parcel" in run("LangChain", "langchain_core")["found"][0].page_content


def test_bertopic():
    names = run("BERTopic", "bertopic")
    assert len(names["topics"]) == len(names["texts"])
    assert len(set(names["topics"])) > 3
    (best, *_), _ = names["topic_model"].find_topics("my password")
    assert "password" in dict(names["topic_model"].get_topic(best))


def test_keybert():
    assert "refund" in " ".join(dict(run("KeyBERT", "keybert")["keywords"]))


def test_polars():
    names = run("Data frames", "polars")
    assert np.array_equal(names["frame"]["vector"], names["model"].encode(names["texts"]))
