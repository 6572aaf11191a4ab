"""The stock stack: what a careful engineer would assemble from spacy-pkuseg and onnxruntime."""

import contextlib
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from types import SimpleNamespace

from sba_bench.speed import runtimes, tuning
from sba_bench.speed.contenders import STOCK, Contender, Tokens
from sba_bench.texts import Batch
from sba_infer.bundle import Bundle
from sba_infer.errors import require
from sba_train.pkuseg import DOMAINS, Source, find_again

SIZES = (8, 16, 32, 64, 128, 256)

_CHINESE = re.compile("[\u3400-\u9fff]")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")
_RUN = re.compile(r"[\u3400-\u9fff]+|[^\W\u3400-\u9fff]+|\S")


def stack(bundle: Bundle, threads: int, warm_up: list[Batch]) -> Iterator[Contender]:
    graphs, pkuseg = runtimes.graphs(bundle), pkuseg_model(bundle)
    tokenize = StockTokenizer(bundle, pkuseg)
    forms = {f: runtimes.session(graphs[f], threads) for f in (tuning.CHANNEL, tuning.LENGTHS)}
    once = cache(tokenize)  # pkuseg is too slow to run again for every candidate
    best = tuning.tuned(forms, SIZES, lambda texts: once(tuple(texts)), warm_up)
    loader = partial(_load, bundle.path, pkuseg, graphs[best.form], threads, best.size)
    detail = f"{'spacy-pkuseg and ' if pkuseg else ''}onnxruntime"
    yield best.contender(STOCK, "fp32", detail, tokenize, loader=loader)


def _load(path: Path, pkuseg: str | None, graph: bytes, threads: int, size: int) -> object:
    tokenize = StockTokenizer(Bundle(path), pkuseg)
    encoder = tuning.Encoder("", runtimes.session(graph, threads), size)
    return SimpleNamespace(encode=lambda texts: encoder.run(encoder.pad(*tokenize(texts))))


def pkuseg_model(bundle: Bundle) -> str | None:
    return reference_name(find_again(bundle.segmenter)) if bundle.segmenter else None


def reference_name(source: Source) -> str:
    """What spacy-pkuseg calls the model. Only by name does it add a domain's dictionary."""
    return source.name if source.name in DOMAINS else str(source.weights.parent)


@lru_cache(maxsize=1)  # it takes seconds to load, and a run with peers wants it twice
def stock_pkuseg(name: str, user_words: tuple[str, ...] = ()) -> Callable[[str], list[str]]:
    with contextlib.redirect_stderr(io.StringIO()):  # it warns of the file that it reads
        segmenter = require("spacy_pkuseg", "train").pkuseg(name, list(user_words))
    cut: Callable[[str], list[str]] = segmenter.cut
    return cut


class StockTokenizer:
    """pkuseg where a text has Chinese and a regular expression elsewhere, then a dictionary.

    A model without pkuseg has its Chinese cut by longest match, as the native tokenizer does.
    """

    def __init__(self, bundle: Bundle, pkuseg_model: str | None) -> None:
        vocabulary = bundle.vocabulary()
        self._ids = {t: i for i, t in enumerate(vocabulary.tokens, vocabulary.first_id)}
        self._max_tokens = vocabulary.max_tokens
        self._cut_chinese: Callable[[str], list[str]] = _WORD.findall
        self._longest = max((len(t) for t in vocabulary.tokens if _CHINESE.match(t)), default=1)
        if vocabulary.rules > 1 and self._longest > 1:
            self._cut_chinese = self._longest_matches
        if pkuseg_model:
            self._cut_chinese = stock_pkuseg(pkuseg_model, vocabulary.user_words)

    def _longest_matches(self, text: str) -> list[str]:
        words = []
        for run in _RUN.findall(text):
            if not _CHINESE.match(run):
                words.append(run)
                continue
            while run:
                size = min(self._longest, len(run))
                while size > 1 and run[:size] not in self._ids:
                    size -= 1
                words.append(run[:size])
                run = run[size:]
        return words

    def __call__(self, texts: Iterable[str]) -> Tokens:
        known, rows = self._ids, []
        for text in texts:
            row: list[int] = []
            cut = self._cut_chinese if _CHINESE.search(text) else _WORD.findall
            for word in cut(text.lower()):
                if word in known:
                    row.append(known[word])
                elif word.isascii():
                    row.append(1)
                else:
                    row += [known.get(char, 1) for char in word]
            rows.append(row[: self._max_tokens])
        return tuning.flattened(rows)
