"""The baseline: what a careful engineer would assemble from spacy-pkuseg and onnxruntime."""

import contextlib
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.backends.onnx import cpu_session
from sba_infer.bundle import GRAPH, Bundle
from sba_infer.errors import require
from sba_train.pkuseg.sources import DOMAINS, Source

Ids = list[list[int]]

_CHINESE = re.compile("[\u3400-\u9fff]")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")
_RUN = re.compile(r"[\u3400-\u9fff]+|[^\W\u3400-\u9fff]+|\S")


@dataclass(frozen=True)
class Setting:
    sequence_lens: bool
    batch: int

    def __str__(self) -> str:
        graph = "sequence_lens" if self.sequence_lens else "the padding channel"
        return f"{graph}, sorted batches of {self.batch}"


def settings(batch: int) -> list[Setting]:
    sizes = sorted({min(size, batch) for size in (8, 16, 32, 64, 128, 256)})
    return [Setting(lens, size) for lens in (False, True) for size in sizes]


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

    def __call__(self, texts: list[str]) -> Ids:
        known, rows = self._ids, []
        for text in texts:
            row: list[int] = []
            for word in (self._cut_chinese if _CHINESE.search(text) else _WORD.findall)(
                text.lower()
            ):
                if word in known:
                    row.append(known[word])
                elif word.isascii():
                    row.append(1)
                else:
                    row += [known.get(char, 1) for char in word]
            rows.append(row[: self._max_tokens])
        return rows


class StockEncoder:
    """The bundle's network in FP32 onnxruntime."""

    def __init__(self, graph: bytes, dimension: int, threads: int, batch: int) -> None:
        self._session = cpu_session(graph, threads)
        self._dimension, self._batch = dimension, batch

    def pad(self, rows: Ids) -> list[tuple[list[int], dict[str, Any]]]:
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]))
        batches = []
        for first in range(0, len(rows), self._batch):
            chosen = order[first : first + self._batch]
            lengths = [len(rows[i]) for i in chosen]
            width = max(lengths[-1], 1)
            ids = np.array([rows[i] + [0] * (width - len(rows[i])) for i in chosen], np.int32)
            batches.append((chosen, {"ids": ids, "lengths": np.array(lengths, np.int32)}))
        return batches

    def run(self, batches: list[tuple[list[int], dict[str, Any]]]) -> Floats:
        vectors = np.empty((sum(len(chosen) for chosen, _ in batches), self._dimension), np.float32)
        for chosen, feed in batches:
            vectors[chosen] = self._session.run(["vectors"], feed)[0]
        return vectors


def graph_for(bundle: Bundle, setting: Setting) -> bytes:
    graph = bundle.read(GRAPH)
    return _with_sequence_lens(graph) if setting.sequence_lens else graph


def _with_sequence_lens(graph: bytes) -> bytes:
    """The usual form of the graph: the LSTM is told the lengths, and has no padding channel."""
    onnx = require("onnx", "train")
    model = onnx.load_from_string(graph)
    makers = {output: node for node in model.graph.node for output in node.output}
    lstm = next(node for node in model.graph.node if node.op_type == "LSTM")
    lstm.input[4] = "lengths"
    del lstm.input[5:]  # the first state is zero by default
    transpose = makers[lstm.input[0]]
    transpose.input[0] = makers[transpose.input[0]].input[0]
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == lstm.input[1])
    narrowed = onnx.numpy_helper.to_array(weights)[..., :-1]
    weights.CopyFrom(onnx.numpy_helper.from_array(narrowed, weights.name))
    pruned = onnx.utils.Extractor(model).extract_model(["ids", "lengths"], ["vectors"])
    return bytes(pruned.SerializeToString())
