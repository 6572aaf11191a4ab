import csv
from pathlib import Path

import pytest

import sba_infer


@pytest.fixture
def model(bundle):
    """At the precision that the command takes."""
    return sba_infer.load(bundle)


@pytest.fixture
def write(sba):
    def write_rows(rows, header=("text1", "text2", "label")):
        with Path("data.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return "data.csv"

    return write_rows


@pytest.fixture
def noisy(pairs):
    """Every fifth label is flipped, so that there are mistakes of both kinds."""
    return [(a, b, int(label) ^ (row % 5 == 0)) for row, (a, b, label) in enumerate(pairs[:300])]


@pytest.fixture
def classifier(model, monkeypatch):
    """Makes the command load a stand-in, which answers "tea 0.9" with ("tea", 0.9)."""
    model.pipeline.labels = ("milk", "tea")
    model.classify = lambda texts: [(text.split()[0], float(text.split()[1])) for text in texts]
    monkeypatch.setattr("sba_infer.cli.options.open_model", lambda *_, **__: model)
    return "classifier.sba"
