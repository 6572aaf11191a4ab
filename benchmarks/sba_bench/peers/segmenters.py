"""Word segmenters. Each cuts one text a call, on one thread, as its users do."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from sba_bench import contenders, stock
from sba_bench.timing import Batch, Stage
from sba_infer.bundle import Bundle
from sba_infer.errors import require

OURS = "native"


@dataclass(frozen=True)
class Segmenter:
    name: str
    detail: str
    cut: Callable[[str], list[str]]

    @property
    def stage(self) -> Stage:
        def run(texts: Batch) -> None:
            cut = self.cut
            for text in texts:
                cut(text)

        return Stage(run)


def ours(bundle: Bundle) -> Iterator[Segmenter]:
    segmenter = bundle.tokenizer().segmenter
    assert segmenter
    yield Segmenter(OURS, "pkuseg's model in our decoder", segmenter.cut)


def pkuseg(bundle: Bundle) -> Iterator[Segmenter]:
    model = contenders.pkuseg_model(bundle)
    assert model
    cut = stock.stock_pkuseg(model, bundle.vocabulary().user_words)
    yield Segmenter("pkuseg", f"spacy-pkuseg {version('spacy-pkuseg')}", cut)


def jieba(scratch: Path) -> Iterator[Segmenter]:
    library = require("jieba", "peers")
    library.setLogLevel(logging.WARNING)
    segmenter = library.Tokenizer()
    segmenter.tmp_dir = str(scratch)  # else it unmarshals whatever has its name in /tmp
    segmenter.initialize()
    yield Segmenter("jieba", f"jieba {version('jieba')}, its own dictionary", segmenter.lcut)


def rjieba() -> Iterator[Segmenter]:
    cut = require("rjieba", "peers").cut
    yield Segmenter("rjieba", f"rjieba {version('rjieba')}, its own dictionary", cut)
